//! A snapshot with changes laid over it, such as those of a client's journal.

use std::collections::{BTreeMap, btree_map};
use std::ops::Bound;

use crate::error::StoreError;
use crate::range::KeyRange;
use crate::snapshot::{Cursor, Entry, Snapshot};

/// New values by key. An empty value is a deletion.
pub type Changes = BTreeMap<Vec<u8>, Vec<u8>>;

impl Snapshot for Changes {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(BTreeMap::get(self, key).cloned())
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let end = match range.to.as_slice() {
            [] => Bound::Unbounded,
            to => Bound::Excluded(to.max(&range.from)),
        };
        let start = Bound::Included(range.from.as_slice());
        Box::new(InMemory(self.range::<[u8], _>((start, end))))
    }
}

struct InMemory<'a>(btree_map::Range<'a, Vec<u8>, Vec<u8>>);

impl Cursor for InMemory<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(self.0.next().map(|(key, value)| (&key[..], &value[..])))
    }
}

/// Shows `changes` in place of what `store` holds.
#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    /// What lies below.
    pub store: &'a dyn Snapshot,
    /// What lies over it. An empty value is a deletion.
    pub changes: &'a dyn Snapshot,
}

impl Snapshot for Overlay<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        match self.changes.get(key)? {
            Some(value) => Ok(Some(value)),
            None => self.store.get(key),
        }
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        self.into_cursor(range)
    }
}

impl<'a> Overlay<'a> {
    /// As [`Snapshot::cursor`], for as long as both its halves live.
    pub fn into_cursor(self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let stored = self.store.cursor(range);
        let mut changes = Peeked::new(self.changes.cursor(range));
        match changes.peek() {
            Ok(None) => stored,
            Ok(Some(_)) => Box::new(Merged { stored: Peeked::new(stored), changes }),
            // A new cursor meets the error again, where it can be returned.
            Err(_) => {
                let changes = Peeked::new(self.changes.cursor(range));
                Box::new(Merged { stored: Peeked::new(stored), changes })
            }
        }
    }
}

/// A cursor whose next key can be looked at.
struct Peeked<'a> {
    cursor: Box<dyn Cursor + 'a>,
    key: Vec<u8>,
    value: Vec<u8>,
    /// The key and value are an entry that has not been given yet.
    is_held: bool,
}

impl<'a> Peeked<'a> {
    fn new(cursor: Box<dyn Cursor + 'a>) -> Self {
        Self { cursor, key: Vec::new(), value: Vec::new(), is_held: false }
    }

    fn peek(&mut self) -> Result<Option<&[u8]>, StoreError> {
        if !self.is_held
            && let Some((key, value)) = self.cursor.next()?
        {
            key.clone_into(&mut self.key);
            value.clone_into(&mut self.value);
            self.is_held = true;
        }
        Ok(if self.is_held { Some(&self.key) } else { None })
    }

    /// The entry that was looked at.
    fn take(&mut self) -> Entry<'_> {
        self.is_held = false;
        (&self.key, &self.value)
    }
}

struct Merged<'a> {
    stored: Peeked<'a>,
    changes: Peeked<'a>,
}

impl Cursor for Merged<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(match (self.stored.peek()?, self.changes.peek()?) {
            (None, None) => None,
            (Some(stored), changed) if changed.is_none_or(|changed| stored < changed) => {
                Some(self.stored.take())
            }
            (stored, changed) => {
                if stored == changed {
                    self.stored.take();
                }
                Some(self.changes.take())
            }
        })
    }
}
