//! Checks and rebuilds the database of one part.

use std::path::PathBuf;
use std::sync::Arc;

use crate::audit::{self, Depth};
use crate::database::options;
use crate::{Column, DataDir, Database, Error, Remains, exchange};

/// A part's database, and how to rebuild it.
#[derive(Clone, Copy)]
pub struct Part {
    /// Its folder in the data directory.
    pub name: &'static str,
    /// Its columns.
    pub columns: &'static [Column],
    /// Commits to an empty database what it can verify of the remains, and counts that.
    pub salvage: fn(&Remains, &Database) -> Result<u64, Error>,
}

impl Part {
    /// Whether the part has a database there.
    pub fn exists(&self, datadir: &DataDir) -> bool {
        let folder: PathBuf = datadir.path().join(self.name);
        [exchange::CURRENT, exchange::DRAFT].iter().any(|name| folder.join(name).exists())
    }

    /// Reads all of the database, and fails with [`Error::Damaged`] if it is.
    pub fn check(&self, datadir: &DataDir) -> Result<(), Error> {
        if !self.exists(datadir) {
            return Ok(());
        }
        let lock = datadir.lock(self.name)?;
        exchange::settle(lock.path())?;
        audit::check(&options(&lock.path().join(exchange::CURRENT), self.columns), Depth::Full)
    }

    /// Replaces the database with one that holds what can be salvaged, and says how much that is.
    /// If this fails or is killed, the old one stays.
    pub fn rebuild(&self, datadir: &DataDir) -> Result<u64, Error> {
        let lock = Arc::new(datadir.lock(self.name)?);
        exchange::settle(lock.path())?;
        let write = || {
            let remains = Remains::of(&lock.path().join(exchange::CURRENT))?;
            let new = Database::open_locked(lock.clone(), exchange::DRAFT, self.columns)?;
            let kept = (self.salvage)(&remains, &new)?;
            new.close()?;
            exchange::commit(lock.path())?;
            Ok(kept)
        };
        let kept = write();
        let settled = exchange::settle(lock.path());
        kept.and_then(|kept| settled.map(|()| kept))
    }
}
