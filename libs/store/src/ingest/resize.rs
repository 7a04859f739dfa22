//! Replaces the indexes of a hashed column with one of a given size, in one sequential pass.
//!
//! parity-db would move the entries through its WAL, and begin again after every reopening.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::index::{IndexFile, layout};
use crate::file::sync_directory;
use crate::parity_files::index::{self, HEADER_BYTES, MIN_BITS};
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::sparse::try_for_each_block;
use crate::reserve;

/// The new index has this name until it is whole.
pub const DRAFT: &str = "index.new";
/// A page has room for 64 keys, and the index must grow when any one page is full.
const KEYS_PER_PAGE: u64 = 30;
/// Two billion keys, in a sparse file of 32 GiB.
const MAX_BITS: u8 = 26;
/// Entries that are sorted and written together.
const BATCH_LEN: usize = 1 << 16;

/// The size of index for so many keys.
pub fn bits_for(keys: u64) -> u8 {
    (keys / KEYS_PER_PAGE).clamp(1 << MIN_BITS, 1 << MAX_BITS).next_power_of_two().ilog2() as u8
}

/// Leaves `column` of a closed database with one index, and returns its size. That is at least
/// `bits`, unless the disk lacks room for the copy.
///
/// A crash leaves the old indexes, perhaps with the new one beside them. parity-db takes that for a
/// move of its own, and finishes it.
pub fn resize_index(folder: &Path, column: u8, bits: u8) -> io::Result<u8> {
    let listing = Listing::read(folder)?;
    let old: Vec<u8> = listing.index_bits(column).collect();
    let mut bits = old.iter().copied().fold(bits, u8::max);
    let path = |bits| folder.join(Name::Index { column, bits }.to_string());
    let has_room = reserve::has_room(folder, copy_bytes(&listing, column, bits)?)?;
    if let [only] = old[..]
        && (only == bits || !has_room)
        && fs::metadata(path(only))?.len() == layout(only)?.file_len()
    {
        return Ok(only);
    }
    if !has_room {
        return Err(io::ErrorKind::StorageFull.into());
    }
    let draft = folder.join(DRAFT);
    let merge = |bits| {
        let new = IndexFile::create(&draft, bits)?;
        for &old_bits in &old {
            copy_entries(&File::open(path(old_bits))?, old_bits, &new)?;
        }
        new.sync()
    };
    let mut merged = merge(bits);
    // Two indexes may together have too many entries for one page of the larger.
    if merged.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidData) {
        bits += 1;
        merged = merge(bits);
    }
    merged.inspect_err(|_| _ = fs::remove_file(&draft))?;
    fs::rename(&draft, path(bits))?;
    sync_directory(folder)?;
    for old_bits in old.into_iter().filter(|old_bits| *old_bits < bits) {
        fs::remove_file(path(old_bits))?;
    }
    Ok(bits)
}

/// The most disk that an index of `bits` takes for the entries of the present ones. Each further bit
/// spreads a block's entries over two.
fn copy_bytes(listing: &Listing, column: u8, bits: u8) -> io::Result<u64> {
    let spread = |old_bits: u8| {
        let allocated = listing.files[&Name::Index { column, bits: old_bits }].allocated;
        allocated.saturating_mul(2_u64.saturating_pow((bits - old_bits).into()))
    };
    let bytes = listing.index_bits(column).map(spread).fold(0, u64::saturating_add);
    Ok(bytes.min(layout(bits)?.file_len()))
}

fn copy_entries(old: &File, old_bits: u8, new: &IndexFile) -> io::Result<()> {
    let layout = layout(old_bits)?;
    let mut batch = Vec::new();
    try_for_each_block(old, HEADER_BYTES..layout.file_len(), |offset, page| {
        let used = index::entries(page).filter(|entry| *entry != 0);
        batch.extend(used.map(|entry| (layout.position(offset, entry), layout.address(entry))));
        if batch.len() < BATCH_LEN { Ok(()) } else { insert_all(new, &mut batch) }
    })?;
    insert_all(new, &mut batch)
}

/// Empties `batch`, which has positions and their addresses.
fn insert_all(index: &IndexFile, batch: &mut Vec<(u64, u64)>) -> io::Result<()> {
    batch.sort_unstable();
    index.update(batch.iter().map(|(position, _)| *position), |number, mut page| {
        let (position, address) = batch[number];
        let is_copied = page.find(position).any(|known| known == address);
        if is_copied || page.insert(position, address) {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, "a page of the index has too many entries"))
    })?;
    batch.clear();
    Ok(())
}
