//! Gives a walk its trie nodes, each judged by its hash.

use std::cmp::Ordering;

use alloy_primitives::keccak256;
use reknit_trie::{B256, Item};
use serde::Serialize;

use crate::fault::Defect;
use crate::hashed::HashedCursor;
use crate::keys;
use crate::span::Span;
use crate::store::{Error, Store, StoreError};

/// How geth keys its trie nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// By owner and path: the default.
    Path,
    /// By hash.
    Hash,
}

/// What is stored for a node, sound or not.
pub fn read_node(
    store: &dyn Store,
    scheme: Scheme,
    node: &Item,
) -> Result<Option<Vec<u8>>, StoreError> {
    let value = match scheme {
        Scheme::Path => store.get(&keys::node(node.owner, &node.path))?,
        Scheme::Hash => store.get(node.hash.as_slice())?,
    };
    Ok(value.filter(|value| !value.is_empty()))
}

pub struct Nodes<'a> {
    store: &'a dyn Store,
    scheme: Scheme,
    /// Over the account trie and the storage tries. The hash scheme has no order to follow.
    cursors: Option<[HashedCursor<'a>; 2]>,
    key: Vec<u8>,
}

impl<'a> Nodes<'a> {
    pub fn new(
        store: &'a dyn Store,
        scheme: Scheme,
        span: Span,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let open = |range| HashedCursor::new(store.cursor(&range), is_cancelled);
        let cursors = match scheme {
            Scheme::Path => Some([span.account_nodes(), span.storage_nodes()].map(open)),
            Scheme::Hash => None,
        };
        Self { store, scheme, cursors, key: Vec::new() }
    }

    /// Copies a node of the span to `value`, or says what is wrong with it. Nodes must be asked
    /// for in pre-order. Those that nobody asks for are harmless leftovers.
    #[inline]
    pub fn take(&mut self, node: &Item, value: &mut Vec<u8>) -> Result<Option<Defect>, Error> {
        let Some(cursors) = &mut self.cursors else { return self.look_up(node, value) };
        let cursor = &mut cursors[usize::from(node.owner.is_some())];
        keys::write_node(node.owner.as_ref(), &node.path, &mut self.key);
        loop {
            match cursor.peek()?.map(|key| key.cmp(&self.key)) {
                Some(Ordering::Less) => cursor.take(),
                Some(Ordering::Equal) => break,
                Some(Ordering::Greater) | None => return Ok(Some(Defect::Missing)),
            };
        }
        let entry = cursor.take();
        entry.value.clone_into(value);
        Ok(wrong_unless(*entry.hash, node.hash))
    }

    /// As [`Self::take`], for any node at any time.
    pub fn look_up(&self, node: &Item, value: &mut Vec<u8>) -> Result<Option<Defect>, Error> {
        let Some(stored) = read_node(self.store, self.scheme, node)? else {
            return Ok(Some(Defect::Missing));
        };
        *value = stored;
        Ok(wrong_unless(keccak256(value), node.hash))
    }

    /// Reads the rest of the span, so that the store has met every block of it.
    pub fn finish(self) -> Result<(), Error> {
        for mut cursor in self.cursors.into_iter().flatten() {
            while cursor.peek()?.is_some() {
                cursor.take();
            }
        }
        Ok(())
    }
}

#[inline]
fn wrong_unless(found: B256, expected: B256) -> Option<Defect> {
    (found != expected).then_some(Defect::Wrong)
}
