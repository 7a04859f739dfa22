//! Internal keys: a user key, then a trailer of sequence number and kind.

use std::cmp::Ordering;

use crate::error::{Error, Result};

/// The name that the engines give to the bytewise order of keys, the only one that is read.
pub(crate) const COMPARER: &str = "leveldb.BytewiseComparator";

pub(crate) const TRAILER_LENGTH: usize = 8;
pub(crate) const MAX_SEQUENCE: u64 = (1 << 56) - 1;

pub(crate) mod kind {
    pub const DELETE: u8 = 0;
    pub const SET: u8 = 1;
    pub const MERGE: u8 = 2;
    pub const LOG_DATA: u8 = 3;
    pub const SINGLE_DELETE: u8 = 7;
    pub const RANGE_DELETE: u8 = 15;
    /// In RocksDB, a reference to a value in a blob file. In Pebble, a key of an index.
    pub const BLOB: u8 = 17;
    pub const SET_WITH_DELETE: u8 = 18;
    pub const DELETE_SIZED: u8 = 23;
}

/// The last eight bytes of an internal key. Of two versions, the newer has the greater trailer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Trailer(pub u64);

impl Trailer {
    /// Marks a table's largest key as the exclusive end of a range deletion.
    pub const EXCLUSIVE: Self = Self::new(MAX_SEQUENCE, kind::RANGE_DELETE);

    pub const fn new(sequence: u64, kind: u8) -> Self {
        Self(sequence << 8 | kind as u64)
    }

    pub fn sequence(self) -> u64 {
        self.0 >> 8
    }

    pub fn kind(self) -> u8 {
        self.0 as u8
    }

    /// Whether this is a value rather than the deletion of one key.
    #[inline]
    pub fn is_value(self) -> Result<bool> {
        match self.kind() {
            kind::SET | kind::SET_WITH_DELETE | kind::BLOB => Ok(true),
            kind::DELETE | kind::SINGLE_DELETE | kind::DELETE_SIZED => Ok(false),
            other => Err(unsupported_kind(other)),
        }
    }
}

#[cold]
pub(crate) fn unsupported_kind(kind: u8) -> Error {
    Error::Unsupported(match kind {
        kind::MERGE => "a merge operator".to_owned(),
        _ => format!("entries of kind {kind}"),
    })
}

#[inline]
pub(crate) fn split(internal: &[u8]) -> Option<(&[u8], Trailer)> {
    let (user, trailer) = internal.split_last_chunk()?;
    Some((user, Trailer(u64::from_le_bytes(*trailer))))
}

/// Ordered as in a table: by user key, then newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct InternalKey {
    pub user: Box<[u8]>,
    pub trailer: Trailer,
}

impl InternalKey {
    pub fn new(user: &[u8], trailer: Trailer) -> Self {
        Self { user: user.into(), trailer }
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.user[..], &self.trailer.0.to_le_bytes()].concat()
    }

    pub fn decode(internal: &[u8]) -> Option<Self> {
        split(internal).map(|(user, trailer)| Self::new(user, trailer))
    }
}

impl Ord for InternalKey {
    fn cmp(&self, other: &Self) -> Ordering {
        self.user.cmp(&other.user).then(other.trailer.cmp(&self.trailer))
    }
}

impl PartialOrd for InternalKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Whether `key` comes before `end`, where an empty `end` means none.
#[inline]
pub(crate) fn is_before(key: &[u8], end: &[u8]) -> bool {
    end.is_empty() || key < end
}

/// The first key after `key`.
pub(crate) fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
