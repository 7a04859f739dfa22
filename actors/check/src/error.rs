//! Why a check or a repair gave no verdict. None of this is damage.

use std::io;
use std::path::{Path, PathBuf};

use reknit_supervise::Died;
use reknit_sweep::StoreError;
use serde::Serialize;

/// Why a check or a repair gave no verdict.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder leads to no database.
    #[error(
        "there is no geth database in {0:?}: name geth's data directory, or the folder \
         `chaindata` in it. For Fukuii, that folder is `rocksdb`"
    )]
    NoDatabase(PathBuf),
    /// The folder leads to these databases.
    #[error("there are several databases, so name one: {0:?}")]
    SeveralDatabases(Vec<PathBuf>),
    /// This freezer starts with another genesis than the database.
    #[error(
        "the blocks in {0:?} are of another chain than the database: name the folder that geth \
         gets as --datadir.ancient with --ancient"
    )]
    OtherFreezer(PathBuf),
    /// Another process holds this lock file.
    #[error(
        "{client} is running, or another program holds {0:?}: stop it, wait for it to exit, and \
         check again",
        client = client_of(.0)
    )]
    Running(PathBuf),
    /// The database was written to during the check.
    #[error("the database changed during the check: keep the client stopped, and check again")]
    Changed,
    /// A repair was stopped while it exchanged files.
    #[error(
        "a repair of this database was interrupted: run `reknit repair` on it to finish, or add \
         --undo to put the old files back"
    )]
    RepairUnfinished,
    /// The endpoint that gives newer roots follows another chain.
    #[error(
        "the endpoint to follow is on another chain: its genesis is {endpoint}, and the database's \
         is {database}. Leave it out, or name one of this chain"
    )]
    #[non_exhaustive]
    OtherChain {
        /// The hash of the endpoint's first block.
        endpoint: reknit_trie::B256,
        /// That of the database's.
        database: reknit_trie::B256,
    },
    /// No repair is recorded, or all have been undone.
    #[error("there is no repair of {0:?} to undo, and its files are as they were")]
    NothingToUndo(PathBuf),
    /// The old files no longer fit the rest.
    #[error(
        "{client} has written to the database since the repair, so the old files no longer fit \
         and it cannot be undone. They are still in {0:?}",
        client = client_of(.0)
    )]
    WrittenSince(PathBuf),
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
    Spare(PathBuf, Box<Self>),
    /// The file to take values from is no genesis file, for this reason.
    #[error("it is neither a folder, an era1 file nor a genesis file: {0}")]
    NoGenesisFile(String),
    /// This genesis file has another state than the database's chain starts with.
    #[error(
        "{0:?} is the genesis of another chain than the database's: name the file that `geth init` was given"
    )]
    OtherGenesis(PathBuf),
    /// The folder to take values from leads to the database that is being repaired.
    #[error("{0:?} is the database that is being repaired: name another copy to take values from")]
    SpareIsPatient(PathBuf),
    /// The engine's files use the named feature.
    #[error(
        "the database uses {0}, which is newer than this version of reknit can read: upgrade reknit"
    )]
    NewerFormat(String),
    /// The database in this folder is RocksDB, and the feature `rocksdb` is off.
    #[error(
        "{0:?} is a RocksDB database, such as Fukuii's, and this reknit was built without RocksDB: \
         build it with `--features rocksdb`, as docs/rocksdb.md says"
    )]
    NeedsRocksDb(PathBuf),
    /// The named flag was given for another client's database.
    #[error("{0} is for geth's blocks, and this database is Fukuii's: leave it out")]
    OnlyForGeth(&'static str),
    /// The engine's files are sound, but hold no state that can be checked.
    #[error("the engine's files are sound, but the state was not checked: {0}")]
    NoState(NoState),
    /// The start depends on something that cannot be read with certainty.
    #[error("no verdict, and nothing was changed: {0}")]
    Unknown(Unknown),
    /// The scope was cancelled.
    #[error("the check was interrupted")]
    #[non_exhaustive]
    Interrupted {
        /// Whether the next check of this database will carry on from here.
        is_saved: bool,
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
    /// The healer's queue, in reknit's data directory, failed.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// The healer failed, in the hash scheme.
    #[error(transparent)]
    Heal(#[from] reknit_heal::Error),
    /// A part of the check died, and again when it was retried.
    #[error("a part of the check {0}")]
    Died(#[from] Died),
}

impl Error {
    pub(crate) const INTERRUPTED: Self = Self::Interrupted { is_saved: false };

    pub(crate) fn write(error: reknit_lsm::Error) -> Self {
        match error {
            reknit_lsm::Error::Cancelled => Self::INTERRUPTED,
            other => Self::Write(other.into()),
        }
    }

    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }
}

/// `path` is a database's lock file, or the folder of one of its repairs.
fn client_of(path: &Path) -> &'static str {
    let is_fukuii = path.ancestors().take(3).any(|folder| folder.ends_with("rocksdb"));
    if is_fukuii { "Fukuii" } else { "geth" }
}

impl From<reknit_lsm::Error> for Error {
    fn from(error: reknit_lsm::Error) -> Self {
        match error {
            reknit_lsm::Error::Unsupported(feature) => {
                Self::NewerFormat(reknit_supervise::text::printable(feature.chars()))
            }
            reknit_lsm::Error::NoDatabase(folder) => Self::NoDatabase(folder),
            reknit_lsm::Error::Cancelled => Self::INTERRUPTED,
            other => Self::Read(other.into()),
        }
    }
}

impl From<io::Error> for Error {
    /// The freezer's errors name their files.
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::Interrupted => Self::INTERRUPTED,
            _ => Self::Read(error.into()),
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error.downcast::<Self>() {
            Ok(own) => *own,
            Err(other) => other
                .downcast::<reknit_lsm::Error>()
                .map_or_else(Self::Read, |error| (*error).into()),
        }
    }
}

