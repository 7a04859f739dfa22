//! Reads trie nodes for a walk, and checks the hash of each.

use std::cmp::Ordering;

use alloy_primitives::keccak256;
use reknit_kv::{CancellationToken, ReadError};
use reknit_trie::{B256, Item};

use crate::column::{Column, append_node_key};
use crate::fault::Defect;
use crate::hashed::HashedCursor;
use crate::reader::{Scheme, StateReader};
use crate::span::Span;

pub struct NodeCursors<'a> {
    state: &'a dyn StateReader,
    /// The cursors over the account trie and the storage tries. `None` in the hash scheme, whose
    /// keys are not in the order of the walk.
    cursors: Option<[HashedCursor<'a>; 2]>,
    key: Vec<u8>,
}

impl<'a> NodeCursors<'a> {
    pub fn new(state: &'a dyn StateReader, span: Span, cancel: &'a CancellationToken) -> Self {
        let open = |column| HashedCursor::new(state.cursor(column, &span.keys_in(column)), cancel);
        let cursors = match state.scheme() {
            Scheme::Path => Some([Column::AccountNodes, Column::StorageNodes].map(open)),
            Scheme::Hash => None,
        };
        Self { state, cursors, key: Vec::new() }
    }

    /// Copies a node of the span to `value`, or says what is wrong with it. Nodes must be asked
    /// for in pre-order. Those that nobody asks for are harmless leftovers.
    #[inline]
    pub fn take(&mut self, node: &Item, value: &mut Vec<u8>) -> Result<Option<Defect>, ReadError> {
        let Some(cursors) = &mut self.cursors else { return self.look_up(node, value) };
        let cursor = &mut cursors[usize::from(node.owner.is_some())];
        self.key.clear();
        append_node_key(node.owner.as_ref(), &node.path, &mut self.key);
        loop {
            match cursor.peek()?.map(|key| key.cmp(&self.key)) {
                Some(Ordering::Less) => cursor.take(),
                Some(Ordering::Equal) => break,
                Some(Ordering::Greater) | None => return Ok(Some(Defect::Missing)),
            };
        }
        let entry = cursor.take();
        entry.value.clone_into(value);
        Ok(check_hash(*entry.hash, node.hash))
    }

    /// Whether anything may be stored below `node`, which was the last to be taken.
    pub fn may_have_nodes_below(&mut self, node: &Item) -> Result<bool, ReadError> {
        let Some(cursors) = &mut self.cursors else { return Ok(false) };
        let next = cursors[usize::from(node.owner.is_some())].peek()?;
        Ok(next.is_some_and(|key| key.starts_with(&self.key)))
    }

    /// As [`Self::take`], for any node at any time.
    pub fn look_up(&self, node: &Item, value: &mut Vec<u8>) -> Result<Option<Defect>, ReadError> {
        let Some(stored) = self.state.item(node)? else {
            return Ok(Some(Defect::Missing));
        };
        *value = stored;
        Ok(check_hash(keccak256(value), node.hash))
    }

    /// Reads the rest of the span, so that the engine verifies the checksum of every block in it.
    pub fn finish(self) -> Result<(), ReadError> {
        for mut cursor in self.cursors.into_iter().flatten() {
            while cursor.peek()?.is_some() {
                cursor.take();
            }
        }
        Ok(())
    }
}

#[inline]
fn check_hash(found: B256, expected: B256) -> Option<Defect> {
    if found == expected { None } else { Some(Defect::Wrong) }
}
