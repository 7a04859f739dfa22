//! Rebuilds all that lies below a lost node from the flat state.

use std::convert::Infallible;

use alloy_primitives::map::B256Map;
use reknit_kv::{CancellationToken, ReadError};
use reknit_sweep::{CancelPoller, Column, StateReader};
use reknit_trie::{Batch, Item, Nibbles, TrieBuilder};

use crate::flat::{flat_leaf, flat_range};

/// The nodes that are kept of a subtree, at about 200 bytes each.
const MAX_NODES: usize = 8192;
/// Of a larger one only so many levels are kept. What is lost below those is built again.
const TOP_LEVELS: usize = 3;

/// Nodes that the flat state gives, and whose top has the hash that the trie names.
pub struct Subtree {
    pub top: Item,
    pub nodes: B256Map<Vec<u8>>,
    /// Whether all of its nodes are kept.
    pub is_whole: bool,
}

impl Subtree {
    /// None if the flat state gives another hash.
    pub fn from_flat(
        state: &dyn StateReader,
        top: &Item,
        cancel: &CancellationToken,
    ) -> Result<Option<Self>, ReadError> {
        let (mut upper, mut lower) = (B256Map::default(), Vec::new());
        let mut is_whole = true;
        let keep = &mut |node: Item, value: &[u8]| {
            if node.path.len() < top.path.len() + TOP_LEVELS {
                upper.insert(node.hash, value.to_vec());
            } else if lower.len() < MAX_NODES {
                lower.push((node.hash, value.to_vec()));
            } else {
                is_whole = false;
            }
            Ok::<_, Infallible>(())
        };
        let mut poller = CancelPoller::new(cancel);
        let (mut batch, mut builder) = (Batch::default(), TrieBuilder::below(top.owner, top.path));
        let range = flat_range(top.owner, &top.path);
        let mut entries = state.cursor(Column::of_leaves(top.owner), &range);
        while let Some(entry) = entries.next()? {
            poller.step()?;
            // A corrupt SSTable may hold keys out of order, which the builder does not accept.
            if let Some(leaf) = flat_leaf(top.owner, entry, |stored| state.decode_account(stored))
                && builder.accepts(&Nibbles::unpack(leaf.key))
            {
                batch.add(&mut builder, leaf.key, &leaf.value);
            }
            if batch.is_full() {
                let Ok(()) = batch.hash(keep);
            }
        }
        let pending = batch.finish(builder);
        let Ok(()) = batch.hash(keep);
        if batch.redeem(pending) != top.hash {
            return Ok(None);
        }
        upper.extend(lower);
        Ok(Some(Self { top: *top, nodes: upper, is_whole }))
    }
}
