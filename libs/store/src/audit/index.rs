//! Checks a hashed column's index against its tables.

use std::fs::File;
use std::path::Path;

use super::fault::{Fault, ensure};
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::node::Tables;
use crate::parity_files::sparse::for_each_block;
use crate::parity_files::table::split_address;

const HEADER_BYTES: u64 = 16 << 10;
const PAGE_BYTES: u64 = 512;
/// An entry ends in an address, which has this many bits more than the number of a page.
const EXTRA_ADDRESS_BITS: u8 = 14;

pub fn file_len(bits: u8) -> Option<u64> {
    (16..48).contains(&bits).then(|| HEADER_BYTES + (PAGE_BYTES << bits))
}

pub fn check(
    folder: &Path,
    listing: &Listing,
    column: u8,
    tables: &Tables,
    values: u64,
) -> Result<(), Fault> {
    let mut filled = [0u64; 256];
    for (tier, table) in tables.0.iter().filter(|(_, table)| table.file_len() > 0) {
        filled[usize::from(*tier)] = table.header()?.filled;
    }
    let mut entries: u64 = 0;
    for bits in listing.index_bits(column) {
        let name = Name::Index { column, bits };
        ensure!(file_len(bits).is_some(), "{name} is not an index of ours");
        let address_mask = (1u64 << (bits + EXTRA_ADDRESS_BITS)) - 1;
        let mut stray_tier: Option<u8> = None;
        for_each_block(&File::open(folder.join(name.to_string()))?, |offset, page| {
            let (page, _) = page.as_chunks();
            let used =
                page.iter().map(|entry| u64::from_le_bytes(*entry)).filter(|entry| *entry != 0);
            for entry in used.filter(|_| offset >= HEADER_BYTES) {
                let (tier, index) = split_address(entry & address_mask);
                entries += 1;
                if index == 0 || index >= filled[usize::from(tier)] {
                    stray_tier = Some(tier);
                }
            }
        })?;
        if let Some(tier) = stray_tier {
            let table = Name::Table { column, tier };
            return Err(Fault::Damage(format!("{name} names a value that {table} does not have")));
        }
    }
    // There are more while both an old and a new index name a value.
    ensure!(entries >= values, "the index of column {column} has lost entries");
    Ok(())
}
