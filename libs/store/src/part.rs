//! Checks and rebuilds the database of one part.

use std::sync::Arc;

use parity_db::Options;
use tokio_util::sync::CancellationToken;

use crate::audit::{self, Contents, Depth, HashEach};
use crate::database::{Column, Database, hasher_of, options};
use crate::datadir::DataDir;
use crate::error::Error;
use crate::exchange;
use crate::recoverable_tables::RecoverableTables;

/// A part's database, and how to rebuild it.
#[derive(Clone, Copy)]
pub struct Part {
    /// Its directory in the data directory.
    pub name: &'static str,
    /// Its columns.
    pub columns: &'static [Column],
    /// Set if the keys of its hashed columns are the hashes of their values.
    pub hash_each: Option<HashEach>,
    /// Copies the values that it can verify into an empty database, and returns their number.
    pub salvage: fn(&RecoverableTables, &Database) -> Result<u64, Error>,
}

impl Part {
    /// Whether the part has a database there.
    pub fn exists(&self, datadir: &DataDir) -> bool {
        let directory = datadir.path().join(self.name);
        [exchange::CURRENT, exchange::DRAFT].iter().any(|name| directory.join(name).exists())
    }

    /// Reads all of the database, and fails with [`Error::Damaged`] if parity-db cannot use it.
    pub fn check(&self, datadir: &DataDir) -> Result<(), Error> {
        self.while_locked(datadir, |options| audit::check(options, Depth::Full))
    }

    /// As [`Self::check`], and a value that does not have its hash is damage too.
    pub fn check_with_hashes(&self, datadir: &DataDir) -> Result<(), Error> {
        self.while_locked(datadir, |options| {
            audit::check(options, Depth::Full)?;
            let Some(hash_each) = self.hash_each else { return Ok(()) };
            let (hasher, cancel) = (hasher_of(&options.path)?, CancellationToken::new());
            if audit::check_hashes(options, &hasher, hash_each, &cancel)? == Contents::Altered {
                let cause = "a value or its entry in the index is altered".into();
                return Err(Error::Damaged { path: options.path.clone(), cause });
            }
            Ok(())
        })
    }

    fn while_locked(
        &self,
        datadir: &DataDir,
        check: impl FnOnce(&Options) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.exists(datadir) {
            return Ok(());
        }
        let lock = datadir.lock(self.name)?;
        exchange::settle(lock.path())?;
        check(&options(&lock.path().join(exchange::CURRENT), self.columns))
    }

    /// Replaces the database with one that holds what can be salvaged, and says how much that is.
    /// If this fails or is killed, the old one stays.
    pub fn rebuild(&self, datadir: &DataDir) -> Result<u64, Error> {
        let lock = Arc::new(datadir.lock(self.name)?);
        exchange::settle(lock.path())?;
        let write = || {
            let old = RecoverableTables::of(&lock.path().join(exchange::CURRENT))?;
            let new = Database::open_locked(lock.clone(), exchange::DRAFT, self.columns)?;
            let kept = (self.salvage)(&old, &new)?;
            new.close()?;
            exchange::commit(lock.path())?;
            Ok(kept)
        };
        let kept = write();
        let settled = exchange::settle(lock.path());
        kept.and_then(|kept| settled.map(|()| kept))
    }
}
