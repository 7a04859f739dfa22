//! What geth makes of a table when it opens it. It cuts the table back at the first thing amiss.

use std::io;
use std::ops::Range;

use crate::format::{ENTRY_BYTES, Entry, Location};
use crate::table::Table;

/// Index entries that are read at once: 768 KiB.
const ENTRIES_PER_READ: u64 = 128 << 10;

/// A table as geth opens it, before it compares it with the others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Opening {
    /// geth stops with an error, or panics.
    Refused,
    /// geth keeps these items.
    Items(Range<u64>),
}

impl Table {
    /// Follows geth through the opening of this table. It reads the whole index, as geth does.
    ///
    /// `needs_meta` is false for a geth from before meta files.
    pub fn opening(&self, needs_meta: bool) -> io::Result<Opening> {
        if let Some(planned) = &self.planned {
            return Ok(Opening::Items(planned.items.clone()));
        }
        let hidden = self.stored_meta.map_or(0, |meta| meta.tail);
        let is_meta_unusable = match self.stored_meta {
            Some(_) => hidden > 0 && !self.layout.is_prunable,
            // An absent meta file says that nothing was flushed, not even the first entry.
            None => self.has_meta_file || needs_meta && self.entries > 0,
        };
        if is_meta_unusable || self.is_first_entry_wrong {
            return Ok(Opening::Refused);
        }
        let mut entries = match self.ordered_entries.get() {
            Some(known) => *known,
            None => self.count_ordered_entries()?,
        };
        self.ordered_entries.get_or_init(|| entries);
        if self.folder.has_bad_sector(&self.layout.index_name(), 0..(entries + 2) * ENTRY_BYTES) {
            return Ok(Opening::Refused);
        }
        if let Some(flushed) = self.stored_meta.and_then(|meta| meta.flushed) {
            entries = entries.min((flushed / ENTRY_BYTES).saturating_sub(1));
        }
        let (entries, last_file) = self.without_dangling(entries)?;
        if (self.first_file..last_file).any(|file| !self.files.contains_key(&file)) {
            return Ok(Opening::Refused);
        }
        let tail = hidden.saturating_add(self.offset).max(self.removed);
        Ok(Opening::Items(tail..self.removed + entries))
    }

    /// Whether its index, data and meta file all end at the same item, as geth leaves them.
    pub fn is_in_step(&self) -> io::Result<bool> {
        let Some(meta) = self.stored_meta else { return Ok(false) };
        if meta.flushed.is_some_and(|flushed| flushed != (self.entries + 1) * ENTRY_BYTES) {
            return Ok(false);
        }
        if self.entries == 0 {
            return Ok(self.bytes() == 0);
        }
        let last = self.read_entries(self.entries..self.entries + 1)?[0];
        Ok(self.files.last_key_value() == Some((&last.file, &last.offset.into())))
    }

    /// How many entries follow the first before one is out of order.
    fn count_ordered_entries(&self) -> io::Result<u64> {
        let mut previous = Entry { file: self.first_file, offset: 0 };
        let mut count = 0;
        while count < self.entries {
            let end = self.entries.min(count + ENTRIES_PER_READ);
            for entry in self.read_entries(count + 1..end + 1)? {
                if Location::between(previous, entry).is_none() {
                    return Ok(count);
                }
                previous = entry;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Drops the last entries while they point beyond their data file. Gives how many are left,
    /// and the file in which they end.
    fn without_dangling(&self, mut entries: u64) -> io::Result<(u64, u16)> {
        while entries > 0 {
            let start = entries.saturating_sub(ENTRIES_PER_READ);
            for entry in self.read_entries(start + 1..entries + 1)?.iter().rev() {
                if u64::from(entry.offset) <= self.files.get(&entry.file).copied().unwrap_or(0) {
                    return Ok((entries, entry.file));
                }
                entries -= 1;
            }
        }
        Ok((0, self.first_file))
    }
}
