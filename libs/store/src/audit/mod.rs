//! Keeps parity-db from ever opening damaged files.
//!
//! - The `inventory` says which files there were, and what a small database's held when it closed.
//! - `tables`, `index` and `tree` check that every number which parity-db would follow is in range.
//! - `hashes` checks the values themselves, where each key is the hash of its value.
//! - A [`Watch`] notices a file that is cut or deleted while the database is open.

mod fault;
mod hashes;
mod index;
mod inventory;
mod tables;
mod tree;
mod watch;

use std::fs;
use std::path::Path;

use parity_db::{Db, Options};
use siphasher::sip128::SipHasher13;
use tokio_util::sync::CancellationToken;

use self::fault::{Fault, ensure};
pub use self::hashes::{Contents, HashEach};
use self::inventory::Inventory;
pub use self::inventory::opening;
pub use self::watch::Watch;
use crate::error::Error;
use crate::ingest;
use crate::parity_files::index::Layout;
use crate::parity_files::listing::{Listing, Name};
use crate::parity_files::node::Tables;

/// How much of a large database's hashed columns is read. A small one is always read whole.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// All, if a file was written while the database was closed. Otherwise only the headers.
    AsNeeded,
    Full,
}

/// Checks a database that is about to be opened, and notes that it is open.
pub fn admit(options: &Options) -> Result<Watch, Error> {
    let listing = inspect(options, Depth::AsNeeded).map_err(|fault| fault.at(&options.path))?;
    let inventory =
        Inventory::of_open(&options.path, &listing).map_err(Error::io(&options.path))?;
    inventory.save(&options.path)?;
    Ok(Watch::new(&options.path, inventory))
}

/// Checks a database that nobody has open.
pub fn check(options: &Options, depth: Depth) -> Result<(), Error> {
    inspect(options, depth).map(drop).map_err(|fault| fault.at(&options.path))
}

/// Checks every value in the hashed columns of a database that nobody has open.
pub fn check_hashes(
    options: &Options,
    hasher: &SipHasher13,
    hash_each: HashEach,
    cancel: &CancellationToken,
) -> Result<Contents, Error> {
    let folder = &options.path;
    let mut contents = Contents::Intact;
    for (column, _) in (0u8..).zip(&options.columns).filter(|(_, settings)| settings.uniform) {
        let found = hashes::check(folder, column, hasher, hash_each, cancel);
        contents = contents.max(found.map_err(|error| Fault::from(error).at(folder))?);
    }
    Ok(contents)
}

/// Notes what the files of a database hold, once it has closed with every commit written.
pub fn note_closed(folder: &Path) -> Result<(), Error> {
    let inventory =
        Listing::read(folder).and_then(|listing| Inventory::of_closed(folder, &listing));
    inventory.map_err(Error::io(folder))?.save(folder)
}

fn inspect(options: &Options, depth: Depth) -> Result<Listing, Fault> {
    let folder = &options.path;
    ingest::roll_back(folder, opening(folder))?;
    let mut listing = Listing::read(folder)?;
    let inventory = Inventory::load(folder);
    inventory.check_presence(&listing)?;
    let was_touched = inventory.check_contents(folder, &listing)?;
    check_layout(options, &listing)?;
    if listing.has_logs {
        // Replaying makes the checksums of an earlier closing stale.
        Inventory::of_open(folder, &listing)?.save(folder).map_err(std::io::Error::other)?;
        replay_logs(options)?;
        listing = Listing::read(folder)?;
    }
    let reads_all = depth == Depth::Full || was_touched || inventory::is_small(&listing);
    for (column, settings) in (0u8..).zip(&options.columns) {
        let tables = Tables::open(folder, &listing, column)?;
        tables::check_headers(&tables, settings.uniform)?;
        if settings.btree_index {
            tree::check(&tables, column, tables::count_values(&tables, false)?)?;
        } else if reads_all {
            index::check(folder, &listing, column, &tables, tables::count_values(&tables, true)?)?;
        }
    }
    Ok(listing)
}

/// What opening would panic on, or hide by making a file anew.
fn check_layout(options: &Options, listing: &Listing) -> Result<(), Fault> {
    let metadata = listing.files.get(&Name::Metadata);
    ensure!(metadata.is_some_and(|stat| stat.len < 1 << 16), "metadata is lost");
    let text = fs::read(options.path.join(Name::Metadata.to_string()))?;
    ensure!(is_our_metadata(&String::from_utf8_lossy(&text), options), "metadata is altered");
    for (column, settings) in (0u8..).zip(&options.columns) {
        let first = Name::Table { column, tier: 0 };
        let has_tree = listing.files.get(&first).is_some_and(|stat| stat.len > 0);
        ensure!(has_tree || !settings.btree_index, "{first} is lost");
    }
    // A crash may have left a file that was made and not yet sized.
    for (name, stat) in listing.files.iter().filter(|(_, stat)| stat.len > 0) {
        ensure!(has_right_size(*name, stat.len), "{name} is cut or has the wrong size");
    }
    Ok(())
}

fn has_right_size(name: Name, len: u64) -> bool {
    match name {
        Name::Metadata => true,
        Name::Index { bits, .. } => Layout::new(bits).map(Layout::file_len) == Some(len),
        Name::Table { .. } => len.is_multiple_of(crate::parity_files::table::GROWTH_BYTES),
    }
}

fn is_our_metadata(text: &str, options: &Options) -> bool {
    let salt = text.lines().nth(1).and_then(|line| line.strip_prefix("salt=")).unwrap_or_default();
    let mut expected = format!("version=9\nsalt={salt}");
    for (index, column) in options.columns.iter().enumerate() {
        expected += &format!(
            "\ncol{index}=preimage: false, uniform: {}, refc: false, compression: 0, ordered: {}, \
             multitree: false, append_only: false, allow_direct_node_access: false",
            column.uniform, column.btree_index
        );
    }
    text == expected && salt.len() == 64 && salt.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// Replaying only writes slots, and follows no number in them. Read-only, it starts no thread.
fn replay_logs(options: &Options) -> Result<(), Fault> {
    let replayed = std::panic::catch_unwind(|| Db::open_read_only(options).map(drop));
    match replayed {
        Ok(Ok(())) => Ok(()),
        Ok(Err(parity_db::Error::Io(error) | parity_db::Error::Locked(error))) => Err(error.into()),
        Ok(Err(error)) => Err(Fault::Damage(error.to_string())),
        Err(_) => Err(Fault::Damage("its log cannot be replayed".into())),
    }
}
