//! Moves the values of some bins into the database.

use std::ops::Range;

use super::bin::{self, Bin};
use super::load::LogLoad;
use super::waiting::{Waiting, positions_of};
use crate::database::Database;
use crate::error::Error;
use crate::parity_files::key::SaltedKey;

/// Values in one commit of the database.
const COMMIT_LEN: usize = 4096;

/// Stores the newest value of each key in `bins`: by one ingest, and what that refuses by commits.
pub fn store_bins(
    db: &Database,
    column: u8,
    waiting: &Waiting,
    bins: Range<usize>,
    load: &mut LogLoad,
) -> Result<(), Error> {
    let positions = positions_of(&bins);
    let bins = &waiting.bins[bins];
    if bins.iter().all(|bin| bin.bytes() == 0) {
        return Ok(());
    }
    let mut buffer = Vec::new();
    // Only their numbers are kept, since all values of all these bins may be refused.
    let mut refused: Vec<Vec<usize>> = Vec::new();
    db.ingest(column, positions, waiting.value_count(), |ingest| {
        for bin in bins {
            let entries = newest_entries(db, bin, &mut buffer)?;
            let values: Vec<_> = entries.iter().map(|entry| (entry.salted, entry.value)).collect();
            db.admit(values.iter().map(|(_, value)| value.len()))?;
            refused.push(ingest.add(&values)?);
        }
        Ok(())
    })?;
    *load = LogLoad::default();

    for (bin, numbers) in bins.iter().zip(refused).filter(|(_, numbers)| !numbers.is_empty()) {
        let entries = newest_entries(db, bin, &mut buffer)?;
        for numbers in numbers.chunks(COMMIT_LEN) {
            let part = numbers.iter().filter_map(|number| entries.get(*number));
            let changes = part.map(|entry| (column, entry.key.into(), Some(entry.value.into())));
            load.commit(db, changes.collect())?;
        }
    }
    Ok(())
}

struct Entry<'a> {
    salted: SaltedKey,
    key: &'a [u8],
    value: &'a [u8],
}

/// The last entry of each key in `bin`, in the order of the index.
fn newest_entries<'a>(
    db: &Database,
    bin: &Bin,
    buffer: &'a mut Vec<u8>,
) -> Result<Vec<Entry<'a>>, Error> {
    bin.read_all(buffer).map_err(Error::io(db.folder()))?;
    let entry = |(key, value): (&'a _, _)| Entry { salted: db.salted(key), key, value };
    let mut entries: Vec<_> = bin::entries(buffer).map(entry).collect();
    // The sort is stable, so the newest entry of a key is still the first, which is kept.
    entries.reverse();
    entries.sort_by_key(|entry| entry.salted);
    entries.dedup_by_key(|entry| entry.salted);
    Ok(entries)
}
