//! Adds entries to an index file, many pages at a time.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::parity_files::index::{self, Layout, PAGE_BYTES};
use crate::parity_files::listing::Name;

/// A block of the file system. One that gets no entry is not written, so the file stays sparse.
const BLOCK_BYTES: u64 = 4096;
/// The most that is read and written at once.
const RUN_BYTES: u64 = 256 << 10;

pub struct IndexFile {
    file: File,
    layout: Layout,
}

pub struct Page<'a> {
    bytes: &'a mut [u8],
    layout: Layout,
}

impl IndexFile {
    pub fn open(folder: &Path, column: u8, bits: u8) -> io::Result<Self> {
        let path = folder.join(Name::Index { column, bits }.to_string());
        Ok(Self { file: File::options().read(true).write(true).open(path)?, layout: layout(bits)? })
    }

    /// Replaces any file at `path` with an empty index.
    pub fn create(path: &Path, bits: u8) -> io::Result<Self> {
        let layout = layout(bits)?;
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        file.set_len(layout.file_len())?;
        Ok(Self { file, layout })
    }

    /// Calls `change` with the number of each of `positions`, which ascend, and with its page.
    pub fn update(
        &self,
        positions: impl Iterator<Item = u64>,
        mut change: impl FnMut(usize, Page<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let offsets: Vec<u64> = positions.map(|at| self.layout.page_offset(at)).collect();
        let is_one_run = |a: &u64, b: &u64| {
            a / RUN_BYTES == b / RUN_BYTES && b / BLOCK_BYTES <= a / BLOCK_BYTES + 1
        };
        let mut bytes = Vec::new();
        let mut number = 0;
        for run in offsets.chunk_by(is_one_run) {
            let start = run[0];
            bytes.resize((run[run.len() - 1] + PAGE_BYTES - start) as usize, 0);
            self.file.read_exact_at(&mut bytes, start)?;
            for offset in run {
                let bytes = &mut bytes[(offset - start) as usize..][..PAGE_BYTES as usize];
                change(number, Page { bytes, layout: self.layout })?;
                number += 1;
            }
            self.file.write_all_at(&bytes, start)?;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Page<'_> {
    /// The addresses at which the key with this position may be.
    pub fn find(&self, position: u64) -> impl Iterator<Item = u64> {
        let entries = index::entries(self.bytes);
        let matching = entries.filter(move |entry| self.layout.matches(*entry, position));
        matching.map(|entry| self.layout.address(entry))
    }

    /// False if the page is full, or the index too small for such an address.
    pub fn insert(&mut self, position: u64, address: u64) -> bool {
        let unused = self.bytes.as_chunks_mut().0.iter_mut().find(|entry| **entry == [0; 8]);
        let (Some(unused), Some(entry)) = (unused, self.layout.entry(position, address)) else {
            return false;
        };
        *unused = entry.to_le_bytes();
        true
    }
}

pub fn layout(bits: u8) -> io::Result<Layout> {
    let error = || io::Error::new(io::ErrorKind::InvalidData, format!("no index has {bits} bits"));
    Layout::new(bits).ok_or_else(error)
}
