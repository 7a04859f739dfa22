//! A buffer over a table that grows, and reads ahead, while it is read in order.

use super::meta::TableMeta;
use super::store::Store;
use crate::error::{At, Result};

/// Small, because many cursors want only a few keys.
const FIRST_READ: usize = 8 << 10;
/// Large enough to hide the system call, and small enough to stay in the processor's cache.
pub(crate) const LARGEST_READ: usize = 128 << 10;
/// How far the disk may run ahead of a long scan. This is the kernel's memory, not ours.
const LARGEST_PREFETCH: u64 = 4 << 20;

pub(crate) struct Window {
    table: Option<u64>,
    offset: u64,
    bytes: Vec<u8>,
    largest_read: usize,
    /// Bytes read since the last jump.
    streak: u64,
    prefetched_to: u64,
}

impl Window {
    pub fn new(largest_read: usize) -> Self {
        let largest_read = largest_read.clamp(FIRST_READ, LARGEST_READ);
        Self {
            table: None,
            offset: 0,
            bytes: Vec::new(),
            largest_read,
            streak: 0,
            prefetched_to: 0,
        }
    }

    /// Bytes that cannot be read are filler, which fails any checksum.
    pub fn read(
        &mut self,
        store: &Store,
        meta: &TableMeta,
        offset: u64,
        length: usize,
    ) -> Result<&mut [u8]> {
        let end = self.offset + self.bytes.len() as u64;
        let is_same_table = self.table == Some(meta.number);
        if !is_same_table || offset < self.offset || offset + length as u64 > end {
            let nearby = self.offset..=end + self.largest_read as u64;
            let is_in_order = if is_same_table { nearby.contains(&offset) } else { offset == 0 };
            if !is_in_order {
                self.streak = 0;
            }
            if !is_in_order || !is_same_table {
                self.prefetched_to = 0;
            }
            self.fill(store, meta, offset, length)?;
        }
        let start = (offset - self.offset) as usize;
        Ok(&mut self.bytes[start..start + length])
    }

    fn fill(&mut self, store: &Store, meta: &TableMeta, offset: u64, length: usize) -> Result<()> {
        let wanted = self.streak.clamp(FIRST_READ as u64, self.largest_read as u64);
        let length = length.max(wanted.min(meta.size.saturating_sub(offset)) as usize);
        self.table = None;
        self.bytes.resize(length, 0);
        self.bytes.shrink_to(self.largest_read);
        match store.file(meta)? {
            Some(file) => {
                file.read(offset, &mut self.bytes).at(file.path())?;
                let end = offset + length as u64;
                let lead = self.streak.min(LARGEST_PREFETCH);
                if lead >= LARGEST_READ as u64 && self.prefetched_to < end + lead / 2 {
                    let start = self.prefetched_to.max(end);
                    self.prefetched_to = end + lead;
                    file.prefetch(start, self.prefetched_to - start);
                }
            }
            None => self.bytes.fill(0),
        }
        (self.table, self.offset) = (Some(meta.number), offset);
        self.streak += length as u64;
        Ok(())
    }
}
