//! How much of the spool's log the database has.

use std::hash::{BuildHasher, RandomState};

use super::frame::Mark;
use super::pace::BINS;
use crate::numbers;

/// It is stored in the database, after the writes that it describes. A crash keeps a prefix of the
/// database's commits, so it never claims too much, and no sync is needed for that.
#[derive(Clone, PartialEq, Eq)]
pub struct Progress {
    /// The database has all commits before this, and no record of a later one.
    pub stored: Mark,
    /// Where the running flush cycle began.
    pub sealed: Mark,
    /// The bin that the cycle empties next, or [`BINS`] if only its records are left.
    pub next_bin: usize,
    /// For each bin, the offset in the log up to which the database has its values.
    pub emptied: [u64; BINS],
}

impl Progress {
    /// That of a new log. Its random first checksum ties the log to the database.
    pub fn of_new_log() -> Self {
        let start = Mark { offset: 0, checksum: RandomState::new().hash_one(()) };
        Self { stored: start, sealed: start, next_bin: 0, emptied: [0; BINS] }
    }

    /// The offset up to which the database has the values of the columns that are not spooled.
    pub fn unspooled_end(&self) -> u64 {
        self.emptied.into_iter().max().unwrap_or_default()
    }

    /// Claims nothing past `end`, where a log was cut. New commits will reuse those offsets.
    pub fn cut_at(&self, end: Mark) -> Self {
        let sealed = if end.offset < self.sealed.offset { end } else { self.sealed };
        let emptied = self.emptied.map(|offset| offset.min(end.offset));
        Self { sealed, emptied, ..*self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let Self { stored, sealed, next_bin, emptied } = *self;
        let head =
            [stored.offset, stored.checksum, sealed.offset, sealed.checksum, next_bin as u64];
        numbers::encode(head.into_iter().chain(emptied))
    }

    /// None if it is corrupt.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut numbers = numbers::decode(bytes)?;
        Some(Self {
            stored: Mark { offset: numbers.next()?, checksum: numbers.next()? },
            sealed: Mark { offset: numbers.next()?, checksum: numbers.next()? },
            next_bin: numbers.next()?.min(BINS as u64) as usize,
            emptied: numbers.collect::<Vec<u64>>().try_into().ok()?,
        })
    }
}