impl From<reknit_sweep::Error> for Error {
    fn from(error: reknit_sweep::Error) -> Self {
        match error {
            reknit_sweep::Error::Store(error) => error.into(),
            _ => Self::INTERRUPTED,
        }
    }
}

/// Why a database holds no state that can be checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoState {
    /// A snap sync has begun and not ended.
    #[error(
        "geth has not finished its first sync, and until then the state has holes by design. Let \
         it finish, then check again"
    )]
    FirstSync,
    /// There is a flat state, and next to no trie.
    #[error(
        "it has a flat state and no trie, as a BSC fast node does. If this node was not set up \
         that way, its trie has been deleted"
    )]
    NoTrie,
    /// No block is recorded as the head.
    #[error("it has no head block, so it is new, or not geth's `chaindata`")]
    NoChain,
    /// The hash scheme's root is in a header, which could not be read.
    #[error(
        "the block header that names its root is neither in the database nor in the folder \
         `ancient` there. If geth runs with --datadir.ancient, name that folder with --ancient"
    )]
    NoHeader,
    /// The state is spread over two databases.
    #[error("it is split between `chaindata` and `chaindata/state`, which reknit cannot join")]
    SplitDatabase,
    /// geth's own version of the layout is newer than any that is known here.
    #[error("its layout is newer than this version of reknit can read: upgrade reknit")]
    NewerLayout,
    /// The state is a Verkle or binary trie.
    #[error("it is not a Merkle-Patricia trie")]
    OtherTrie,
    /// The chain's consensus hashes headers by a rule of its own.
    #[error(
        "its chain has a consensus such as QBFT or IBFT, which hashes headers by a rule that reknit \
         does not know"
    )]
    OtherHeaderRule,
    /// `geth snapshot prune-state` was interrupted, and geth will finish it when it starts.
    #[error(
        "a pruning was interrupted, and has left its file `statebloom.*.bf.gz` beside the database. \
         Leave that file there, start geth so that it finishes, then stop it and check again"
    )]
    Pruning,
    /// RocksDB refuses its files.
    #[error("RocksDB cannot open it")]
    Unopened,
    /// It is RocksDB, in a layout that is not known here.
    #[error("it is RocksDB without Fukuii's column families, and reknit knows no other layout")]
    NotFukuii,
    /// Fukuii's root is in a header, which could not be read.
    #[error(
        "the header of its best block, which names the root, is absent or unreadable. If Fukuii \
         has not begun to sync, start it; if it has, restore a backup"
    )]
    NoBestBlock,
    /// Fukuii's pruning mode shows only in its nodes, and there is none.
    #[error("it holds no trie node at all: let Fukuii sync, or restore a backup")]
    NoNodes,
}

/// Why there is no verdict on a start. None of these is damage, and nothing is written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unknown {
    /// The freezers are not in this folder, and no other was named.
    #[error(
        "the old blocks or the state history are not in {0:?}. If geth runs with --datadir.ancient, \
         run this again with --ancient and that folder. If it does not, they are lost: run it with \
         --ancient {0:?}"
    )]
    AncientNotFound(PathBuf),
    /// The freezer in this folder is flawless, and older than the database.
    #[error(
        "the blocks in {0:?} end before the database's begin, as in a copy that was left behind. If \
         geth runs with --datadir.ancient, run this again with --ancient and that folder. If it does \
         not, run it with --ancient {0:?}"
    )]
    AncientOutdated(PathBuf),
    /// The folder above this database is not geth's, so its journal may be elsewhere.
    #[error(
        "geth's journal belongs beside {0:?}, and none of geth's other files is there. If `chaindata` \
         is a link to this folder, name geth's data directory instead. If it is a copy, copy the \
         folder `triedb` beside it, or create that folder if there was none"
    )]
    InstanceNotFound(PathBuf),
    /// This file is the journal of an older BSC, in a form of its own.
    #[error(
        "{0:?} is the journal of an older BSC, which reknit cannot read. If your BSC no longer \
         writes that file, move it away, and run this again"
    )]
    OtherJournal(PathBuf),
    /// A file or an item has a version that is not known here.
    #[error("{what} has version {version}, which is newer than this reknit: upgrade reknit")]
    #[non_exhaustive]
    NewerVersion {
        /// Which file or item.
        what: String,
        /// Its version.
        version: u64,
    },
    /// A table of this name is shorter than the freezer's others, and belongs to no known client.
    #[error(
        "the freezer's table {0:?} is shorter than the others, and reknit knows no client that has \
         it. A client that uses it would cut every table to its length. If yours does not, move that \
         table's files away, and run this again"
    )]
    ShortTable(String),
}

impl From<Unknown> for Error {
    fn from(unknown: Unknown) -> Self {
        Self::Unknown(unknown)
    }
}
