//! A snapshot with changes laid over it in memory, such as those of a client's journal.

use std::collections::{BTreeMap, btree_map};
use std::iter::Peekable;
use std::ops::Bound;

use crate::error::StoreError;
use crate::range::KeyRange;
use crate::snapshot::{Cursor, Entry, Snapshot};

/// New values by key. An empty value is a deletion.
pub type Changes = BTreeMap<Vec<u8>, Vec<u8>>;

/// Shows `changes` in place of what `store` holds.
#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    /// What lies below.
    pub store: &'a dyn Snapshot,
    /// What lies over it.
    pub changes: &'a Changes,
}

impl Snapshot for Overlay<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        match self.changes.get(key) {
            Some(value) => Ok(Some(value.clone())),
            None => self.store.get(key),
        }
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let end = match range.to.as_slice() {
            [] => Bound::Unbounded,
            to => Bound::Excluded(to.max(&range.from)),
        };
        let start = Bound::Included(range.from.as_slice());
        let mut changes = self.changes.range::<[u8], _>((start, end)).peekable();
        let stored = self.store.cursor(range);
        if changes.peek().is_none() {
            return stored;
        }
        Box::new(Merged { stored, changes, key: Vec::new(), value: Vec::new(), is_held: false })
    }
}

struct Merged<'a> {
    stored: Box<dyn Cursor + 'a>,
    changes: Peekable<btree_map::Range<'a, Vec<u8>, Vec<u8>>>,
    key: Vec<u8>,
    value: Vec<u8>,
    /// The key and value are a stored entry that has not been given yet.
    is_held: bool,
}

impl Cursor for Merged<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        if !self.is_held
            && let Some((key, value)) = self.stored.next()?
        {
            key.clone_into(&mut self.key);
            value.clone_into(&mut self.value);
            self.is_held = true;
        }
        if let Some((key, value)) =
            self.changes.next_if(|(key, _)| !self.is_held || **key <= self.key)
        {
            self.is_held &= *key != self.key;
            return Ok(Some((key, value)));
        }
        let is_held = std::mem::take(&mut self.is_held);
        Ok(is_held.then_some((&self.key, &self.value)))
    }
}
