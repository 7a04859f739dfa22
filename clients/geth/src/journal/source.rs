//! Where a journal's bytes are.

use std::fs::File;
use std::os::unix::fs::FileExt;

use reknit_disk::{Disk, ReadOnlyFile, ScratchFolder};
use reknit_driver::Error;

/// A write buffer has at most 256 MiB, and 128 blocks of mainnet about as much. Whatever lies
/// beyond this is damage.
const MAX_BYTES: u64 = u32::MAX as u64;
/// A journal from the key-value store stays in memory up to this size.
const HELD_BYTES: usize = 16 << 20;

pub enum Source {
    File(Disk, ReadOnlyFile),
    /// A copy of a value of the key-value store, with its size.
    Scratch(File, u64),
    Memory(Vec<u8>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Memory(Vec::new())
    }
}

impl Source {
    /// Moves a large value out of memory, if `scratch` has room for it.
    pub fn of_value(value: Vec<u8>, scratch: &ScratchFolder) -> Self {
        let size = value.len() as u64;
        if value.len() > HELD_BYTES
            && let Ok(file) = scratch.file(size)
            && file.write_all_at(&value, 0).is_ok()
        {
            return Self::Scratch(file, size);
        }
        Self::Memory(value)
    }

    pub fn size(&self) -> u32 {
        let size = match self {
            Self::File(_, file) => file.size(),
            Self::Scratch(_, size) => *size,
            Self::Memory(bytes) => bytes.len() as u64,
        };
        size.min(MAX_BYTES) as u32
    }

    /// Fills `buffer`, which must end within the size. Gives the number of bytes before the first
    /// bad sector.
    pub fn read(&self, offset: u32, buffer: &mut [u8]) -> Result<usize, Error> {
        let start = u64::from(offset);
        match self {
            Self::File(disk, file) => {
                if !file.read(start, buffer).map_err(Error::io(file.path()))? {
                    let bytes = start..start + buffer.len() as u64;
                    let bad_sector = disk.first_bad_sector(file.path(), bytes).unwrap_or(start);
                    return Ok(bad_sector.saturating_sub(start) as usize);
                }
            }
            Self::Scratch(file, _) => file.read_exact_at(buffer, start)?,
            Self::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
            }
        }
        Ok(buffer.len())
    }
}
