//! Why a check or a repair gave no verdict. None of this is damage.

use std::io;
use std::path::PathBuf;

use reknit_kv::{ReadError, StoreError};
use reknit_supervise::Died;
use reknit_supervise::text::printable;

/// A reason in one client's own terms. It downcasts to that client's type, such as `geth::NoState`.
type Reason = Box<dyn std::error::Error + Send + Sync>;

/// What a quick repair must read besides.
#[derive(Debug)]
pub enum Widening {
    /// These files, in which it has met damage on the way.
    Files(Vec<String>),
    /// Everything, for this reason.
    FullCheck(&'static str),
}

/// Why a check or a repair gave no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder leads to no database.
    #[error(
        "there is no database in {dir:?}: name the client's data directory, or the folder in it that \
         has one of the names {names:?}"
    )]
    #[non_exhaustive]
    NoDatabase {
        /// The folder that was searched.
        dir: PathBuf,
        /// The names that the known clients give the folders of their databases.
        names: Vec<&'static str>,
    },
    /// The folder leads to these databases.
    #[error("there are several databases, so name one: {0:?}")]
    SeveralDatabases(Vec<PathBuf>),
    /// Another process holds a lock file.
    #[error(
        "{client} is running, or another program holds {lock:?}: stop it, wait for it to exit, and \
         check again. `check --live` needs no stop"
    )]
    #[non_exhaustive]
    Running {
        /// The client's name.
        client: &'static str,
        /// The lock file.
        lock: PathBuf,
    },
    /// The database was written to during the check.
    #[error("the database changed during the check: keep the client stopped, and check again")]
    Changed,
    /// The named client wrote over files that a live check had to read as they were.
    #[error(
        "{0} has written over files during the check, as it does after a restart or a rewind, so \
         there is no verdict: check again"
    )]
    Overwritten(&'static str),
    /// A live check gave up, so that the client's disk does not fill.
    #[error(
        "the check held {withheld} MB of files that the client has deleted since, which is more than \
         its disk has free, so it has let them go: make room or raise --read-limit, and check again"
    )]
    #[non_exhaustive]
    WithholdsSpace {
        /// In MB.
        withheld: u64,
    },
    /// A quick repair must read more. The driver answers this itself.
    #[doc(hidden)]
    #[error("the damage reaches beyond what --quick reads: run this again without it")]
    TooNarrow(Widening),
    /// A repair was stopped while it exchanged files.
    #[error(
        "a repair of this database was interrupted: run `reknit repair` on it to finish, or add \
         --undo to put the old files back"
    )]
    RepairUnfinished,
    /// A quick check cannot tell what the last repair has left.
    #[error(
        "the last repair did not end with a node that is safe to start, and a quick check cannot see \
         what is left: run `reknit repair` again"
    )]
    RepairUnconfirmed,
    /// No repair is recorded, or all have been undone.
    #[error("there is no repair of {0:?} to undo, so nothing was changed")]
    NothingToUndo(PathBuf),
    /// The old files no longer fit the rest.
    #[error(
        "{client} has written to the database since the repair, so the old files no longer fit \
         and it cannot be undone. They are still in {kept:?}"
    )]
    #[non_exhaustive]
    WrittenSince {
        /// The client's name.
        client: &'static str,
        /// The folder with the old files.
        kept: PathBuf,
    },
    /// The new files would not fit on the database's disk.
    #[error(
        "the repair needs {needed} MB on a disk of the database's, which has {free} MB free. Nothing \
         was changed: make room, and run it again"
    )]
    #[non_exhaustive]
    NoSpace {
        /// In MB.
        needed: u64,
        /// In MB.
        free: u64,
    },
    /// The system refused to write or move a file.
    #[error("{0}. Nothing is lost: remove the cause and run the same command again, or add --undo")]
    Write(StoreError),
    /// The folder to take values from is of no use.
    #[error("cannot take values from {0:?}: {1}")]
    Source(PathBuf, Box<Self>),
    /// The folder to take values from leads to the database that is being repaired.
    #[error("{0:?} is the database that is being repaired: name another copy to take values from")]
    SourceIsTarget(PathBuf),
    /// The engine's files use the named feature.
    #[error("the database uses {0}, which this version of reknit cannot read: upgrade reknit")]
    NewerFormat(String),
    /// The engine's files are sound, but hold no state that can be checked.
    #[error("the engine's files are sound, but the state was not checked: {0}")]
    NoState(Reason),
    /// The start depends on something that cannot be read with certainty.
    #[error("no verdict, and nothing was changed: {0}")]
    Unknown(Reason),
    /// Any other reason that only one client has.
    #[error(transparent)]
    Client(Reason),
    /// The scope was cancelled.
    #[error("the check was interrupted")]
    #[non_exhaustive]
    Interrupted {
        /// Whether the next check of this database will carry on from here.
        is_saved: bool,
    },
    /// Something was asked for that this client has no use for.
    #[error(
        "--versions, --to-height and --rpc are for Cosmos nodes, and this is a database of {0}"
    )]
    NoVersions(&'static str),
    /// A flag of geth's was given for another client.
    #[error("{flag} is not for the database of {client}: leave it out")]
    OtherClientsFlag {
        /// The flag.
        flag: &'static str,
        /// The client's name.
        client: &'static str,
    },
    /// A setting is out of range.
    #[error("check setting {0}")]
    Config(String),
    /// The system refused to read the database.
    #[error("cannot read the database: {0}")]
    Read(StoreError),
    /// The system refused to use this file or folder.
    #[error("cannot use {path:?}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
    /// reknit's own data directory failed.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// The log to explain could not be read.
    #[error("cannot read the log: {0}")]
    UnreadableLog(io::Error),
    /// The log to explain holds nothing but white space.
    #[error("there is no text to explain. Most clients log to stderr: to pipe that, add 2>&1")]
    EmptyLog,
    /// The log to explain holds zero bytes, and no line of a known client's.
    #[error(
        "this is not text. Pipe a compressed log through zcat, and a journal through journalctl"
    )]
    BinaryLog,
    /// A part of the check died, and again when it was retried.
    #[error("a part of the check {0}")]
    Died(#[from] Died),
}

