//! Reads that survive bad sectors.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::error::{At, Result};

const SECTOR: u64 = 4096;

/// Stands in for bytes that cannot be read. Zeros could pass for padding, or for real data.
const FILLER: u8 = 0xa5;

/// A file that is open for reading only.
pub(crate) struct ReadOnlyFile {
    file: File,
    path: PathBuf,
    size: u64,
}

impl ReadOnlyFile {
    /// `None` if the file is absent, or the medium has lost it.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) if is_lost(&error) => return Ok(None),
            Err(error) => return Err(error).at(path),
        };
        let size = file.metadata().at(path)?.len();
        Ok(Some(Self { file, path: path.to_owned(), size }))
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Fills `buffer`, and tells whether all of it could be read. Bad sectors and whatever lies
    /// beyond the end become filler, which fails the checksum of the block that it falls in.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        if self.try_read(offset, buffer)? {
            return Ok(true);
        }
        let mut is_whole = true;
        let mut done = 0;
        while done < buffer.len() {
            let start = offset + done as u64;
            let limit = if start < self.size { self.size - start } else { SECTOR };
            let length = (SECTOR - start % SECTOR).min(limit) as usize;
            let end = buffer.len().min(done + length);
            if start >= self.size || !self.try_read(start, &mut buffer[done..end])? {
                buffer[done..end].fill(FILLER);
                is_whole = false;
            }
            done = end;
        }
        Ok(is_whole)
    }

    /// Has the kernel fetch a span in the background. Its own read-ahead gives up when several
    /// cursors share a file.
    pub fn prefetch(&self, offset: u64, length: u64) {
        #[cfg(target_os = "linux")]
        if let Some(length) = std::num::NonZeroU64::new(length) {
            // Only a hint: the read that follows reports any error.
            let _ =
                rustix::fs::fadvise(&self.file, offset, Some(length), rustix::fs::Advice::WillNeed);
        }
        #[cfg(not(target_os = "linux"))]
        let _ = (offset, length);
    }

    fn try_read(&self, offset: u64, buffer: &mut [u8]) -> Result<bool> {
        match self.file.read_exact_at(buffer, offset) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof || is_lost(&error) => Ok(false),
            Err(error) => Err(error).at(&self.path),
        }
    }
}

/// The first `limit` bytes of a file, or `None` if it is absent.
pub(crate) fn read_start(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = ReadOnlyFile::open(path)? else { return Ok(None) };
    let mut bytes = vec![0; file.size().min(limit) as usize];
    file.read(0, &mut bytes)?;
    Ok(Some(bytes))
}

/// Whether the data is gone, as opposed to withheld. File systems report their own failed
/// checksums as `EBADMSG` or `EUCLEAN`.
pub(crate) fn is_lost(error: &io::Error) -> bool {
    match Errno::from_io_error(error) {
        Some(Errno::NOENT | Errno::IO | Errno::BADMSG) => true,
        #[cfg(target_os = "linux")]
        Some(Errno::UCLEAN) => true,
        _ => false,
    }
}
