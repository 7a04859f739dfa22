//! Mends a stopped client's database in place.
//!
//! [`lock`] takes the client's locks. [`LockedDatabase::plan`] checks the database and works out
//! every new value, in reknit's own data directory. Only [`Plan::apply`] writes in the client's
//! folders, and [`LockedDatabase::undo`] takes that back.

use std::path::Path;

pub use reknit_driver::{Discard, KeptFiles, LockedDatabase, NewerRoot, Plan, Sources, Summary};
use reknit_driver::{Error, Setup};

use crate::registry::CLIENTS;

/// Finds the database that `setup` leads to, and takes the lock files that exist. Blocks.
pub fn lock(setup: Setup) -> Result<LockedDatabase, Error> {
    CLIENTS.lock(setup)
}

/// Lists the old files that repairs of the database in `dir` have kept. It takes no lock. Blocks.
pub fn kept_files(dir: &Path) -> Result<KeptFiles, Error> {
    CLIENTS.kept_files(dir)
}
