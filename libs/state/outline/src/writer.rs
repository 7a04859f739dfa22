//! Writes the outline of one range of a store, in files that are named after their first ids.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use alloy_primitives::hex;
use reknit_trie::{B256, Kind};
use tempfile::NamedTempFile;

use crate::condenser::Condenser;
use crate::id::{ID_BYTES, Id};
use crate::pages::{self, LEAVES, PAGE_BYTES, PARENTS};
use crate::record::Record;

const WRITE_BUFFER: usize = 256 << 10;
/// A file ends at this size, which bounds its index.
const MAX_FILE_BYTES: usize = 64 << 20;
/// Outlines leave the disk this share of the store's size, for the descent's frontier.
const RESERVE_SHARE: u64 = 8;
const MIN_RESERVE_BYTES: u64 = 256 << 20;

/// It never fails. What it cannot write, for lack of space as a rule, a descent reads from the
/// store.
pub struct OutlineWriter {
    condenser: Condenser,
    /// For the nodes without children, and for those with some. None once it has given up.
    files: Option<[OutlineFiles; 2]>,
}

impl OutlineWriter {
    /// `store_bytes` is the size of the whole store, of which this writer sees a part.
    pub fn new(folder: &Path, store_bytes: u64) -> Self {
        let files = [LEAVES, PARENTS].map(|name| OutlineFiles {
            folder: folder.join(name),
            reserve: MIN_RESERVE_BYTES.max(store_bytes / RESERVE_SHARE),
            file: None,
            page: Vec::new(),
            index: Vec::new(),
            last: None,
        });
        Self { condenser: Condenser::new(Kind::Node), files: Some(files) }
    }

    /// Takes what is stored under `hash`. Hashes come in order.
    #[inline]
    pub fn add(&mut self, hash: B256, value: &[u8]) {
        if self.files.is_some() && self.condenser.add(hash, value) {
            self.drain();
        }
    }

    /// Puts the last files in place. Nothing is synced, since every page has a digest.
    pub fn finish(mut self) {
        self.drain();
        for mut files in self.files.into_iter().flatten() {
            files.end_file().ok();
        }
    }

    fn drain(&mut self) {
        let Some(files) = &mut self.files else { return };
        let add = |(record, bytes): (Record<'_>, &[u8])| {
            files[usize::from(record.has_children())].add(record.id, bytes)
        };
        if self.condenser.drain().try_for_each(add).is_err() {
            self.files = None;
        }
    }
}

struct OutlineFiles {
    folder: PathBuf,
    reserve: u64,
    file: Option<BufWriter<NamedTempFile>>,
    page: Vec<u8>,
    index: Vec<u8>,
    last: Option<Id>,
}

impl OutlineFiles {
    #[inline]
    fn add(&mut self, id: Id, record: &[u8]) -> io::Result<()> {
        // A corrupt table may hold keys out of order.
        if self.last >= Some(id) {
            return Ok(());
        }
        self.last = Some(id);
        self.page.extend_from_slice(record);
        if self.page.len() >= PAGE_BYTES {
            self.end_page()?;
            if self.index.len() >= pages::index_bytes(MAX_FILE_BYTES) {
                self.end_file()?;
            }
        }
        Ok(())
    }

    fn end_page(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.create_file()?,
        };
        self.file.insert(file).write_all(&self.page)?;
        pages::append_entry(&self.page, &mut self.index);
        self.page.clear();
        Ok(())
    }

    fn create_file(&self) -> io::Result<BufWriter<NamedTempFile>> {
        fs::create_dir_all(&self.folder)?;
        let disk = rustix::fs::statvfs(&self.folder)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < self.reserve {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(BufWriter::with_capacity(WRITE_BUFFER, NamedTempFile::new_in(&self.folder)?))
    }

    fn end_file(&mut self) -> io::Result<()> {
        if !self.page.is_empty() {
            self.end_page()?;
        }
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut index = std::mem::take(&mut self.index);
        pages::append_footer(&mut index);
        file.write_all(&index)?;
        file.into_inner()?.persist(self.folder.join(hex::encode(&index[..ID_BYTES])))?;
        Ok(())
    }
}
