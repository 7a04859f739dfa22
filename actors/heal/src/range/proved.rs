//! The proved nodes of a range, for a caller that is no healer.

use reknit_trie::{B256, Item, Kind};

use super::build::RangeResult;
use crate::source::RangeReply;

/// What one reply gives below the holes for which it was asked.
pub struct ProvedRange {
    /// Each with its hash, to which a descent from a hole has led.
    pub nodes: Vec<(B256, Vec<u8>)>,
    /// The nodes of the same tries that are still lacking, in path order.
    pub unreached: Vec<Item>,
}

impl ProvedRange {
    /// `reply` answers the request that `range_request` made for `holes`.
    pub fn new(holes: &[Item], reply: &RangeReply) -> Self {
        let RangeResult { subtrees, mut unreached, .. } = RangeResult::new(holes, reply);
        let mut nodes = Vec::new();
        for subtree in subtrees {
            let is_in_trie = |item: &&Item| item.kind == Kind::Node && !item.hangs_from_account();
            unreached.extend(subtree.unresolved_refs.iter().filter(is_in_trie));
            nodes.extend(subtree.nodes.into_iter().map(|(item, node)| (item.hash, node)));
        }
        unreached.sort_by(Item::cmp_place);
        Self { nodes, unreached }
    }
}
