//! A table's blocks: their handles, their trailers and the rows in them.

use std::ops::Range;

use crate::coding::{put_varint, take_length, take_varint, u32_at};
use crate::compression::Compression;
use crate::error::Result;
use crate::key::{self, TRAILER_LENGTH, Trailer};

/// The compression type and the checksum, which follow each block.
pub(crate) const BLOCK_TRAILER: u64 = 5;

/// RocksDB keeps two flags in the count of restart points. After the first, the block has a hash
/// index of its keys. The second says nothing of its layout.
const HAS_HASH_INDEX: u32 = 1 << 31;
const HAS_EVEN_KEYS: u32 = 1 << 29;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle {
    pub offset: u64,
    /// Without the trailer.
    pub length: u64,
}

impl Handle {
    /// `None` unless the block lies within the first `limit` bytes of its file.
    pub fn take(input: &mut &[u8], limit: u64) -> Option<Self> {
        Self { offset: take_varint(input)?, length: take_varint(input)? }.within(limit)
    }

    pub fn within(self, limit: u64) -> Option<Self> {
        let end = self.offset.checked_add(self.length)?.checked_add(BLOCK_TRAILER)?;
        if end <= limit { Some(self) } else { None }
    }

    pub fn encode(self) -> Vec<u8> {
        let mut encoded = Vec::new();
        put_varint(&mut encoded, self.offset);
        put_varint(&mut encoded, self.length);
        encoded
    }

    pub fn stored_length(self) -> usize {
        (self.length + BLOCK_TRAILER) as usize
    }

    pub fn end(self) -> u64 {
        self.offset + self.length + BLOCK_TRAILER
    }
}

/// Decompresses a checked block into `contents`, and tells whether it is well formed.
pub(crate) fn unpack(stored: &[u8], contents: &mut Vec<u8>) -> Result<bool> {
    let Some((body, [compression, ..])) = stored.split_last_chunk::<5>() else { return Ok(false) };
    Ok(Compression::parse(*compression)?.unpack(body, contents))
}

/// Appends a row that shares nothing with the one before.
pub(crate) fn put_row(
    rows: &mut Vec<u8>,
    prefix: Option<u8>,
    key: &[u8],
    trailer: Trailer,
    value: &[u8],
) {
    put_varint(rows, 0);
    put_varint(rows, (prefix.as_slice().len() + key.len() + TRAILER_LENGTH) as u64);
    put_varint(rows, value.len() as u64);
    rows.extend(prefix);
    rows.extend_from_slice(key);
    rows.extend_from_slice(&trailer.0.to_le_bytes());
    rows.extend_from_slice(value);
}

/// The length of a block's rows, without the restart points after them.
pub(crate) fn rows_length(contents: &[u8]) -> Option<usize> {
    let (mut rest, count) = contents.split_last_chunk()?;
    let count = u32::from_le_bytes(*count);
    if count & HAS_HASH_INDEX != 0 {
        let (buckets, bucket_count) = rest.split_last_chunk()?;
        rest = &buckets[..buckets.len().checked_sub(u16::from_le_bytes(*bucket_count).into())?];
    }
    let restarts = (count & !(HAS_HASH_INDEX | HAS_EVEN_KEYS)) as usize;
    rest.len().checked_sub(restarts.checked_mul(4)?)
}

/// Every block's first restart point is its first row.
pub(crate) fn has_first_restart(contents: &[u8]) -> bool {
    rows_length(contents)
        .is_some_and(|end| end + 4 < contents.len() && u32_at(contents, end) == Some(0))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    NewKey,
    /// An older version of the key before.
    SameKey,
    End,
    Malformed,
}

/// A position among rows. It borrows nothing, so that its owner can hold the block as well.
#[derive(Default)]
pub(crate) struct Row {
    next: usize,
    end: usize,
    key: Vec<u8>,
    /// How much of `key` is a family's prefix, which no row has.
    prefix_length: usize,
    value: Range<usize>,
}

