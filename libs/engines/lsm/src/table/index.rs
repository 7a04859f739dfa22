//! A decoded index block.

use super::block::{self, Handle};
use super::meta::TableMeta;
use crate::coding::{take_bytes, take_length, take_varint};
use crate::key::TRAILER_LENGTH;

/// RocksDB may share prefixes among the keys of an index. A block that shared more than this could
/// decode to a huge size.
const MAX_EXPANSION: usize = 32;

/// How RocksDB shortens the rows of an index. The other engines do none of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct IndexForm {
    /// Its keys have no trailer.
    pub has_user_keys: bool,
    /// A row does not give its value's length. If its key shares a prefix, its value is only the
    /// difference from the last block's length.
    pub has_deltas: bool,
    /// Each handle is followed by the first key of its block.
    pub has_first_keys: bool,
}

/// Blocks in key order, each with a user key that none of its keys exceeds.
#[derive(Debug, Default)]
pub(crate) struct Index {
    keys: Vec<u8>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    key_start: u32,
    key_end: u32,
    handle: Handle,
}

impl Index {
    pub fn decode(contents: &[u8], form: IndexForm, meta: &TableMeta) -> Option<Self> {
        let rows = &mut &contents[..block::rows_length(contents)?];
        let most_key_bytes = (contents.len() * MAX_EXPANSION).min(u32::MAX as usize);
        let (mut index, mut key) = (Self::default(), Vec::from_iter(meta.prefix));
        let prefix_length = key.len();
        while !rows.is_empty() {
            let (shared, own_length) = (take_length(rows)?, take_length(rows)?);
            let value_length = if form.has_deltas { None } else { Some(take_length(rows)?) };
            if shared > key.len() - prefix_length {
                return None;
            }
            key.truncate(prefix_length + shared);
            key.extend_from_slice(rows.split_off(..own_length)?);

            let last = index.entries.last().map(|entry| entry.handle);
            let handle = match value_length {
                Some(length) => Handle::take(&mut rows.split_off(..length)?, meta.size)?,
                None if shared == 0 => Handle::take(rows, meta.size)?,
                None => take_next_handle(rows, last?, meta.size)?,
            };
            if form.has_deltas && form.has_first_keys {
                take_bytes(rows)?;
            }
            let trailer_length = if form.has_user_keys { 0 } else { TRAILER_LENGTH };
            let user_key = &key[..key.len().checked_sub(trailer_length)?];
            if last.is_some_and(|last| handle.offset < last.end())
                || index.keys.len() + user_key.len() > most_key_bytes
            {
                return None;
            }
            index.push(user_key, handle);
        }
        index.shrink();
        Some(index)
    }

    pub fn push(&mut self, key: &[u8], handle: Handle) {
        let key_start = self.keys.len() as u32;
        self.keys.extend_from_slice(key);
        self.entries.push(Entry { key_start, key_end: self.keys.len() as u32, handle });
    }

    pub fn shrink(&mut self) {
        self.keys.shrink_to_fit();
        self.entries.shrink_to_fit();
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn key(&self, position: usize) -> &[u8] {
        self.key_of(&self.entries[position])
    }

    pub fn handle(&self, position: usize) -> Handle {
        self.entries[position].handle
    }

    /// The first block that may hold `key` or a later one.
    pub fn position(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|entry| self.key_of(entry) < key)
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.keys.len() + self.entries.len() * size_of::<Entry>()
    }

    fn key_of(&self, entry: &Entry) -> &[u8] {
        &self.keys[entry.key_start as usize..entry.key_end as usize]
    }
}

/// The block after `last`, from the difference of their lengths as a zigzag varint.
fn take_next_handle(input: &mut &[u8], last: Handle, limit: u64) -> Option<Handle> {
    let zigzag = take_varint(input)?;
    let difference = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
    Handle { offset: last.end(), length: last.length.checked_add_signed(difference)? }.within(limit)
}
