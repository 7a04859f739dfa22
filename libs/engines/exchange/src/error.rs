//! Why an exchange failed.

use std::io;
use std::path::{Path, PathBuf};

/// Why an exchange could not be prepared, finished, undone or removed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The new files for one device do not fit on it. Nothing was written.
    #[error("the new files need {needed_mb} MB, and only {free_mb} MB are free")]
    NoSpace {
        /// The estimate for all the new files on that device.
        needed_mb: u64,
        /// The space that is free on it.
        free_mb: u64,
    },
    /// The caller asked it to stop. The client's files are unchanged.
    #[error("cancelled")]
    Cancelled,
    /// A database has changed since the exchange in this folder was prepared. No file was exchanged.
    #[error("the client has written since the repair in {}: check the database again", .0.display())]
    Outdated(PathBuf),
    /// A database could not be listed or rewritten.
    #[error(transparent)]
    Engine(#[from] reknit_lsm::Error),
    /// The operating system refused.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or folder concerned.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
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
