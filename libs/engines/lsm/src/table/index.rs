//! A decoded index block.

use super::block::{self, Handle};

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
    pub fn decode(contents: &[u8], file_size: u64) -> Option<Self> {
        let mut index = Self::default();
        let mut blocks_end = 0;
        block::for_each_row(contents, |row, mut value| {
            let handle = Handle::take(&mut value, file_size)?;
            // Writers share no prefixes here. A block that did could decode to a huge size.
            let fits =
                index.keys.len() + row.user_key().len() <= contents.len().min(u32::MAX as usize);
            let follows = handle.offset >= blocks_end;
            blocks_end = handle.end();
            if fits && follows {
                index.push(row.user_key(), handle);
                Some(())
            } else {
                None
            }
        })?;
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
