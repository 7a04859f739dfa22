//! Checks and mends the RocksDB database of Fukuii, an Ethereum Classic client.
//!
//! RocksDB itself reads and writes the files. The state is keyed by hash, so the healer walks it.

mod check;
mod database;
mod mending;
mod patch;
mod pickle;
mod plan;
mod reader;
mod survey;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(test)]
mod tests;
mod wrapper;
mod write;

use std::path::{Path, PathBuf};

pub(crate) use check::check;
pub(crate) use plan::Plan;
pub(crate) use reader::Reader;

/// The database that `dir` leads to, if there is one and it is RocksDB.
pub fn find(dir: &Path) -> Option<PathBuf> {
    crate::locate::find_database(dir).ok().filter(|folder| reknit_lsm::is_rocksdb(folder))
}
