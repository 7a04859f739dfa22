//! The record of an unfinished ingest, and how to take that ingest back.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::appender::TIERS;
use super::index::layout;
use super::resize::DRAFT;
use crate::error::Error;
use crate::file::{self, sync_directory};
use crate::numbers;
use crate::parity_files::index::{self, PAGE_BYTES};
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::sparse::try_for_each_block;
use crate::parity_files::table::{Header, slot_bytes, split_address};

pub const FILE: &str = "ingest";
/// More than a whole record.
const MAX_FILE_BYTES: u64 = 4096;
const ZEROS: &[u8] = &[0; 64 << 10];

pub struct Undo {
    /// Which opening of the database the ingest belongs to.
    pub opening: u64,
    pub column: u8,
    /// The ingest adds no key outside these.
    pub positions: RangeInclusive<u64>,
    /// For each tier, the first slot that was unused.
    pub ends: [u64; TIERS],
}

/// Takes back any ingest or resizing that was left unfinished in `folder`.
/// If this is interrupted too, the next call does it again.
///
/// A record of another `opening` is damage. It came from a copy, or an older release has ignored
/// it, so values may have been committed past its ends.
pub fn roll_back(folder: &Path, opening: u64) -> io::Result<()> {
    if folder.join(DRAFT).exists() {
        fs::remove_file(folder.join(DRAFT))?;
    }
    let Some(undo) = Undo::load(folder)? else { return Ok(()) };
    let listing = Listing::read(folder)?;
    if undo.opening != opening || listing.has_logs {
        let cause = format!("{FILE} is older than the other files");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    let open =
        |name: Name| File::options().read(true).write(true).open(folder.join(name.to_string()));
    let column = undo.column;
    for bits in listing.index_bits(column) {
        undo.clear_entries(&open(Name::Index { column, bits })?, bits)?;
    }
    for tier in listing.tiers(column) {
        undo.clear_slots(&open(Name::Table { column, tier })?, tier)?;
    }
    Undo::remove(folder)
}

impl Undo {
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let head =
            [self.opening, self.column.into(), *self.positions.start(), *self.positions.end()];
        file::replace(&folder.join(FILE), &numbers::encode(head.into_iter().chain(self.ends)))
    }

    /// Durably, since a record that came back would clear what was committed since.
    pub fn remove(folder: &Path) -> io::Result<()> {
        // The names of new tables must be on disk first.
        sync_directory(folder)?;
        fs::remove_file(folder.join(FILE))?;
        sync_directory(folder)
    }

    fn load(folder: &Path) -> io::Result<Option<Self>> {
        let file = match File::open(folder.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let corrupt = || io::Error::new(io::ErrorKind::InvalidData, format!("{FILE} is corrupt"));
        Self::decode(&bytes).map(Some).ok_or_else(corrupt)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut numbers = numbers::decode(bytes)?;
        Some(Self {
            opening: numbers.next()?,
            column: numbers.next()?.try_into().ok()?,
            positions: numbers.next()?..=numbers.next()?,
            ends: numbers.collect::<Vec<u64>>().try_into().ok()?,
        })
    }

    fn clear_entries(&self, file: &File, bits: u8) -> io::Result<()> {
        let layout = layout(bits)?;
        let is_new = |entry: u64| {
            let (tier, index) = split_address(layout.address(entry));
            index >= self.ends[usize::from(tier)]
        };
        let start = layout.page_offset(*self.positions.start());
        let end = layout.page_offset(*self.positions.end()) + PAGE_BYTES;
        try_for_each_block(file, start..end, |offset, page| {
            if !index::entries(page).any(is_new) {
                return Ok(());
            }
            let kept = index::entries(page).map(|entry| if is_new(entry) { 0 } else { entry });
            file.write_all_at(&kept.flat_map(u64::to_le_bytes).collect::<Vec<u8>>(), offset)
        })?;
        file.sync_data()
    }

    /// Keeps the file's length, by which the audit notices a cut.
    fn clear_slots(&self, file: &File, tier: u8) -> io::Result<()> {
        let len = file.metadata()?.len();
        if len < PAGE_BYTES {
            return Ok(());
        }
        let end = self.ends[usize::from(tier)];
        let start = end.saturating_mul(slot_bytes(tier) as u64).min(len);
        // The hole at the file's end is not written, since the disk may be full.
        let mut used_end = start;
        try_for_each_block(file, start - start % PAGE_BYTES..len, |offset, block| {
            used_end = used_end.max(offset + block.len() as u64);
            Ok(())
        })?;
        for offset in (start..used_end).step_by(ZEROS.len()) {
            file.write_all_at(&ZEROS[..ZEROS.len().min((used_end - offset) as usize)], offset)?;
        }
        let mut filled = [0; 8];
        file.read_exact_at(&mut filled, Header::FILLED_OFFSET)?;
        if u64::from_le_bytes(filled) > end {
            file.write_all_at(&end.to_le_bytes(), Header::FILLED_OFFSET)?;
        }
        file.sync_data()
    }
}
