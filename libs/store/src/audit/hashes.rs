//! Checks a hashed column whose keys are the hashes of their values.
//!
//! Each value is its own checksum, so this holds at any size, after a crash, and for damage that
//! was done while the database was open. It reads each file once, in order.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;

use parking_lot::Mutex;
use siphasher::sip128::SipHasher13;
use tokio_util::sync::CancellationToken;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::parity_files::index::{self, HEADER_BYTES, KNOWN_POSITION_BITS, Layout, PAGE_BYTES};
use crate::parity_files::key::SaltedKey;
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::node::Tables;
use crate::parity_files::sparse::try_for_each_block;
use crate::parity_files::table::{KEY_BYTES, Slot, Table, join_address};

/// More threads than this would wait for the one that reads.
const MAX_THREADS: usize = 8;

/// Gives the key of each value, in order.
pub type HashEach = fn(&[&[u8]]) -> Vec<[u8; 32]>;

/// What has become of the values that were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Contents {
    /// Each can be read as it was written.
    Intact,
    /// Some were deleted, and the others are intact.
    Deleted,
    /// Some no longer have their hash, or the index no longer leads to them.
    Altered,
}

/// Fails with [`io::ErrorKind::Interrupted`] once `cancel` is cancelled.
pub fn check(
    folder: &Path,
    column: u8,
    hasher: &SipHasher13,
    hash_each: HashEach,
    cancel: &CancellationToken,
) -> io::Result<Contents> {
    let listing = Listing::read(folder)?;
    let tables = Tables::open(folder, &listing, column)?;
    let mut contents = Contents::Intact;
    let mut written = Vec::new();
    for (tier, table) in tables.0.iter().filter(|(_, table)| table.file_len() > 0) {
        let header = table.header()?;
        if header.first_free != 0 {
            contents = Contents::Deleted;
        }
        written.push((*tier, table, header.filled));
    }
    // The threads take turns to read, so that the disk sees one forward pass.
    let runs = Mutex::new(written.into_iter().flat_map(|(tier, table, filled)| {
        table.runs(filled).map(move |(first, bytes)| (tier, table, first, bytes))
    }));
    let next_run = || runs.lock().next();
    let read_tables = || -> io::Result<Values> {
        let mut values = Values::default();
        while let Some((tier, table, first, bytes)) = next_run() {
            stop_if(cancel)?;
            values.add_run(table, tier, first, &bytes?, hasher, hash_each)?;
        }
        Ok(values)
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let readers: Vec<_> = (0..threads).map(|_| scope.spawn(read_tables)).collect();
        let mut balance = sum_of_indexes(folder, &listing, column, cancel)?;
        for reader in readers {
            let values = reader.join().map_err(|_| io::Error::other("hashing panicked"))??;
            balance = balance.wrapping_sub(values.places);
            if values.has_free_slot {
                contents = contents.max(Contents::Deleted);
            }
            if values.has_altered {
                contents = Contents::Altered;
            }
        }
        Ok(if balance == 0 { contents } else { Contents::Altered })
    })
}

/// What one thread has seen of the tables.
#[derive(Default)]
struct Values {
    /// The sum of [`place`] over the values. The index must have the same sum.
    places: u64,
    has_free_slot: bool,
    has_altered: bool,
}

impl Values {
    fn add_run(
        &mut self,
        table: &Table,
        tier: u8,
        first: u64,
        run: &[u8],
        hasher: &SipHasher13,
        hash_each: HashEach,
    ) -> io::Result<()> {
        let mut whole: Vec<(u64, &[u8])> = Vec::new();
        let mut chained: Vec<(u64, Vec<u8>)> = Vec::new();
        for (index, slot) in (first..).zip(table.slots(run)) {
            let address = join_address(tier, index);
            match slot {
                Slot::Value(bytes) if bytes.len() >= KEY_BYTES => whole.push((address, bytes)),
                Slot::Head { len, .. } => match table.value(slot)? {
                    Some(bytes)
                        if (bytes.len() as u64).checked_sub(len) == Some(KEY_BYTES as u64) =>
                    {
                        chained.push((address, bytes));
                    }
                    _ => self.has_altered = true,
                },
                Slot::Middle { .. } | Slot::Tail(_) => {}
                Slot::Free { .. } => self.has_free_slot = true,
                Slot::Value(_) | Slot::Malformed => self.has_altered = true,
            }
        }
        whole.extend(chained.iter().map(|(address, bytes)| (*address, &bytes[..])));
        let values: Vec<&[u8]> = whole.iter().map(|(_, bytes)| &bytes[KEY_BYTES..]).collect();
        for ((address, bytes), hash) in whole.iter().zip(hash_each(&values)) {
            let key = SaltedKey::new(hasher, &hash);
            self.has_altered |= key.in_slot != bytes[..KEY_BYTES];
            self.places = self.places.wrapping_add(place(key.position, *address));
        }
        Ok(())
    }
}

/// A digest of what an index entry says: that the key at `position` has its value at `address`.
fn place(position: u64, address: u64) -> u64 {
    xxh3_64_with_seed(&address.to_le_bytes(), position >> (64 - KNOWN_POSITION_BITS))
}

/// The sum of [`place`] over the entries. One that a larger index has taken over counts once.
fn sum_of_indexes(
    folder: &Path,
    listing: &Listing,
    column: u8,
    cancel: &CancellationToken,
) -> io::Result<u64> {
    let mut indexes: Vec<(Layout, File)> = Vec::new();
    for bits in listing.index_bits(column) {
        let name = Name::Index { column, bits };
        // A crash may have left a file that was made and not yet sized.
        if let Some(layout) = Layout::new(bits)
            && listing.files[&name].len > 0
        {
            indexes.push((layout, File::open(folder.join(name.to_string()))?));
        }
    }
    let mut sum: u64 = 0;
    for (number, (layout, file)) in indexes.iter().enumerate() {
        try_for_each_block(file, HEADER_BYTES..layout.file_len(), |offset, page| {
            stop_if(cancel)?;
            for entry in index::entries(page).filter(|entry| *entry != 0) {
                let (position, address) = (layout.position(offset, entry), layout.address(entry));
                if !any_has_entry(&indexes[number + 1..], position, address)? {
                    sum = sum.wrapping_add(place(position, address));
                }
            }
            Ok(())
        })?;
    }
    Ok(sum)
}

fn any_has_entry(indexes: &[(Layout, File)], position: u64, address: u64) -> io::Result<bool> {
    for (layout, file) in indexes {
        let mut page = [0; PAGE_BYTES as usize];
        file.read_exact_at(&mut page, layout.page_offset(position))?;
        let wanted = layout.entry(position, address);
        if index::entries(&page).any(|entry| Some(entry) == wanted) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn stop_if(cancel: &CancellationToken) -> io::Result<()> {
    if cancel.is_cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
}
