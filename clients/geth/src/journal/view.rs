//! The entries of some of a journal's layers, as one sorted map.

use std::sync::Arc;

use reknit_driver::Error;
use reknit_kv::{Cursor, KeyRange, Snapshot, StoreError};
use reknit_sweep::Column;

use super::contents::{Contents, Side};
use super::index::{COLUMNS, Entry, Version};

/// How many entries a cursor reads at once, unless more share a rank.
const CURSOR_ENTRIES: usize = 256;

/// The last new value of each key, or its first old one. An empty value is a deletion.
#[derive(Default)]
pub struct View {
    pub(super) contents: Arc<Contents>,
    pub(super) side: Side,
    /// Where the last of its layers ends.
    pub(super) end: u32,
}

impl View {
    /// One version of each key, in order. `entries` must have all of each rank that they have.
    fn read(
        &self,
        column: Column,
        entries: &[Entry],
        range: &KeyRange,
    ) -> Result<Vec<Version>, Error> {
        let mut wanted = Vec::new();
        for alike in entries.chunk_by(|a, b| a.rank() == b.rank()) {
            let visible = &alike[..alike.partition_point(|entry| entry.key_at < self.end)];
            // Each block rewrites the top of the trie, and only one of those versions is needed.
            match (alike[0].is_exact(), self.side) {
                (true, Side::New) => wanted.extend(visible.last()),
                (true, Side::Old) => wanted.extend(visible.first()),
                (false, _) => wanted.extend(visible),
            }
        }
        let mut versions = self.contents.read(self.side, column, &wanted, range)?;
        if self.side == Side::New {
            versions.reverse();
        }
        versions.sort_by(|a, b| a.key.cmp(&b.key));
        versions.dedup_by(|later, kept| later.key == kept.key);
        Ok(versions)
    }
}

impl Snapshot for View {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let mut cursor = self.cursor(&KeyRange::only(key));
        Ok(cursor.next()?.map(|(_, value)| value.to_vec()))
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let index = self.contents.index(self.side);
        let unread = COLUMNS.map(|column| (column, index.candidates(column, range)));
        Box::new(ViewCursor { view: self, range: range.clone(), unread, read: Vec::new(), next: 0 })
    }
}

struct ViewCursor<'a> {
    view: &'a View,
    range: KeyRange,
    unread: [(Column, &'a [Entry]); 4],
    read: Vec<Version>,
    /// The position among `read` of the next to give.
    next: usize,
}

impl Cursor for ViewCursor<'_> {
    fn next(&mut self) -> Result<Option<reknit_kv::Entry<'_>>, StoreError> {
        while self.next == self.read.len() {
            let unread = self.unread.iter_mut().find(|(_, entries)| !entries.is_empty());
            let Some((column, entries)) = unread else { return Ok(None) };
            let last = entries[entries.len().min(CURSOR_ENTRIES) - 1].rank();
            let (now, later) = entries.split_at(entries.partition_point(|own| own.rank() <= last));
            self.read = self.view.read(*column, now, &self.range)?;
            (*entries, self.next) = (later, 0);
        }
        let Version { key, value, .. } = &self.read[self.next];
        self.next += 1;
        Ok(Some((key, value)))
    }
}
