//! Builds trie nodes from a range of leaves, and verifies them against the holes' hashes.
//!
//! The leaves determine every node to the left of the last leaf's path, and the proof holds the
//! nodes on that path. Neither is trusted: a node is kept only if a descent from a hole reaches
//! its hash.

use std::convert::Infallible;
use std::ops::Range;

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Map;
use bytes::Bytes;
use reknit_trie::{Account, B256, Item, Nibbles, Part, TrieBuilder, for_each_part, packed};

use super::keys::{LAST_KEY, last_key, share};
use crate::source::RangeReply;

type Leaf = (B256, Bytes);

/// A little above the mean in the account trie.
const USUAL_NODE_BYTES: usize = 128;

/// A hole's node, and as much of its trie below it as one reply gave.
pub(crate) struct Subtree {
    /// The nodes in path order, so the hole's own node comes first.
    pub nodes: Vec<(Item, Vec<u8>)>,
    /// The other items that they refer to: nodes past the end of the range, storage tries and code.
    pub unresolved_refs: Vec<Item>,
    /// The indices of the nodes that are accounts.
    pub accounts: Vec<usize>,
}

/// The verified content of one reply to a range request.
#[derive(Default)]
pub(crate) struct RangeResult {
    pub subtrees: Vec<Subtree>,
    /// The holes for which the reply has no valid node.
    pub unreached: Vec<Item>,
    /// Whether the peer is at fault: its leaves are out of order, or do not match a hole's hash.
    pub is_invalid: bool,
    /// The size of the leaves, as a server counts it.
    pub leaf_bytes: u64,
    /// The size of all leaves of the reply's last trie, estimated from the part that was sent.
    pub trie_bytes: f64,
    /// The approximate memory that its nodes take.
    pub node_bytes: usize,
}

enum Flaw {
    /// The reply does not match the hash of the hole.
    Invalid,
    /// A node has the right hash but cannot be decoded, so the peer is not to blame.
    Malformed,
}

impl RangeResult {
    /// Verifies `reply`, which answers the request that `request_for` made for `holes`.
    pub fn new(holes: &[Item], reply: &RangeReply) -> Self {
        let mut result = Self::default();
        let mut pool = Pool::for_reply(reply);
        for node in &reply.proof {
            pool.insert(keccak256(node), node);
        }
        let mut tries = reply.tries.iter();
        for holes in holes.chunk_by(|a, b| a.owner == b.owner) {
            let leaves = tries.next().map_or(&[][..], Vec::as_slice);
            let may_be_cut = tries.len() == 0 && !reply.proof.is_empty();
            result.add_trie(holes, leaves, may_be_cut, &mut pool);
        }
        result.is_invalid |= tries.len() > 0;
        let nodes = result.subtrees.iter().flat_map(|subtree| &subtree.nodes);
        result.node_bytes = nodes.map(|node| size_of_val(node) + node.1.len()).sum();
        result
    }

    pub fn node_count(&self) -> usize {
        self.subtrees.iter().map(|subtree| subtree.nodes.len()).sum()
    }

    fn add_trie(&mut self, holes: &[Item], leaves: &[Leaf], may_be_cut: bool, pool: &mut Pool) {
        if !leaves.is_sorted_by(|a, b| a.0 < b.0) {
            self.is_invalid = true;
            self.unreached.extend(holes);
            return;
        }
        let Some((last, _)) = leaves.last() else {
            self.unreached.extend(holes);
            return;
        };
        let end = if may_be_cut { *last } else { LAST_KEY };
        let bytes: usize = leaves.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.leaf_bytes += bytes as u64;
        self.trie_bytes = bytes as f64 / share(packed(&holes[0].path), end).max(1e-12);
        for hole in holes {
            if packed(&hole.path) > end {
                self.unreached.push(*hole);
                continue;
            }
            match Subtree::build(hole, leaves_below(hole, leaves), end, pool) {
                Ok(subtree) => self.subtrees.push(subtree),
                Err(flaw) => {
                    self.is_invalid |= matches!(flaw, Flaw::Invalid);
                    self.unreached.push(*hole);
                }
            }
        }
    }
}

/// Enough for nearly any trie whose keys are hashes.
fn likely_nodes(leaves: usize) -> usize {
    leaves * 3 / 2
}

fn leaves_below<'a>(hole: &Item, leaves: &'a [Leaf]) -> &'a [Leaf] {
    let first = packed(&hole.path);
    let last = last_key(&hole.path);
    let from = leaves.partition_point(|(key, _)| *key < first);
    let to = leaves.partition_point(|(key, _)| *key <= last);
    &leaves[from..to]
}

/// Unverified nodes by hash: those of the proof, and those built from the leaves.
struct Pool {
    places: B256Map<Range<usize>>,
    bytes: Vec<u8>,
}

