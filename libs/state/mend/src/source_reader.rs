//! Takes values from recovery sources, and follows one with a cursor while it has node after node.

use std::cmp::Ordering;
use std::sync::Arc;

use reknit_kv::{CancellationToken, KeyRange, ReadError};
use reknit_sweep::{Column, HashedCursor, append_node_key};
use reknit_trie::Item;

use crate::source::{RecoverySource, checked_value};

/// Nodes in a row from one source, after which it is asked before all else.
const STREAK: u32 = 2;
/// Passing more entries than this costs more than a lookup.
const MAX_SKIPPED: usize = 64;

pub struct SourceReader<'a> {
    sources: &'a [Arc<dyn RecoverySource>],
    cancel: &'a CancellationToken,
    /// The source of the last node, and how many in a row it has given.
    last: usize,
    streak: u32,
    /// Over that source's account trie and storage tries.
    cursors: [Option<HashedCursor<'a>>; 2],
    key: Vec<u8>,
}

impl<'a> SourceReader<'a> {
    pub fn new(sources: &'a [Arc<dyn RecoverySource>], cancel: &'a CancellationToken) -> Self {
        Self { sources, cancel, last: 0, streak: 0, cursors: [None, None], key: Vec::new() }
    }

    /// Asks the source of the last few nodes, if they had one and the same. Nodes must come in
    /// path order.
    pub fn ask_likeliest(&mut self, lost: &Item, value: &mut Vec<u8>) -> Result<bool, ReadError> {
        if self.streak < STREAK {
            return Ok(false);
        }
        if self.read_on(lost, value)? {
            return Ok(true);
        }
        match checked_value(&*self.sources[self.last], lost)? {
            Some(found) => *value = found,
            None => self.streak = 0,
        }
        Ok(self.streak > 0)
    }

    /// Asks each source in turn.
    pub fn ask_all(&mut self, lost: &Item) -> Result<Option<Vec<u8>>, ReadError> {
        for (index, source) in self.sources.iter().enumerate() {
            if let Some(value) = checked_value(&**source, lost)? {
                if index != self.last {
                    (self.last, self.streak, self.cursors) = (index, 0, [None, None]);
                }
                self.streak += 1;
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Moves the cursor to the place of `lost`, and says whether its value is there.
    fn read_on(&mut self, lost: &Item, value: &mut Vec<u8>) -> Result<bool, ReadError> {
        self.key.clear();
        append_node_key(lost.owner.as_ref(), &lost.path, &mut self.key);
        let place = &mut self.cursors[usize::from(lost.owner.is_some())];
        if place.is_none() {
            let range = KeyRange { from: self.key.clone(), to: Vec::new() };
            let opened = self.sources[self.last].cursor(Column::of_nodes(lost.owner), &range);
            *place = opened.map(|cursor| HashedCursor::new(cursor, self.cancel));
        }
        let Some(cursor) = place else { return Ok(false) };
        for _ in 0..MAX_SKIPPED {
            match cursor.peek()?.map(|key| key.cmp(&self.key)) {
                Some(Ordering::Less) => _ = cursor.take(),
                Some(Ordering::Equal) => {
                    let entry = cursor.take();
                    entry.value.clone_into(value);
                    return Ok(*entry.hash == lost.hash);
                }
                Some(Ordering::Greater) | None => return Ok(false),
            }
        }
        *place = None;
        Ok(false)
    }
}
