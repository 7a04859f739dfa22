//! Appends values to the tables of a hashed column.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::parity_files::key::SaltedKey;
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::table::{
    GROWTH_BYTES, Header, KEY_BYTES, Table, join_address, slot_bytes, split_address, tier_for,
};

pub const TIERS: usize = 256;
/// A table's new slots stay in memory until they are worth a system call.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Appender {
    folder: PathBuf,
    column: u8,
    /// One for each tier.
    tails: Vec<Tail>,
}

/// The end of one table.
struct Tail {
    /// The first slot that was unused when the ingest began.
    first_new: u64,
    /// The first slot that is unused now.
    filled: u64,
    /// The slots just below `filled` that are not written yet.
    buffer: Vec<u8>,
    /// Opened when it is first needed.
    file: Option<File>,
}

impl Appender {
    pub fn open(folder: &Path, listing: &Listing, column: u8) -> io::Result<Self> {
        let mut ends = [1; TIERS];
        for tier in listing.tiers(column) {
            let table = Table::open(folder, column, tier)?;
            if table.file_len() == 0 {
                continue;
            }
            let filled = table.header()?.filled;
            let is_used =
                table.read(filled)?.is_some_and(|slot| slot.iter().any(|byte| *byte != 0));
            if filled > table.capacity() || is_used {
                let cause = format!("{} is cut, or its header is wrong", table.name);
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            ends[usize::from(tier)] = filled;
        }
        let tail = |filled| Tail { first_new: filled, filled, buffer: Vec::new(), file: None };
        Ok(Self { folder: folder.into(), column, tails: ends.map(tail).into() })
    }

    /// For each tier, the first slot that was unused when the ingest began.
    pub fn ends(&self) -> [u64; TIERS] {
        std::array::from_fn(|tier| self.tails[tier].first_new)
    }

    /// Where [`Self::append`] would put a value of `len` bytes. None if no slot is that large.
    pub fn next_address(&self, len: usize) -> Option<u64> {
        let tier = tier_for(KEY_BYTES + len)?;
        Some(join_address(tier, self.tails[usize::from(tier)].filled))
    }

    /// Puts a value at `address`, which [`Self::next_address`] has just given for it.
    pub fn append(&mut self, address: u64, key: &SaltedKey, value: &[u8]) -> io::Result<()> {
        let (tier, _) = split_address(address);
        let tail = &mut self.tails[usize::from(tier)];
        let slot_end = tail.buffer.len() + slot_bytes(tier);
        encode(key, value, &mut tail.buffer);
        tail.buffer.resize(slot_end, 0);
        tail.filled += 1;
        if slot_end + slot_bytes(tier) > BUFFER_BYTES { self.write(tier) } else { Ok(()) }
    }

    /// Whether the slot at `address` had just this key and value before the ingest began.
    pub fn holds(&mut self, address: u64, key: &SaltedKey, value: &[u8]) -> io::Result<bool> {
        let (tier, index) = split_address(address);
        let is_old = index < self.tails[usize::from(tier)].first_new;
        if !is_old || tier_for(KEY_BYTES + value.len()) != Some(tier) {
            return Ok(false);
        }
        let mut expected = Vec::new();
        encode(key, value, &mut expected);
        let mut stored = vec![0; expected.len()];
        self.file(tier)?.read_exact_at(&mut stored, index * slot_bytes(tier) as u64)?;
        Ok(stored == expected)
    }

    /// Writes the remaining slots and the headers, and waits for the disk.
    pub fn sync(mut self) -> io::Result<()> {
        let has_grown = |tier: &u8| {
            let tail = &self.tails[usize::from(*tier)];
            tail.filled > tail.first_new
        };
        let grown: Vec<u8> = (0..=u8::MAX).filter(has_grown).collect();
        for &tier in &grown {
            self.write(tier)?;
            let filled = self.tails[usize::from(tier)].filled;
            self.file(tier)?.write_all_at(&filled.to_le_bytes(), Header::FILLED_OFFSET)?;
        }
        grown.into_iter().try_for_each(|tier| self.file(tier)?.sync_data())
    }

    fn write(&mut self, tier: u8) -> io::Result<()> {
        let tail = &mut self.tails[usize::from(tier)];
        let end = tail.filled * slot_bytes(tier) as u64;
        let mut buffer = std::mem::take(&mut tail.buffer);
        let file = self.file(tier)?;
        // The length comes first, so that it is always one that parity-db could have left.
        if file.metadata()?.len() < end {
            file.set_len(end.next_multiple_of(GROWTH_BYTES))?;
        }
        file.write_all_at(&buffer, end - buffer.len() as u64)?;
        buffer.clear();
        self.tails[usize::from(tier)].buffer = buffer;
        Ok(())
    }

    fn file(&mut self, tier: u8) -> io::Result<&File> {
        match &mut self.tails[usize::from(tier)].file {
            Some(file) => Ok(file),
            unopened => {
                let path = self.folder.join(Name::Table { column: self.column, tier }.to_string());
                let mut options = File::options();
                options.read(true).write(true).create(true).truncate(false);
                Ok(unopened.insert(options.open(path)?))
            }
        }
    }
}

/// Appends the used part of a slot: the length of the rest, the key and the value.
fn encode(key: &SaltedKey, value: &[u8], slots: &mut Vec<u8>) {
    slots.extend_from_slice(&((KEY_BYTES + value.len()) as u16).to_le_bytes());
    slots.extend_from_slice(&key.in_slot);
    slots.extend_from_slice(value);
}