impl Pool {
    /// Sized in advance, since growing would copy all of it several times.
    fn for_reply(reply: &RangeReply) -> Self {
        let nodes = likely_nodes(reply.tries.iter().map(Vec::len).sum()) + reply.proof.len();
        let places = B256Map::with_capacity_and_hasher(nodes, Default::default());
        Self { places, bytes: Vec::with_capacity(nodes * USUAL_NODE_BYTES) }
    }

    fn insert(&mut self, hash: B256, node: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(node);
        self.places.insert(hash, start..self.bytes.len());
    }

    fn get(&self, hash: &B256) -> Option<&[u8]> {
        self.places.get(hash).map(|place| &self.bytes[place.clone()])
    }

    /// Builds and adds the subtree at `hole`, as if `leaves` were all of its leaves.
    fn grow(&mut self, hole: &Item, leaves: &[Leaf]) -> Result<(), Flaw> {
        let sink = &mut |item: Item, node: &[u8]| {
            self.insert(item.hash, node);
            Ok::<(), Infallible>(())
        };
        let mut builder = TrieBuilder::below(hole.owner, hole.path);
        for (key, value) in leaves {
            let Ok(()) = if hole.owner.is_some() {
                builder.add(*key, value, sink)
            } else {
                let account = Account::decode_slim(value).ok_or(Flaw::Invalid)?;
                builder.add(*key, &account.encode(), sink)
            };
        }
        let Ok(_) = builder.finish(sink);
        Ok(())
    }
}

impl Subtree {
    /// Verifies that `leaves` are all the leaves below `hole`, up to the key `end`.
    fn build(hole: &Item, leaves: &[Leaf], end: B256, pool: &mut Pool) -> Result<Self, Flaw> {
        pool.grow(hole, leaves)?;
        let nodes = Vec::with_capacity(likely_nodes(leaves.len()));
        let subtree = Self { nodes, unresolved_refs: Vec::new(), accounts: Vec::new() };
        let mut descent = Descent { pool, unseen: leaves, end: Nibbles::unpack(end), subtree };
        descent.visit(*hole)?;
        if descent.unseen.is_empty() { Ok(descent.subtree) } else { Err(Flaw::Invalid) }
    }
}

/// A walk down from a hole through the pool, which collects the nodes that it reaches.
///
/// Each path must end in the next leaf that was sent, or the walk fails. So the reply's size bounds
/// the work, even if nodes refer to the same child many times.
struct Descent<'a> {
    pool: &'a Pool,
    unseen: &'a [Leaf],
    end: Nibbles,
    subtree: Subtree,
}

impl Descent<'_> {
    fn visit(&mut self, item: Item) -> Result<(), Flaw> {
        let node = self.pool.get(&item.hash).ok_or(Flaw::Invalid)?;
        self.subtree.nodes.push((item, node.to_vec()));
        let mut result = Ok(());
        let parsed = for_each_part(item.path, node, |path, part| {
            if result.is_ok() {
                result = self.follow(item.owner, path, part);
            }
        });
        parsed.map_err(|_| Flaw::Malformed)?;
        result
    }

    fn follow(&mut self, owner: Option<B256>, path: Nibbles, part: Part<'_>) -> Result<(), Flaw> {
        let is_in_range = path <= self.end;
        match (part, owner) {
            (Part::Child(hash), _) if is_in_range => self.visit(Item::node(hash, owner, path)),
            (Part::Child(hash), _) => {
                self.subtree.unresolved_refs.push(Item::node(hash, owner, path));
                Ok(())
            }
            (Part::Leaf(value), None) => self.add_account(packed(&path), value),
            (Part::Leaf(value), Some(_)) if is_in_range => {
                self.match_leaf(packed(&path), |sent| sent == value)
            }
            // An inline leaf past the end of the range, inside a node of the proof.
            (Part::Leaf(_), Some(_)) => Ok(()),
        }
    }

    fn add_account(&mut self, key: B256, value: &[u8]) -> Result<(), Flaw> {
        let account = Account::decode(value).ok_or(Flaw::Malformed)?;
        self.match_leaf(key, |sent| Account::decode_slim(sent) == Some(account))?;
        self.subtree.accounts.push(self.subtree.nodes.len() - 1);
        if account.has_code() {
            self.subtree.unresolved_refs.push(Item::code(account.code_hash, key));
        }
        if account.has_storage() {
            self.subtree.unresolved_refs.push(Item::node(
                account.storage_root,
                Some(key),
                Nibbles::new(),
            ));
        }
        Ok(())
    }

    /// Fails unless the trie's next leaf, at `key`, is also the next leaf of the reply.
    fn match_leaf(&mut self, key: B256, is_equal: impl Fn(&[u8]) -> bool) -> Result<(), Flaw> {
        match self.unseen.split_off_first() {
            Some((sent_key, sent)) if *sent_key == key && is_equal(sent) => Ok(()),
            _ => Err(Flaw::Invalid),
        }
    }
}
