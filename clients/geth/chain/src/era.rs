//! Era1 files, in which old blocks are published.
//!
//! A file is a row of entries, each with a type and a length. A block is a header, a body and
//! receipts in framed snappy, and then its total difficulty. The last entry says where each starts.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use reknit_disk::{Disk, ReadOnlyFile};
use reknit_kv::StoreError;

use crate::mender::{Offer, Supplier};
use crate::part::{BlockId, Part};
use crate::receipts::stored_receipts;

/// A type of two bytes, a length of four, and two that are reserved.
const ENTRY_HEADER_BYTES: u64 = 8;
const MAX_BLOCKS: u64 = 8192;
/// Far above any block's receipts.
const MAX_VALUE_BYTES: u64 = 256 << 20;

/// A folder of era1 files.
pub struct EraFolder {
    disk: Disk,
    /// Each file and how many blocks it has, by its first block.
    files: BTreeMap<u64, (PathBuf, u64)>,
}

impl EraFolder {
    /// None unless `folder` has such a file, or is one.
    pub fn open(folder: &Path) -> io::Result<Option<Self>> {
        let mut paths = vec![folder.to_owned()];
        if folder.is_dir() {
            paths =
                fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
        }
        let mut era = Self { disk: Disk::default(), files: BTreeMap::new() };
        for path in
            paths.into_iter().filter(|path| path.extension().is_some_and(|own| own == "era1"))
        {
            let Some(file) = era.disk.open(&path)? else { continue };
            // The index is the first block's number, an offset for each block, and their count.
            let count = number_at(&file, file.size().saturating_sub(8))?.min(MAX_BLOCKS);
            let first = number_at(&file, file.size().saturating_sub(16 + 8 * count))?;
            era.files.insert(first, (path, count));
        }
        Ok(if era.files.is_empty() { None } else { Some(era) })
    }

    /// The entry that is `skipped` after a block's header. None if it is damaged or absent.
    fn read(&self, number: u64, skipped: usize) -> io::Result<Option<Vec<u8>>> {
        let Some((first, (path, count))) = self.files.range(..=number).next_back() else {
            return Ok(None);
        };
        let Some(file) = self.disk.open(path)? else {
            return Ok(None);
        };
        if number - first >= *count {
            return Ok(None);
        }
        let index = file.size().saturating_sub(ENTRY_HEADER_BYTES + 16 + 8 * count);
        let relative = number_at(&file, index + ENTRY_HEADER_BYTES + 8 + 8 * (number - first))?;
        let mut offset = index.wrapping_add(relative).min(file.size());
        let length_at =
            |offset: u64| Ok::<_, io::Error>(number_at(&file, offset)? >> 16 & 0xffff_ffff);
        for _ in 0..skipped {
            offset += ENTRY_HEADER_BYTES + length_at(offset)?;
        }
        let mut framed = vec![0; length_at(offset)?.min(MAX_VALUE_BYTES).min(file.size()) as usize];
        file.read(offset + ENTRY_HEADER_BYTES, &mut framed)?;
        let mut value = Vec::new();
        let decoded = snap::read::FrameDecoder::new(&framed[..])
            .take(MAX_VALUE_BYTES)
            .read_to_end(&mut value);
        Ok(decoded.ok().map(|_| value))
    }
}

fn number_at(file: &ReadOnlyFile, offset: u64) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read(offset, &mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

impl Supplier for &EraFolder {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        for (index, block) in wanted.iter().enumerate() {
            let value = match part {
                Part::Header => self.read(block.number, 0)?,
                Part::Body => self.read(block.number, 1)?,
                Part::Receipts => self.read(block.number, 2)?.and_then(|own| stored_receipts(&own)),
                _ => None,
            };
            if let Some(value) = value {
                offer(index, &value)?;
            }
        }
        Ok(())
    }

    /// They are downloads, of a chain that nothing but the hashes identifies.
    fn is_trusted(&self) -> bool {
        false
    }
}
