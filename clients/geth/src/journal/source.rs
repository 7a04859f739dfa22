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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_value_leaves_memory_where_it_can_and_reads_the_same() {
        let value = [1, 2, 3].repeat(HELD_BYTES / 3 + 1);
        let folder = tempfile::tempdir().unwrap();
        let held = Source::of_value(value.clone(), &ScratchFolder::default());
        assert!(matches!(held, Source::Memory(_)));
        let scratch = ScratchFolder::at(folder.path());
        let has_room = scratch.file(value.len() as u64).is_ok();
        let moved = Source::of_value(value.clone(), &scratch);
        assert_eq!(matches!(moved, Source::Scratch(..)), has_room);
        for source in [held, moved] {
            let mut end = [0; 4];
            assert_eq!(source.read(source.size() - 4, &mut end).unwrap(), 4);
            assert_eq!(end, [3, 1, 2, 3]);
        }
    }
}
