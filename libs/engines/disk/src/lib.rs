//! Reads files that have unreadable sectors.
//!
//! A bad sector is damage like any other: the read goes on, with filler in its place. A failing disk
//! can take seconds over each attempt, and gets worse with each, so a [`Disk`] remembers the sectors
//! that have failed and never asks for them again.

mod lock;
mod read_limit;
mod scratch;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rustix::io::Errno;

pub use self::lock::{Lock, is_locked};
use self::read_limit::ReadLimit;
pub use self::scratch::{ScratchFolder, free_bytes};

const SECTOR_BYTES: u64 = 4096;

/// Stands in for bytes that cannot be read. Zeros could pass for padding, or for real data.
const FILLER: u8 = 0xa5;

/// Opens files for one check or repair. Its clones share what it has learnt of bad sectors.
#[derive(Clone, Default)]
pub struct Disk {
    files: Arc<Mutex<HashMap<PathBuf, Arc<BadSectors>>>>,
    limit: Option<Arc<ReadLimit>>,
}

impl Disk {
    /// A disk whose files are read at no more than this rate together, if there is one.
    pub fn limited_to(bytes_per_second: Option<NonZeroU64>) -> Self {
        let limit = bytes_per_second.map(|rate| Arc::new(ReadLimit::new(rate, Instant::now())));
        Self { limit, ..Self::default() }
    }

    /// Opens a file to read. `None` if it is absent, or the medium has lost it.
    pub fn open(&self, path: &Path) -> io::Result<Option<ReadOnlyFile>> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) if is_lost(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let size = file.metadata()?.len();
        let mut files = self.files.lock();
        let bad_sectors = files.entry(path.to_owned()).or_default().clone();
        let limit = self.limit.clone();
        Ok(Some(ReadOnlyFile { file, path: path.to_owned(), size, bad_sectors, limit }))
    }

    /// The first `limit` bytes of a file, with filler for bad sectors. `None` if it is absent.
    pub fn read_start(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open(path)? else { return Ok(None) };
        let mut bytes = vec![0; file.size().min(limit) as usize];
        file.read(0, &mut bytes)?;
        Ok(Some(bytes))
    }

    /// The offset of the first sector among `bytes` of a file that a read has found bad.
    pub fn first_bad_sector(&self, path: &Path, bytes: Range<u64>) -> Option<u64> {
        let files = self.files.lock();
        let sectors = files.get(path)?.0.read();
        first_among(&sectors, bytes)
    }
}

/// The offsets of one file's bad sectors.
#[derive(Default)]
struct BadSectors(RwLock<BTreeSet<u64>>);

fn first_among(sectors: &BTreeSet<u64>, bytes: Range<u64>) -> Option<u64> {
    if bytes.is_empty() {
        return None;
    }
    sectors.range(bytes.start - bytes.start % SECTOR_BYTES..bytes.end).next().copied()
}

/// A file that is open for reading only.
pub struct ReadOnlyFile {
    file: File,
    path: PathBuf,
    size: u64,
    bad_sectors: Arc<BadSectors>,
    limit: Option<Arc<ReadLimit>>,
}

impl ReadOnlyFile {
    /// The path by which it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size when it was opened.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `buffer`, and tells whether all of it could be read. Bad sectors and whatever lies
    /// beyond the end become filler, which fails any checksum or hash.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<bool> {
        if let Some(limit) = &self.limit {
            std::thread::sleep(limit.charge(buffer.len(), Instant::now()));
        }
        let read_at = |offset: u64, buffer: &mut [u8]| self.file.read_exact_at(buffer, offset);
        self.bad_sectors.read_around(self.size, offset, buffer, read_at)
    }

    /// Has the kernel fetch a span in the background. Its own read-ahead gives up when several
    /// cursors share a file.
    pub fn prefetch(&self, offset: u64, length: u64) {
        let sectors = self.bad_sectors.0.read();
        if first_among(&sectors, offset..offset + length).is_some() {
            return;
        }
        #[cfg(target_os = "linux")]
        if let Some(length) = NonZeroU64::new(length) {
            // Only a hint: the read that follows reports any error.
            rustix::fs::fadvise(&self.file, offset, Some(length), rustix::fs::Advice::WillNeed)
                .ok();
        }
    }
}

impl BadSectors {
    fn read_around(
        &self,
        file_size: u64,
        offset: u64,
        buffer: &mut [u8],
        read_at: impl Fn(u64, &mut [u8]) -> io::Result<()>,
    ) -> io::Result<bool> {
        let try_read = |offset: u64, buffer: &mut [u8]| match read_at(offset, buffer) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof || is_lost(&error) => Ok(false),
            Err(error) => Err(error),
        };
        let bytes = offset..offset + buffer.len() as u64;
        let known = self.0.read();
        if first_among(&known, bytes).is_none() && try_read(offset, buffer)? {
            return Ok(true);
        }
        drop(known);

        // Other readers of the file wait here, so that they do not try the same sectors.
        let mut known = self.0.write();
        let mut is_whole = true;
        let mut done = 0;
        while done < buffer.len() {
            let start = offset + done as u64;
            if start >= file_size {
                buffer[done..].fill(FILLER);
                return Ok(false);
            }
            let sector = start - start % SECTOR_BYTES;
            let length = (sector + SECTOR_BYTES).min(file_size) - start;
            let end = buffer.len().min(done + length as usize);
            if known.contains(&sector) || !try_read(start, &mut buffer[done..end])? {
                known.insert(sector);
                buffer[done..end].fill(FILLER);
                is_whole = false;
            }
            done = end;
        }
        Ok(is_whole)
    }
}

/// Whether the data is gone, as opposed to withheld. File systems report their own failed
/// checksums as `EBADMSG` or `EUCLEAN`.
pub fn is_lost(error: &io::Error) -> bool {
    match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::IO | Errno::BADMSG) => true,
        #[cfg(target_os = "linux")]
        Some(Errno::UCLEAN) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_bad_sector_becomes_filler_and_is_not_asked_for_again() {
        let bad = 2 * SECTOR_BYTES..3 * SECTOR_BYTES;
        let failures = Cell::new(0);
        let read_at = |offset: u64, buffer: &mut [u8]| {
            if offset < bad.end && bad.start < offset + buffer.len() as u64 {
                failures.set(failures.get() + 1);
                return Err(Errno::IO.into());
            }
            buffer.fill(1);
            Ok(())
        };
        let sectors = BadSectors::default();
        let mut buffer = vec![0; 4 * SECTOR_BYTES as usize];
        for _ in 0..5 {
            assert!(!sectors.read_around(1 << 20, 100, &mut buffer, read_at).unwrap());
            for (offset, byte) in (100..).zip(&buffer) {
                assert_eq!(*byte, if bad.contains(&offset) { FILLER } else { 1 });
            }
        }
        // One large read meets it, and one small one finds which sector it is.
        assert_eq!(failures.get(), 2);
        assert!(sectors.read_around(1 << 20, bad.end, &mut buffer, read_at).unwrap());
    }

    #[test]
    fn a_refusal_is_an_error_and_not_damage() {
        let refuse = |_: u64, _: &mut [u8]| Err(Errno::ACCESS.into());
        assert!(BadSectors::default().read_around(10, 0, &mut [0; 10], refuse).is_err());
    }
}
