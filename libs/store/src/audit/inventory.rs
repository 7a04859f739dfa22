//! The file `inventory` among a database's own, which says what they should be.
//!
//! It has a line for each file: its name, its length, the time of its last change, and a checksum
//! or `-`. The first line is `open` or `closed`, and the last is a checksum of the others.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::fault::{Fault, ensure};
use crate::error::Error;
use crate::file;
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::sparse::for_each_block;

const FILE: &str = "inventory";
/// A database of up to this size is read whole at every opening and closing.
const SMALL_BYTES: u64 = 128 << 20;

#[derive(Debug, Clone, Copy)]
struct Entry {
    len: u64,
    modified: u64,
    checksum: Option<u64>,
}

#[derive(Debug, Default)]
pub struct Inventory {
    is_closed: bool,
    entries: BTreeMap<Name, Entry>,
}

pub fn is_small(listing: &Listing) -> bool {
    listing.files.values().map(|stat| stat.allocated).sum::<u64>() <= SMALL_BYTES
}

/// Tells one opening of a database from the next, since each writes the inventory anew.
pub fn opening(folder: &Path) -> u64 {
    xxh3_64(file::read_text(&folder.join(FILE)).unwrap_or_default().as_bytes())
}

impl Inventory {
    pub fn of_open(folder: &Path, listing: &Listing) -> io::Result<Self> {
        Self::take(folder, listing, |name| name == Name::Metadata)
    }

    pub fn of_closed(folder: &Path, listing: &Listing) -> io::Result<Self> {
        let is_small = is_small(listing);
        let is_summed = |name| is_small || name == Name::Metadata;
        Ok(Self { is_closed: true, ..Self::take(folder, listing, is_summed)? })
    }

    fn take(
        folder: &Path,
        listing: &Listing,
        is_summed: impl Fn(Name) -> bool,
    ) -> io::Result<Self> {
        let mut entries = BTreeMap::new();
        for (name, stat) in &listing.files {
            let checksum = is_summed(*name).then(|| checksum(folder, *name)).transpose()?;
            entries.insert(*name, Entry { len: stat.len, modified: stat.modified, checksum });
        }
        Ok(Self { is_closed: false, entries })
    }

    /// Adds the files that have come, and the lengths to which files have grown.
    pub fn follow(&mut self, listing: &Listing) {
        for (name, stat) in &listing.files {
            let entry = Entry { len: stat.len, modified: stat.modified, checksum: None };
            self.entries.entry(*name).or_insert(entry).len = stat.len;
        }
    }

    /// No file shrinks, and only an index that a larger one has replaced goes away.
    pub fn check_presence(&self, listing: &Listing) -> Result<(), Fault> {
        for (name, entry) in &self.entries {
            match (listing.files.get(name), *name) {
                (Some(stat), _) => ensure!(stat.len >= entry.len, "{name} is cut"),
                (None, Name::Index { column, bits }) => {
                    ensure!(listing.index_bits(column).any(|other| other > bits), "{name} is lost");
                }
                (None, _) => return Err(Fault::Damage(format!("{name} is lost"))),
            }
        }
        Ok(())
    }

    /// Compares the checksums. Says whether a file that has none was written since the closing.
    pub fn check_contents(&self, folder: &Path, listing: &Listing) -> Result<bool, Fault> {
        let differs = |name: Name| -> io::Result<bool> {
            match self.entries.get(&name).and_then(|entry| entry.checksum) {
                Some(expected) => Ok(checksum(folder, name)? != expected),
                None => Ok(false),
            }
        };
        ensure!(!differs(Name::Metadata)?, "metadata is altered");
        if !self.is_closed {
            return Ok(false);
        }
        let mut was_touched = listing.has_logs;
        for (name, entry) in &self.entries {
            let Some(stat) = listing.files.get(name) else {
                return Err(Fault::Damage(format!("{name} is lost")));
            };
            ensure!(!differs(*name)?, "{name} has changed since it was closed");
            was_touched |= stat.modified != entry.modified;
        }
        Ok(was_touched)
    }

    /// One that is absent or damaged is empty, and vouches for nothing.
    pub fn load(folder: &Path) -> Self {
        let text = file::read_text(&folder.join(FILE)).ok();
        text.and_then(|text| Self::parse(&text)).unwrap_or_default()
    }

    fn parse(text: &str) -> Option<Self> {
        let (body, sum) = text.trim_end().rsplit_once('\n')?;
        if u64::from_str_radix(sum, 16).ok()? != xxh3_64(body.as_bytes()) {
            return None;
        }
        let mut lines = body.lines();
        let is_closed = lines.next()? == "closed";
        let entry = |line: &str| {
            let [name, len, modified, checksum] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let checksum = u64::from_str_radix(checksum, 16).ok();
            let entry =
                Entry { len: len.parse().ok()?, modified: modified.parse().ok()?, checksum };
            Some((Name::parse(name)?, entry))
        };
        Some(Self { is_closed, entries: lines.map(entry).collect::<Option<_>>()? })
    }

    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let mut body = String::from(if self.is_closed { "closed" } else { "open" });
        for (name, Entry { len, modified, checksum }) in &self.entries {
            let checksum = checksum.map_or("-".into(), |sum| format!("{sum:016x}"));
            body += &format!("\n{name} {len} {modified} {checksum}");
        }
        let text = format!("{body}\n{:016x}\n", xxh3_64(body.as_bytes()));
        file::replace(&folder.join(FILE), text.as_bytes())
    }
}

fn checksum(folder: &Path, name: Name) -> io::Result<u64> {
    let mut sum: u64 = 0;
    for_each_block(&File::open(folder.join(name.to_string()))?, |offset, block| {
        sum = sum.wrapping_add(xxh3_64_with_seed(block, offset));
    })?;
    Ok(sum)
}
