//! Adds many values to a hashed column by writing parity-db's files directly, while it is closed.
//!
//! A commit of parity-db's copies each value through a queue, a WAL and the WAL's image in memory.
//! An *ingest* appends the values to their tables and rewrites a stretch of the index, in a small
//! part of that time and memory. It only adds: no slot and no entry that is in use is changed.
//!
//! An ingest is atomic. Before the first write, an [`Undo`] record notes where each table ends. It
//! is removed once every file is synced. While it is there, [`roll_back`] clears all that lies past
//! those ends, and the entries that point there.

mod appender;
mod index;
mod resize;
#[cfg(test)]
mod tests;
mod undo;

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use self::appender::Appender;
use self::index::{IndexFile, Page};
pub use self::resize::{bits_for, resize_index};
use self::undo::Undo;
pub use self::undo::roll_back;
use crate::error::Error;
use crate::parity_files::key::SaltedKey;
use crate::parity_files::listing::Listing;

pub struct Ingest {
    folder: PathBuf,
    positions: RangeInclusive<u64>,
    index: IndexFile,
    tables: Appender,
}

impl Ingest {
    /// Begins one for keys within `positions`, in a closed database that has no WAL.
    /// The index first grows to the size for `coming` more keys.
    pub fn begin(
        folder: &Path,
        opening: u64,
        column: u8,
        positions: RangeInclusive<u64>,
        coming: u64,
    ) -> Result<Self, Error> {
        let open = || {
            let listing = Listing::read(folder)?;
            if listing.has_logs {
                return Err(io::Error::other("parity-db has not written out its log"));
            }
            let tables = Appender::open(folder, &listing, column)?;
            let stored: u64 = tables.ends().iter().map(|end| end - 1).sum();
            let bits = resize_index(folder, column, bits_for(stored + coming))?;
            Ok((tables, IndexFile::open(folder, column, bits)?))
        };
        let (tables, index) = open().map_err(|cause: io::Error| match cause.kind() {
            io::ErrorKind::InvalidData => {
                Error::Damaged { path: folder.into(), cause: cause.to_string() }
            }
            _ => Error::io(folder)(cause),
        })?;
        Undo { opening, column, positions: positions.clone(), ends: tables.ends() }.save(folder)?;
        Ok(Self { folder: folder.into(), positions, index, tables })
    }

    /// Adds `values`, which are in the order of their keys and have each key once.
    ///
    /// Returns the indices of those that need a commit instead: a value that is too long for one
    /// slot, that may replace another, or whose page is full.
    pub fn add(&mut self, values: &[(SaltedKey, &[u8])]) -> Result<Vec<usize>, Error> {
        let mut refused = Vec::new();
        let positions = values.iter().map(|(key, _)| key.position);
        assert!(positions.clone().all(|position| self.positions.contains(&position)));
        let added = self.index.update(positions, |number, page| {
            let (key, value) = &values[number];
            if !add_value(&mut self.tables, page, key, value)? {
                refused.push(number);
            }
            Ok(())
        });
        added.map_err(Error::io(&self.folder))?;
        Ok(refused)
    }

    /// Makes the ingest durable.
    pub fn finish(self) -> Result<(), Error> {
        let finish = || {
            self.tables.sync()?;
            self.index.sync()?;
            Undo::remove(&self.folder)
        };
        finish().map_err(Error::io(&self.folder))
    }
}

/// Says whether the column has that value now.
fn add_value(
    tables: &mut Appender,
    mut page: Page<'_>,
    key: &SaltedKey,
    value: &[u8],
) -> io::Result<bool> {
    // After a crash, the spool brings again what the last ingest stored.
    if let Some(address) = page.find(key.position).next() {
        return tables.holds(address, key, value);
    }
    let Some(address) = tables.next_address(value.len()) else { return Ok(false) };
    if !page.insert(key.position, address) {
        return Ok(false);
    }
    tables.append(address, key, value)?;
    Ok(true)
}
