//! Why the state in a Fukuii's database was not checked.

use reknit_driver::Error;
use serde::Serialize;

/// Why a database holds no state that can be checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoState {
    /// It keeps its trie by path, as only newer versions can.
    #[error("its layout is newer than this version of reknit can read: upgrade reknit")]
    NewerLayout,
    /// Its manifest has dropped a column family that Fukuii needs.
    #[error("it lacks one of Fukuii's column families")]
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

impl From<NoState> for Error {
    fn from(reason: NoState) -> Self {
        Self::NoState(reason.into())
    }
}
