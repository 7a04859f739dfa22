//! Holds a client's lock files, so that it cannot start.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use reknit_exchange::Owner;
use reknit_lsm::Lock;

use crate::error::Error;
use crate::location::Location;

/// The locks are released when it is dropped. Its methods block.
#[derive(Debug)]
pub struct HeldLocks {
    pub location: Location,
    held: BTreeMap<PathBuf, Lock>,
}

impl HeldLocks {
    pub fn take(location: Location) -> Result<Self, Error> {
        let mut locks = Self { location, held: BTreeMap::new() };
        locks.take_existing()?;
        Ok(locks)
    }

    /// Takes each lock file that exists and is not held yet.
    pub fn take_existing(&mut self) -> Result<(), Error> {
        for path in self.location.lock_files() {
            if self.held.contains_key(&path) || !path.is_file() {
                continue;
            }
            let Some(lock) = Lock::take(&path).map_err(Error::io(&path))? else {
                return Err(Error::Running { client: self.location.client_name, lock: path });
            };
            self.held.insert(path, lock);
        }
        Ok(())
    }

    /// Creates the engines' lock files where they are missing, as in a copy of a database, and
    /// takes them. That is a write, so it waits for the operator's consent.
    pub fn take_for_writing(&mut self) -> Result<(), Error> {
        for (database, path) in self.location.databases().zip(self.location.engine_locks()) {
            if !path.exists() {
                File::create(&path).map_err(Error::io(&path))?;
                Owner::of(database)?.for_file().adopt(&path).map_err(Error::of_exchange)?;
            }
        }
        self.take_existing()
    }
}