impl Error {
    /// What a blocking job returns when its token is cancelled.
    pub const INTERRUPTED: Self = Self::Interrupted { is_saved: false };

    /// For `map_err`: adds the path to an error of the system's.
    pub fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    /// What a quick repair that failed with this should read besides, if that would help.
    pub(crate) fn into_widening(self) -> Result<Widening, Self> {
        match self {
            Self::TooNarrow(widening) => Ok(widening),
            Self::Read(cause) => match cause.downcast_ref() {
                Some(reknit_lsm::Error::MoreDamage(file)) => {
                    Ok(Widening::Files(vec![file.clone()]))
                }
                _ => Err(Self::Read(cause)),
            },
            other => Err(other),
        }
    }

    /// For `map_err` on an exchange that writes. `?` alone takes its failure for one to read.
    pub(crate) fn of_exchange(error: reknit_exchange::Error) -> Self {
        match error {
            reknit_exchange::Error::Cancelled => Self::INTERRUPTED,
            reknit_exchange::Error::NoSpace { needed_mb, free_mb } => {
                Self::NoSpace { needed: needed_mb, free: free_mb }
            }
            other => Self::Write(other.into()),
        }
    }
}

impl From<reknit_exchange::Error> for Error {
    fn from(error: reknit_exchange::Error) -> Self {
        Self::Read(error.into())
    }
}

impl From<reknit_lsm::Error> for Error {
    fn from(error: reknit_lsm::Error) -> Self {
        match error {
            reknit_lsm::Error::Unsupported(feature) => {
                Self::NewerFormat(printable(feature.chars()))
            }
            reknit_lsm::Error::Cancelled => Self::INTERRUPTED,
            other => Self::Read(other.into()),
        }
    }
}

impl From<io::Error> for Error {
    /// For errors that name their files already, as those of reknit's engines do.
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::Interrupted => Self::INTERRUPTED,
            _ => Self::Read(error.into()),
        }
    }
}

impl From<StoreError> for Error {
    /// A store passes on errors of ours and of the engine in a box, which this opens again.
    fn from(error: StoreError) -> Self {
        match error.downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => other
                .downcast::<reknit_lsm::Error>()
                .map_or_else(Self::Read, |error| (*error).into()),
        }
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Store(error) => error.into(),
            ReadError::Cancelled => Self::INTERRUPTED,
        }
    }
}
