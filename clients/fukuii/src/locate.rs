//! How Fukuii's database is recognised.

use std::path::Path;

use reknit_driver::Location;
use reknit_lsm::{is_database, is_rocksdb};

/// The folder above it bears the network's name.
pub const FOLDER_NAMES: [&str; 1] = ["rocksdb"];

pub fn locate(folder: &Path) -> Option<Location> {
    if is_database(folder) && is_rocksdb(folder) {
        Some(Location::new("Fukuii", folder))
    } else {
        None
    }
}
