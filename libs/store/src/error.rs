//! What can go wrong on disk, in words for an operator.

use std::io;
use std::path::{Path, PathBuf};

use crate::version::FORMAT_VERSION;

/// A failure of the data directory, a database or a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process, or another handle in this one, has the part open.
    #[error("{0:?} is locked: another reknit process is using it, so stop that first")]
    Locked(PathBuf),
    /// A later release wrote the directory.
    #[error(
        "{path:?} has format version {found}, newer than version {FORMAT_VERSION}, which this \
         release reads: upgrade reknit"
    )]
    #[non_exhaustive]
    Newer {
        /// The data directory.
        path: PathBuf,
        /// Its format version.
        found: u32,
    },
    /// The directory belongs to something else.
    #[error("{path:?} is not a reknit data directory ({reason}): choose an empty or new one")]
    #[non_exhaustive]
    Foreign {
        /// The directory.
        path: PathBuf,
        /// What gave it away.
        reason: String,
    },
    /// A guardian's directory has lost the file that marks it as reknit's.
    #[error(
        "{0:?} holds a guardian's files, and its FORMAT file is missing or damaged: delete nothing, \
         and run `reknit guardian rebuild`"
    )]
    Unmarked(PathBuf),
    /// The disk has too little room to go on safely. Nothing is lost.
    #[error("the disk of {path:?} is full: {free_mib} MiB are free, and {needed_mib} MiB must be")]
    #[non_exhaustive]
    DiskFull {
        /// A folder on that disk.
        path: PathBuf,
        /// What is free.
        free_mib: u64,
        /// What must be free.
        needed_mib: u64,
    },
    /// The operating system refused.
    #[error("cannot use {path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// A database's files are lost, cut or altered. It is not used until it is rebuilt.
    #[error(
        "the database in {path:?} is damaged ({cause}), so nothing in it counts as complete: stop \
         any node there, and run `reknit store rebuild` with the same --datadir"
    )]
    #[non_exhaustive]
    Damaged {
        /// The database's directory.
        path: PathBuf,
        /// What gave it away.
        cause: String,
    },
    /// parity-db failed.
    #[error("the database in {path:?} failed: {cause}")]
    #[non_exhaustive]
    Database {
        /// The database's directory.
        path: PathBuf,
        /// What went wrong.
        cause: String,
    },
}

impl Error {
    /// For `map_err`: names the path that an I/O error is about.
    #[doc(hidden)]
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self + use<'_> {
        |cause| Self::Io { path: path.into(), cause }
    }
}