impl Row {
    /// Puts `prefix` before each key from now on.
    pub fn set_prefix(&mut self, prefix: Option<u8>) {
        if self.key[..self.prefix_length] != *prefix.as_slice() {
            prefix.as_slice().clone_into(&mut self.key);
            self.prefix_length = self.key.len();
        }
    }

    /// Moves to before the first of `length` bytes of rows. The last key is remembered, because a
    /// key's versions may span blocks.
    pub fn rewind(&mut self, length: usize) {
        (self.next, self.end, self.value) = (0, length, 0..0);
    }

    /// Moves from before the first row to before the last restart point that lies below `key`.
    pub fn skip_towards(&mut self, contents: &[u8], key: &[u8]) {
        let count = contents.last_chunk().map_or(0, |count| u32::from_le_bytes(*count));
        let count = (count & !(HAS_HASH_INDEX | HAS_EVEN_KEYS)) as usize;
        let (restarts, _) = contents[self.end..].as_chunks();
        let restarts = &restarts[..count.min(restarts.len())];
        let offset_of = |restart: &[u8; 4]| u32::from_le_bytes(*restart) as usize;
        let below = restarts.partition_point(|restart| {
            self.next = offset_of(restart);
            matches!(self.advance(contents), Step::NewKey | Step::SameKey) && self.user_key() < key
        });
        self.next = below.checked_sub(1).map_or(0, |last| offset_of(&restarts[last]));
    }

    #[inline(always)]
    pub fn advance(&mut self, contents: &[u8]) -> Step {
        if self.next >= self.end {
            return Step::End;
        }
        self.decode(contents).unwrap_or(Step::Malformed)
    }

    #[inline(always)]
    fn decode(&mut self, contents: &[u8]) -> Option<Step> {
        let mut rest = contents.get(self.next..self.end)?;
        let shared = take_length(&mut rest)?.checked_add(self.prefix_length)?;
        let own_length = take_length(&mut rest)?;
        let value_length = take_length(&mut rest)?;
        let own = rest.split_off(..own_length)?;
        if shared > self.key.len() || value_length > rest.len() {
            return None;
        }
        let user_length = (shared + own_length).checked_sub(TRAILER_LENGTH)?;
        if user_length < self.prefix_length {
            return None;
        }
        let is_same_key = shared + own_length == self.key.len() && {
            let replaced = self.key.get(shared..user_length).unwrap_or_default();
            // The first byte nearly always differs, so this beats a call to `memcmp`.
            replaced.iter().zip(own).all(|(old, new)| old == new)
        };
        self.key.truncate(shared);
        self.key.extend_from_slice(own);
        let value_start = self.end - rest.len();
        self.next = value_start + value_length;
        self.value = value_start..self.next;
        Some(if is_same_key { Step::SameKey } else { Step::NewKey })
    }

    #[inline]
    pub fn user_key(&self) -> &[u8] {
        &self.key[..self.key.len().saturating_sub(TRAILER_LENGTH)]
    }

    #[inline]
    pub fn trailer(&self) -> Trailer {
        key::split(&self.key).map(|(_, trailer)| trailer).unwrap_or_default()
    }

    /// The whole key. In properties and the metaindex it is a name, with no trailer.
    pub fn raw_key(&self) -> &[u8] {
        &self.key
    }

    #[inline]
    pub fn value<'a>(&self, contents: &'a [u8]) -> &'a [u8] {
        &contents[self.value.clone()]
    }
}

/// Visits a block's rows. `None` if the block is malformed or `visit` says so.
pub(crate) fn for_each_row(
    contents: &[u8],
    prefix: Option<u8>,
    mut visit: impl FnMut(&Row, &[u8]) -> Option<()>,
) -> Option<()> {
    let mut row = Row::default();
    row.set_prefix(prefix);
    row.rewind(rows_length(contents)?);
    loop {
        match row.advance(contents) {
            Step::End => return Some(()),
            Step::Malformed => return None,
            Step::NewKey | Step::SameKey => visit(&row, row.value(contents))?,
        }
    }
}
