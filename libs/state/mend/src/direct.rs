//! Rebuilds a lost node without a search: from its stored children, or from the flat state.

use alloy_primitives::keccak256;
use reknit_kv::{CancellationToken, Cursor, KeyRange, ReadError, StoreError};
use reknit_sweep::{CancelPoller, Column, Scheme, StateReader, node_key};
use reknit_trie::{B256, Item, KEY_NIBBLES, Nibbles, Sink, TrieBuilder};

use crate::flat::{flat_leaf, flat_range};
use crate::node::{Node, child_path};
use crate::writer::StateWriter;

/// Rebuilds a branch whose children are all stored. That costs sixteen reads, however much lies
/// below it.
pub fn from_children(state: &dyn StateReader, lost: &Item) -> Result<Option<Node>, StoreError> {
    if state.scheme() != Scheme::Path || lost.path.len() == KEY_NIBBLES {
        return Ok(None);
    }
    let mut stored = Vec::new();
    for path in (0..16).map(|nibble| child_path(lost.path, nibble)) {
        // The child's hash is not known, and the path scheme does not need it.
        if let Some(value) = state.item(&Item::node(B256::ZERO, lost.owner, path))? {
            stored.push((path, Node::new(&value)));
        }
    }
    let children: Vec<_> = stored.iter().map(|(path, node)| (*path, node)).collect();
    Ok(Node::above(lost.path, &children).filter(|node| node.hash == lost.hash))
}

/// Rebuilds the subtree of `lost` from the flat state, and writes those of its nodes that are not
/// stored. Returns false, and writes nothing, if the flat state gives another hash.
pub fn from_flat(
    state: &dyn StateReader,
    lost: &Item,
    cancel: &CancellationToken,
    writer: &mut dyn StateWriter,
) -> Result<bool, ReadError> {
    if build(state, lost, cancel, &mut |_, _| Ok(()))? != lost.hash {
        return Ok(false);
    }
    let mut stored = StoredNodes::below(state, lost);
    build(state, lost, cancel, &mut |node, value| {
        if !stored.has(&node)? {
            writer.put_item(&node, value)?;
        }
        Ok(())
    })?;
    Ok(true)
}

/// Whether `item` is stored, with the right hash.
pub fn is_sound(state: &dyn StateReader, item: &Item) -> Result<bool, StoreError> {
    Ok(state.item(item)?.is_some_and(|value| keccak256(value) == item.hash))
}

/// Builds the subtree at `top` from the flat state, and gives its hash.
fn build(
    state: &dyn StateReader,
    top: &Item,
    cancel: &CancellationToken,
    sink: &mut Sink<'_, ReadError>,
) -> Result<B256, ReadError> {
    let mut poller = CancelPoller::new(cancel);
    let mut builder = TrieBuilder::below(top.owner, top.path);
    let mut entries = state.cursor(Column::of_leaves(top.owner), &flat_range(top.owner, &top.path));
    while let Some(entry) = entries.next()? {
        poller.step()?;
        // A corrupt SSTable may hold keys out of order, which the builder does not accept.
        if let Some(leaf) = flat_leaf(top.owner, entry, |stored| state.decode_account(stored))
            && builder.accepts(&Nibbles::unpack(leaf.key))
        {
            builder.add(leaf.key, &leaf.value, sink)?;
        }
    }
    builder.finish(sink)
}

/// Tells which of a builder's nodes are stored. In the path scheme one scan replaces the lookups.
struct StoredNodes<'a> {
    state: &'a dyn StateReader,
    cursor: Option<Box<dyn Cursor + 'a>>,
    /// The keys and hashes that were read and may still be asked for: the ancestors of the last
    /// node asked for, and one node after it. The cursor gives parents first, a builder last.
    pending: Vec<(Vec<u8>, B256)>,
}

impl<'a> StoredNodes<'a> {
    fn below(state: &'a dyn StateReader, top: &Item) -> Self {
        let mut cursor = None;
        if state.scheme() == Scheme::Path {
            let range = KeyRange::under(&node_key(top.owner, &top.path));
            cursor = Some(state.cursor(Column::of_nodes(top.owner), &range));
        }
        Self { state, cursor, pending: Vec::new() }
    }

    fn has(&mut self, node: &Item) -> Result<bool, StoreError> {
        let Some(cursor) = &mut self.cursor else { return is_sound(self.state, node) };
        let wanted = node_key(node.owner, &node.path);
        let is_needed = |key: &[u8]| wanted.starts_with(key) || key > wanted.as_slice();
        self.pending.retain(|(key, _)| is_needed(key));
        while self.pending.last().is_none_or(|(key, _)| *key < wanted)
            && let Some((key, value)) = cursor.next()?
        {
            if is_needed(key) {
                self.pending.push((key.to_vec(), keccak256(value)));
            }
        }
        Ok(self.pending.iter().any(|(key, hash)| *key == wanted && *hash == node.hash))
    }
}
