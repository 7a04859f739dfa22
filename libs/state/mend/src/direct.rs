//! Rebuilds a node that is lost alone: from its stored children, or from its one flat entry.

use alloy_primitives::keccak256;
use reknit_kv::StoreError;
use reknit_sweep::{Column, Defect, FlatBelow, Hole, Scheme, StateReader};
use reknit_trie::{B256, Item, KEY_NIBBLES, Nibbles};

use crate::flat::{flat_leaf, flat_range, leaf_value};
use crate::node::{Node, child_path};

/// The value of the hole's node, if a few reads give it, however much lies below it. Every span
/// that meets the hole gets the same answer.
pub fn rebuild_alone(
    state: &dyn StateReader,
    hole: &Hole<'_>,
) -> Result<Option<Vec<u8>>, StoreError> {
    let lost = hole.node;
    if hole.defect == Defect::Malformed {
        return Ok(None);
    }
    let has_hash = |node: &Node| node.hash == lost.hash;
    let mut node = as_leaf(state, hole)?.filter(has_hash);
    if node.is_none() && hole.may_have_nodes {
        node = from_children(state, lost)?.filter(has_hash);
    }
    Ok(node.map(|node| node.value.to_vec()))
}

/// Whether `item` is stored, with the right hash.
pub fn is_sound(state: &dyn StateReader, item: &Item) -> Result<bool, StoreError> {
    Ok(state.item(item)?.is_some_and(|value| keccak256(value) == item.hash))
}

/// What the node would be if the first flat entry below it were the only one.
fn as_leaf(state: &dyn StateReader, hole: &Hole<'_>) -> Result<Option<Node>, StoreError> {
    let Item { owner, path, .. } = *hole.node;
    let decode = |stored| state.decode_account(stored);
    let leaf_at = |key: B256, value: &[u8]| Node::leaf_at(path, Nibbles::unpack(key), value);
    match hole.flat {
        FlatBelow::NotCompared | FlatBelow::Empty => Ok(None),
        FlatBelow::First(key, stored) => {
            Ok(leaf_value(owner, stored, decode).and_then(|value| leaf_at(key, &value)))
        }
        FlatBelow::Unknown => {
            let column = Column::of_leaves(owner);
            let key_length = if column == Column::Accounts { 32 } else { 64 };
            let mut entries = state.cursor(column, &flat_range(owner, &path));
            while let Some((key, stored)) = entries.next()? {
                // These are the entries that a sweep passes over too.
                if key.len() != key_length || stored.is_empty() {
                    continue;
                }
                let leaf = flat_leaf(owner, (key, stored), |stored| state.decode_account(stored));
                return Ok(leaf.and_then(|leaf| leaf_at(leaf.key, &leaf.value)));
            }
            Ok(None)
        }
    }
}

/// What the node would be if all that is stored right below it were its children.
fn from_children(state: &dyn StateReader, lost: &Item) -> Result<Option<Node>, StoreError> {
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
    Ok(Node::above(lost.path, &children))
}
