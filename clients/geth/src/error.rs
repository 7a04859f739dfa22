//! The reasons, particular to geth, why a check or a repair gives no verdict. None is damage.

use std::path::PathBuf;

use reknit_driver::Error;
use reknit_trie::B256;
use serde::Serialize;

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
}

impl NoState {
    /// Whether geth has yet to sync, so that a start can lose nothing.
    pub(crate) fn is_by_design(self) -> bool {
        matches!(self, Self::FirstSync | Self::NoChain)
    }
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

/// Something that the operator has named belongs to another chain than the database.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Mismatch {
    /// This freezer starts with another genesis.
    #[error(
        "the blocks in {0:?} are of another chain than the database: name the folder that geth \
         gets as --datadir.ancient with --ancient"
    )]
    Freezer(PathBuf),
    /// The endpoint that gives newer roots follows another chain.
    #[error(
        "the endpoint to follow is on another chain: its genesis is {endpoint}, and the database's \
         is {database}. Leave it out, or name one of this chain"
    )]
    #[non_exhaustive]
    Endpoint {
        /// The hash of the endpoint's first block.
        endpoint: B256,
        /// That of the database's.
        database: B256,
    },
    /// This genesis file has another state than the database's chain starts with.
    #[error(
        "{0:?} is the genesis of another chain than the database's: name the file that `geth init` \
         was given"
    )]
    Genesis(PathBuf),
}

impl From<NoState> for Error {
    fn from(reason: NoState) -> Self {
        Self::NoState(reason.into())
    }
}

impl From<Unknown> for Error {
    fn from(reason: Unknown) -> Self {
        Self::Unknown(reason.into())
    }
}

impl From<Mismatch> for Error {
    fn from(reason: Mismatch) -> Self {
        Self::Client(reason.into())
    }
}
