//! A table's blocks: their handles, their trailers and the rows in them.

use std::ops::Range;

use crate::checksum::{Flip, Flipped, checksum, find_flip};
use crate::coding::{put_varint, take_length, take_varint, u32_at};
use crate::error::{Error, Result};
use crate::key::{self, TRAILER_LENGTH, Trailer};

/// The compression type and the checksum, which follow each block.
pub(crate) const BLOCK_TRAILER: u64 = 5;
pub(crate) const UNCOMPRESSED: u8 = 0;
pub(crate) const SNAPPY: u8 = 1;

/// Snappy's best is 64 bytes for 3. A block that claims more is refused before it is allocated.
const MAX_EXPANSION: usize = 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Handle {
    pub offset: u64,
    /// Without the trailer.
    pub length: u64,
}

impl Handle {
    /// `None` unless the block lies within the first `limit` bytes of its file.
    pub fn take(input: &mut &[u8], limit: u64) -> Option<Self> {
        let handle = Self { offset: take_varint(input)?, length: take_varint(input)? };
        let end = handle.offset.checked_add(handle.length)?.checked_add(BLOCK_TRAILER)?;
        if end <= limit { Some(handle) } else { None }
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

pub(crate) enum Verdict {
    Sound,
    Corrected(Flip),
    Bad,
}

/// Checks a block as it is stored, and puts a single flipped bit back.
pub(crate) fn check(stored: &mut [u8]) -> Verdict {
    let Some((covered, expected)) = stored.split_last_chunk() else { return Verdict::Bad };
    let expected = u32::from_le_bytes(*expected);
    if checksum(covered) == expected {
        return Verdict::Sound;
    }
    let flip = match find_flip(covered, expected) {
        Some(Flipped::Data(flip)) => flip,
        Some(Flipped::Checksum(flip)) => flip.moved_by(covered.len() as u64),
        None => return Verdict::Bad,
    };
    flip.apply(stored);
    Verdict::Corrected(flip)
}

/// Decompresses a checked block into `contents`, and tells whether it is well formed.
pub(crate) fn unpack(stored: &[u8], contents: &mut Vec<u8>) -> Result<bool> {
    let Some((body, [compression, ..])) = stored.split_last_chunk::<5>() else { return Ok(false) };
    match *compression {
        UNCOMPRESSED => {
            body.clone_into(contents);
            Ok(true)
        }
        SNAPPY => match snap::raw::decompress_len(body) {
            Ok(length) if length / MAX_EXPANSION <= body.len() => {
                contents.resize(length, 0);
                Ok(snap::raw::Decoder::new().decompress(body, contents).is_ok())
            }
            _ => Ok(false),
        },
        7 => Err(Error::Unsupported("zstd compression".to_owned())),
        other => Err(Error::Unsupported(format!("compression of type {other}"))),
    }
}

/// Appends a row that shares nothing with the one before.
pub(crate) fn put_row(rows: &mut Vec<u8>, key: &[u8], trailer: Trailer, value: &[u8]) {
    put_varint(rows, 0);
    put_varint(rows, (key.len() + TRAILER_LENGTH) as u64);
    put_varint(rows, value.len() as u64);
    rows.extend_from_slice(key);
    rows.extend_from_slice(&trailer.0.to_le_bytes());
    rows.extend_from_slice(value);
}

/// The length of a block's rows, without the restart points after them.
pub(crate) fn rows_length(contents: &[u8]) -> Option<usize> {
    let count_offset = contents.len().checked_sub(4)?;
    let restarts = u32_at(contents, count_offset)? as usize;
    count_offset.checked_sub(restarts.checked_mul(4)?)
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
    value: Range<usize>,
}

impl Row {
    /// Moves to before the first of `length` bytes of rows. The last key is remembered, because a
    /// key's versions may span blocks.
    pub fn rewind(&mut self, length: usize) {
        (self.next, self.end, self.value) = (0, length, 0..0);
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
        let shared = take_length(&mut rest)?;
        let own_length = take_length(&mut rest)?;
        let value_length = take_length(&mut rest)?;
        let own = rest.split_off(..own_length)?;
        if shared > self.key.len() || value_length > rest.len() {
            return None;
        }
        let user_length = (shared + own_length).checked_sub(TRAILER_LENGTH)?;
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
    mut visit: impl FnMut(&Row, &[u8]) -> Option<()>,
) -> Option<()> {
    let mut row = Row::default();
    row.rewind(rows_length(contents)?);
    loop {
        match row.advance(contents) {
            Step::End => return Some(()),
            Step::Malformed => return None,
            Step::NewKey | Step::SameKey => visit(&row, row.value(contents))?,
        }
    }
}
