//! The two quick ways to a lost node: from its stored children, and from the flat state.

use std::cmp::Ordering;

use alloy_primitives::keccak256;
use reknit_sweep::{Cursor, Error, KeyRange, Scheme, keys, read_node};
use reknit_trie::{B256, Item, KEY_NIBBLES, Nibbles, Sink, TrieBuilder};

use crate::clues::{flat_leaf, flat_range};
use crate::mender::Mender;
use crate::node::{Node, child_path};

/// A branch whose children are all stored costs sixteen reads, however much lies below it.
pub fn from_children(mender: &Mender<'_>, lost: &Item) -> Result<Option<Node>, Error> {
    if mender.sweep.scheme != Scheme::Path || lost.path.len() == KEY_NIBBLES {
        return Ok(None);
    }
    let mut stored = Vec::new();
    for place in (0..16).map(|nibble| child_path(lost.path, nibble)) {
        let value = read_node(
            mender.sweep.store,
            Scheme::Path,
            &Item::node(B256::ZERO, lost.owner, place),
        )?;
        stored.extend(value.map(|value| (place, Node::new(&value))));
    }
    let children: Vec<_> = stored.iter().map(|(place, node)| (*place, node)).collect();
    Ok(Node::above(lost.path, &children).filter(|node| node.hash == lost.hash))
}

/// If the flat state gives `lost` its hash, writes every node of that subtree that is not stored.
pub fn from_flat(mender: &Mender<'_>, lost: &Item) -> Result<bool, Error> {
    if build(mender, lost, &mut |_, _| Ok(()))? != lost.hash {
        return Ok(false);
    }
    let mut stored = StoredNodes::below(mender, lost);
    let mut write = |node: Item, value: &[u8]| match stored.has(&node)? {
        true => Ok(()),
        false => mender.write_item(&node, value),
    };
    build(mender, lost, &mut write)?;
    Ok(true)
}

fn build(mender: &Mender<'_>, top: &Item, sink: &mut Sink<'_, Error>) -> Result<B256, Error> {
    let mut builder = TrieBuilder::below(top.owner, top.path);
    let mut entries = mender.sweep.store.cursor(&flat_range(top.owner, &top.path));
    while let Some((key, value)) = entries.next()? {
        mender.ensure_running()?;
        // A hostile table may hold keys out of order.
        if let Some((key, value)) = flat_leaf(top.owner, key, value)
            && builder.accepts(&Nibbles::unpack(key))
        {
            builder.add(key, &value, sink)?;
        }
    }
    builder.finish(sink)
}

/// Tells which of a builder's nodes are stored. The path scheme needs no lookup for that.
struct StoredNodes<'a> {
    mender: &'a Mender<'a>,
    cursor: Option<Box<dyn Cursor + 'a>>,
    /// Keys and hashes: of nodes above the last one asked for, and of one that comes after it. A
    /// builder gives parents last, and the cursor gives them first.
    met: Vec<(Vec<u8>, B256)>,
}

impl<'a> StoredNodes<'a> {
    fn below(mender: &'a Mender<'a>, top: &Item) -> Self {
        let range = KeyRange::under(&keys::node(top.owner, &top.path));
        let cursor =
            (mender.sweep.scheme == Scheme::Path).then(|| mender.sweep.store.cursor(&range));
        Self { mender, cursor, met: Vec::new() }
    }

    fn has(&mut self, node: &Item) -> Result<bool, Error> {
        let Some(cursor) = &mut self.cursor else { return self.mender.is_sound(node) };
        let wanted = keys::node(node.owner, &node.path);
        let is_needed =
            |key: &[u8]| wanted.starts_with(key) || key.cmp(&wanted) == Ordering::Greater;
        self.met.retain(|(key, _)| is_needed(key));
        while self.met.last().is_none_or(|(key, _)| *key < wanted)
            && let Some((key, value)) = cursor.next()?
        {
            if is_needed(key) {
                self.met.push((key.to_vec(), keccak256(value)));
            }
        }
        Ok(self.met.iter().any(|(key, hash)| *key == wanted && *hash == node.hash))
    }
}
