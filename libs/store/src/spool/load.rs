//! Bounds the memory that parity-db's WAL takes.
//!
//! parity-db keeps a copy of its WAL in memory, with 540 bytes for each index page that it touches.
//! It retires the WAL only at a fixed size, by when that copy takes up to 700 MB.

use crate::database::{Change, Database};
use crate::error::Error;

/// Index pages that fit in the WAL's hash table at 18 MB. One more would double the table.
const MAX_PAGES: usize = 28_000;
const MAX_BYTES: usize = 32 << 20;

/// An estimate of what was committed since the database was last opened.
#[derive(Default)]
pub struct LogLoad {
    pages: usize,
    bytes: usize,
}

impl LogLoad {
    /// Counts a coming commit, and first retires the WAL if it would grow too large.
    pub fn make_room(&mut self, db: &Database, pages: usize, bytes: usize) -> Result<(), Error> {
        if self.pages + pages > MAX_PAGES || self.bytes + bytes > MAX_BYTES {
            db.reopen()?;
            *self = Self::default();
        }
        self.pages += pages;
        self.bytes += bytes;
        Ok(())
    }

    /// Commits `changes` to hashed columns, each of which may touch a page of its own.
    pub fn commit(&mut self, db: &Database, changes: Vec<Change>) -> Result<(), Error> {
        self.make_room(db, changes.len(), bytes_of(&changes))?;
        db.commit(changes)
    }
}

pub fn bytes_of(changes: &[Change]) -> usize {
    changes.iter().map(|(_, key, value)| key.len() + value.as_ref().map_or(0, Vec::len)).sum()
}
