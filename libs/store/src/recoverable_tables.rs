//! Reads the tables of a corrupt database, without relying on its metadata, headers or indexes.

use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::parity_files::listing::Listing;
use crate::parity_files::node::{Node, Tables};
use crate::parity_files::table::{KEY_BYTES, Table};

/// The table files of a corrupt database. The caller must verify every value that they give.
pub struct RecoverableTables {
    directory: PathBuf,
    listing: Listing,
}

impl RecoverableTables {
    pub(crate) fn of(directory: &Path) -> Result<Self, Error> {
        Ok(Self {
            directory: directory.into(),
            listing: Listing::read(directory).map_err(Error::io(directory))?,
        })
    }

    /// An estimate of how many values a column has room for.
    pub fn capacity(&self, column: u8) -> Result<u64, Error> {
        let filled =
            |table: &Table| table.header().map_or(0, |header| header.filled).min(table.capacity());
        Ok(self.tables(column)?.0.values().map(filled).sum())
    }

    /// Visits each value of a hashed column, with the last 16 bytes of its key.
    pub fn for_each_value(
        &self,
        column: u8,
        mut visit: impl FnMut(&[u8; 16], &[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for_each_stored(&self.tables(column)?, |stored| {
            let Some((key, value)) = stored.split_at_checked(KEY_BYTES) else { return Ok(()) };
            key.last_chunk().map_or(Ok(()), |key_end| visit(key_end, value))
        })
    }

    /// Visits each key and value of an ordered column, in no order. The B-tree's nodes are found
    /// by a scan, not from its root, so a lost node loses only its own records.
    pub fn for_each_record(
        &self,
        column: u8,
        mut visit: impl FnMut(&[u8], Vec<u8>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let tables = self.tables(column)?;
        for_each_stored(&tables, |stored| {
            for (key, address) in Node::parse(stored).into_iter().flat_map(|node| node.keys) {
                if let Ok(Some(value)) = tables.value(address) {
                    visit(key, value)?;
                }
            }
            Ok(())
        })
    }

    fn tables(&self, column: u8) -> Result<Tables, Error> {
        Tables::open(&self.directory, &self.listing, column + 1).map_err(Error::io(&self.directory))
    }
}

/// Visits each value in `tables`. Skips the slots that are corrupt or that the disk cannot read.
fn for_each_stored(
    tables: &Tables,
    mut visit: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    for table in tables.0.values() {
        for run in table.runs(u64::MAX).filter_map(|(_, run)| run.ok()) {
            for slot in table.slots(&run) {
                if let Ok(Some(stored)) = table.value(slot) {
                    visit(&stored)?;
                }
            }
        }
    }
    Ok(())
}
