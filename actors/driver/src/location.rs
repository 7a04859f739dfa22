//! Where one node keeps its databases, and whether they are free to be read.

use std::path::{Path, PathBuf};

use reknit_exchange::{Exchange, Phase};
use reknit_lsm::is_locked;

use crate::error::Error;

/// The databases and lock files of one node.
#[derive(Debug, Clone)]
pub struct Location {
    /// The client's name, as a sentence has it.
    pub client_name: &'static str,
    /// The folder of the main database.
    pub database: PathBuf,
    /// The folder in which repairs keep their records. It is the main database's real one, also
    /// where a live check reads that through links.
    pub records: PathBuf,
    /// The folders of any further databases.
    pub other_databases: Vec<PathBuf>,
    /// The client's own lock files, apart from the `LOCK` in each database.
    pub other_locks: Vec<PathBuf>,
}

impl Location {
    /// A node with one database, and no lock file of its own.
    pub fn new(client_name: &'static str, database: &Path) -> Self {
        Self {
            client_name,
            database: database.to_owned(),
            records: database.to_owned(),
            other_databases: Vec::new(),
            other_locks: Vec::new(),
        }
    }

    /// The folders of all its databases, the main one first.
    pub fn databases(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.database].into_iter().chain(&self.other_databases)
    }

    pub(crate) fn engine_locks(&self) -> impl Iterator<Item = PathBuf> {
        self.databases().map(|database| database.join("LOCK"))
    }

    pub(crate) fn lock_files(&self) -> impl Iterator<Item = PathBuf> {
        self.engine_locks().chain(self.other_locks.iter().cloned())
    }

    /// Fails if another process holds one of the locks. Asking releases this process's own locks,
    /// so a repair must not call it on the database that it holds.
    pub(crate) fn ensure_stopped(&self) -> Result<(), Error> {
        for lock in self.lock_files() {
            if lock.is_file() && is_locked(&lock).map_err(Error::io(&lock))? {
                return Err(Error::Running { client: self.client_name, lock });
            }
        }
        Ok(())
    }

    /// The last repair's exchange of files, unless the client has written since.
    pub fn current_exchange(&self) -> Result<Option<Exchange>, Error> {
        match Exchange::last(&self.records)? {
            Some(exchange) if !exchange.is_outdated()? => Ok(Some(exchange)),
            _ => Ok(None),
        }
    }

    /// Whether a repair, or its undoing, was stopped while it exchanged files.
    pub(crate) fn has_unfinished_repair(&self) -> Result<bool, Error> {
        Ok(self.current_exchange()?.is_some_and(|exchange| exchange.phase() != Phase::Done))
    }

    pub(crate) fn ensure_no_unfinished_repair(&self) -> Result<(), Error> {
        if self.has_unfinished_repair()? { Err(Error::RepairUnfinished) } else { Ok(()) }
    }

    /// Whether the last repair may have left the node unsafe to start. It has replaced the damaged
    /// files, so only a full check would find what they had lost.
    pub(crate) fn has_unconfirmed_repair(&self) -> Result<bool, Error> {
        Ok(self.current_exchange()?.is_some_and(|exchange| !exchange.is_confirmed()))
    }

    /// Digests that change whenever an engine writes in one of the databases. A database that
    /// cannot be listed has none.
    pub(crate) fn fingerprints(&self) -> Vec<Option<u64>> {
        self.databases().map(|database| reknit_lsm::fingerprint(database).ok()).collect()
    }
}
