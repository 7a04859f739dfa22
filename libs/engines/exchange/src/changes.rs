//! The changes that a caller asks for.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use reknit_kv::CancellationToken;
use reknit_lsm::Rewrite;

/// New files for one folder.
///
/// A database that is exchanged alone is not barred, and switches when its pointer to the manifest
/// does. So its new files must include such a pointer, and reuse no name but `CURRENT`.
pub trait NewFiles: Send + Sync {
    /// Where the files go. A plain folder need not exist yet.
    fn folder(&self) -> &Path;

    /// An upper estimate of their size, for the check of free space.
    fn bytes(&self) -> u64;

    /// Writes them, unsynced, in the empty folder `staging`, and names the files of
    /// [`Self::folder`] that they replace or remove. Names that do not exist are ignored.
    ///
    /// Once `cancel` is set it may return early, with any result.
    fn write(&self, staging: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>>;
}

impl NewFiles for Rewrite {
    fn folder(&self) -> &Path {
        Rewrite::folder(self)
    }

    fn bytes(&self) -> u64 {
        Rewrite::bytes(self)
    }

    fn write(&self, staging: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>> {
        Rewrite::write(self, staging, cancel).map_err(io::Error::other)?;
        Ok(self.replaced_files())
    }
}

/// All that one exchange changes.
pub struct ChangeSet {
    /// The databases of Pebble, LevelDB or RocksDB. There must be at least one.
    ///
    /// The first holds the record, and the exchange is found again only through it. So a client
    /// names the same database first in all its exchanges, even if that one does not change.
    pub databases: Vec<Box<dyn NewFiles>>,
    /// Plain folders, such as a freezer's. One in which nothing changes is left out of the exchange.
    pub folders: Vec<Box<dyn NewFiles>>,
    /// Anything that the caller wants to keep with the record.
    pub note: serde_json::Value,
}

impl ChangeSet {
    /// The new files of one database, and nothing else.
    pub fn of_database(files: impl NewFiles + 'static) -> Self {
        Self {
            databases: vec![Box::new(files)],
            folders: Vec::new(),
            note: serde_json::Value::Null,
        }
    }

    /// An upper estimate of the size of all the new files.
    pub fn bytes(&self) -> u64 {
        self.databases.iter().chain(&self.folders).map(|files| files.bytes()).sum()
    }
}
