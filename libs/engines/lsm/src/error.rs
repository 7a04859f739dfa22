//! What stops a read. Damage does not.

use std::io;
use std::path::{Path, PathBuf};

/// Why the files cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder holds no file of a storage engine.
    #[error("{} holds no Pebble, LevelDB or RocksDB database", .0.display())]
    NoDatabase(PathBuf),
    /// The database uses the named feature.
    #[error("the database uses {0}, which this version of reknit cannot read")]
    Unsupported(String),
    /// The engine's options name this folder for its logs, and it does not exist.
    #[error("this database keeps its logs in {0:?}, and there is no such folder")]
    NoLogFolder(PathBuf),
    /// RocksDB's logs have writes to a column family that no surviving file names.
    #[error(
        "the manifest is damaged, and no other file tells which column family a log writes to: if \
         OPTIONS-* is lost too, copy it from a node of the same client and settings, or else restore a backup"
    )]
    NamelessFamily,
    /// The operating system refused.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or folder concerned.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// A cursor was used again after it had returned an error.
    #[error("an earlier read of this range failed")]
    CursorFailed,
    /// A rewrite met damage in this file that its plan did not know of.
    #[error("{0} has lost more data since it was checked, so the disk is failing")]
    MoreDamage(String),
    /// The caller asked it to stop.
    #[error("cancelled")]
    Cancelled,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Adds the path to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.to_owned(), source: source.into() })
    }
}
