//! The bytes of one commit in the spool's log.
//!
//! A frame is the length of its changes, a checksum of that length, the changes, and their
//! checksum. Both checksums are seeded with that of the frame before, so a frame is valid only at
//! its own place in its own log.

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::database::Change;

const HEAD_LEN: usize = 8;
const CHECKSUM_LEN: usize = 8;
/// In place of a value's length, this marks a deletion.
const DELETED: u32 = u32::MAX;

/// A place between two frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// Bytes since the log began, over all of its segments.
    pub offset: u64,
    /// The checksum of the frame before. At the start of a log it is a random number.
    pub checksum: u64,
}

impl Mark {
    fn after(self, changes: &[u8]) -> Self {
        Self {
            offset: self.offset + (HEAD_LEN + changes.len() + CHECKSUM_LEN) as u64,
            checksum: xxh3_64_with_seed(changes, self.checksum),
        }
    }

    fn length_checksum(self, length: u32) -> u32 {
        xxh3_64_with_seed(&length.to_le_bytes(), self.checksum) as u32
    }
}

/// A change as it lies in a frame.
pub struct LoggedChange<'a> {
    pub column: u8,
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

impl LoggedChange<'_> {
    pub fn to_change(&self) -> Change {
        (self.column, self.key.to_vec(), self.value.map(<[u8]>::to_vec))
    }
}

/// Replaces the contents of `frame` with the frame of `changes` at `start`, and returns its end.
pub fn encode(start: Mark, changes: &[Change], frame: &mut Vec<u8>) -> io::Result<Mark> {
    frame.clear();
    frame.resize(HEAD_LEN, 0);
    for (column, key, value) in changes {
        // A length that overflows here also overflows the frame's, which is checked below.
        let value_len = value.as_ref().map_or(DELETED, |value| value.len() as u32);
        frame.push(*column);
        frame.extend_from_slice(&(key.len() as u32).to_le_bytes());
        frame.extend_from_slice(&value_len.to_le_bytes());
        frame.extend_from_slice(key);
        frame.extend_from_slice(value.as_deref().unwrap_or_default());
    }
    let length = u32::try_from(frame.len() - HEAD_LEN).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    frame[4..HEAD_LEN].copy_from_slice(&start.length_checksum(length).to_le_bytes());
    let end = start.after(&frame[HEAD_LEN..]);
    frame.extend_from_slice(&end.checksum.to_le_bytes());
    Ok(end)
}

/// Reads the frame at `start`, leaves its [`changes`] in `bytes`, and returns its end.
/// None if a checksum is wrong.
pub fn read(start: Mark, file: &mut impl Read, bytes: &mut Vec<u8>) -> io::Result<Option<Mark>> {
    let length = u32::from_le_bytes(read_array(file)?);
    // The length is checked first, so that a corrupt one allocates nothing.
    if u32::from_le_bytes(read_array(file)?) != start.length_checksum(length) {
        return Ok(None);
    }
    bytes.resize(length as usize, 0);
    file.read_exact(bytes)?;
    let end = start.after(bytes);
    if u64::from_le_bytes(read_array(file)?) != end.checksum {
        return Ok(None);
    }
    Ok(Some(end))
}

/// The changes of a frame, in order.
pub fn changes(mut bytes: &[u8]) -> impl Iterator<Item = LoggedChange<'_>> {
    std::iter::from_fn(move || {
        let column = *bytes.split_off_first()?;
        let key_len = u32::from_le_bytes(read_array(&mut bytes).ok()?);
        let value_len = u32::from_le_bytes(read_array(&mut bytes).ok()?);
        let key = bytes.split_off(..key_len as usize)?;
        let value = match value_len {
            DELETED => None,
            _ => Some(bytes.split_off(..value_len as usize)?),
        };
        Some(LoggedChange { column, key, value })
    })
}

fn read_array<const LEN: usize>(reader: &mut impl Read) -> io::Result<[u8; LEN]> {
    let mut bytes = [0; LEN];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}
