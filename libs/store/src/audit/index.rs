//! Checks a hashed column's index against its tables.

use std::fs::File;
use std::path::Path;

use super::fault::{Fault, ensure};
use crate::parity_files::index::{self, HEADER_BYTES, Layout};
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::node::Tables;
use crate::parity_files::sparse::for_each_block;
use crate::parity_files::table::split_address;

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
        let Some(layout) = Layout::new(bits) else {
            return Err(Fault::Damage(format!("{name} is not an index of ours")));
        };
        let mut stray_tier: Option<u8> = None;
        for_each_block(&File::open(folder.join(name.to_string()))?, |offset, page| {
            let used = index::entries(page).filter(|entry| *entry != 0);
            for entry in used.filter(|_| offset >= HEADER_BYTES) {
                let (tier, index) = split_address(layout.address(entry));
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
