//! The layout of an outline's file: pages of records, their index, and the index's length and digest.

use std::fs::File;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64;

use crate::id::{ID_BYTES, Id};

/// The folders of the nodes that have children, and of those that have none.
pub const PARENTS: &str = "parents";
pub const LEAVES: &str = "leaves";

/// Small, so that a level with few nodes reads little.
pub const PAGE_BYTES: usize = 4096;
const ENTRY_BYTES: usize = ID_BYTES + 8;
const FOOTER_BYTES: u64 = 16;
/// Far more than any that is written. A longer index is damaged.
const MAX_INDEX_BYTES: u64 = 4 << 20;

pub struct Page {
    pub first: Id,
    pub offset: u64,
    pub length: usize,
    digest: u32,
}

impl Page {
    pub fn is_sound(&self, bytes: &[u8]) -> bool {
        xxh3_64(bytes) as u32 == self.digest
    }
}

/// About how long the index of a file of this size is.
pub const fn index_bytes(file_bytes: usize) -> usize {
    file_bytes / PAGE_BYTES * ENTRY_BYTES
}

/// Adds a page, which is not empty, to an index.
pub fn append_entry(page: &[u8], index: &mut Vec<u8>) {
    index.extend_from_slice(&page[..ID_BYTES]);
    index.extend((page.len() as u32).to_le_bytes());
    index.extend((xxh3_64(page) as u32).to_le_bytes());
}

pub fn append_footer(index: &mut Vec<u8>) {
    let footer = [index.len() as u64, xxh3_64(index)];
    index.extend(footer.map(u64::to_le_bytes).as_flattened());
}

/// None if the index cannot be read, or is damaged.
pub fn read_index(file: &File) -> Option<Vec<Page>> {
    let index_end = file.metadata().ok()?.len().checked_sub(FOOTER_BYTES)?;
    let mut footer = [[0; 8]; 2];
    file.read_exact_at(footer.as_flattened_mut(), index_end).ok()?;
    let [length, digest] = footer.map(u64::from_le_bytes);
    if length > MAX_INDEX_BYTES.min(index_end) {
        return None;
    }
    let mut index = vec![0; length as usize];
    file.read_exact_at(&mut index, index_end - length).ok()?;
    if xxh3_64(&index) != digest {
        return None;
    }
    let mut end: u64 = 0;
    let page = |entry: &[u8; ENTRY_BYTES]| {
        let (first, numbers) = entry.split_first_chunk()?;
        let [length, digest] = numbers.as_chunks().0 else { return None };
        let (offset, length) = (end, u32::from_le_bytes(*length) as usize);
        end += length as u64;
        let digest = u32::from_le_bytes(*digest);
        Some(Page { first: Id::from_bytes(first), offset, length, digest })
    };
    index.as_chunks().0.iter().map(page).collect()
}
