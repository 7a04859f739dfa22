//! The faults outside the state on disk and the engine's files.

use reknit_chain::{HistoryKind, Index, Part, Pointer};
use reknit_freezer::Flaw;
use serde::Serialize;

/// A fault outside the state on disk and the engine's files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChainFault {
    /// One part of adjoining blocks is missing or wrong.
    #[non_exhaustive]
    Blocks {
        /// Which part.
        part: Part,
        /// The first block.
        first: u64,
        /// The last block.
        last: u64,
    },
    /// geth has erased the oldest bodies and receipts, on finding a table of the freezer empty.
    #[non_exhaustive]
    ErasedBodies {
        /// The first block that still has them.
        before: u64,
    },
    /// geth would cut or refuse a table of a freezer.
    #[non_exhaustive]
    Table {
        /// Its name.
        table: &'static str,
        /// What is wrong with it.
        flaw: Flaw,
    },
    /// A record of where the chain ends is absent, leads nowhere or is out of date.
    #[non_exhaustive]
    Pointer {
        /// Which record.
        name: Pointer,
    },
    /// The chain's configuration is lost or out of date.
    #[non_exhaustive]
    Config {
        /// What is wrong with it.
        flaw: ConfigFlaw,
    },
    /// `LastStateID` is not the id by which the state history knows the state on disk.
    #[non_exhaustive]
    DiskStateId {
        /// What it says.
        stored: u64,
        /// What it should say.
        right: u64,
    },
    /// The flag of a running snap sync is set, though the state is whole.
    SyncFlag,
    /// An index lacks entries, or has wrong ones.
    #[non_exhaustive]
    Index {
        /// Which index.
        index: Index,
    },
    /// geth will find no state for the head or a block before it, and go back to the genesis.
    HeadState,
    /// The root node of the genesis state is lost, by which geth tells the hash scheme.
    GenesisState,
    /// The states of adjoining blocks lack nodes or code. A reorg or an archive needs them.
    #[non_exhaustive]
    OldStates {
        /// The first block.
        first: u64,
        /// The last block.
        last: u64,
    },
    /// The state under the flat state's journal is damaged. A crash or a reorg needs it.
    FlatBase,
    /// Adjoining items of a history cannot be used.
    #[non_exhaustive]
    History {
        /// Which history.
        history: HistoryKind,
        /// The first item.
        first: u64,
        /// The last item.
        last: u64,
    },
    /// A history ends before the state, or starts after it.
    #[non_exhaustive]
    HistoryGap {
        /// Which history.
        history: HistoryKind,
        /// The state's id.
        state: u64,
        /// The id at which the history starts.
        start: u64,
        /// The id at which it ends.
        end: u64,
    },
    /// The records by which geth finds adjoining states in its history are lost.
    #[non_exhaustive]
    StateIds {
        /// The first id.
        first: u64,
        /// The last id.
        last: u64,
    },
    /// The journal is unreadable from a layer on, or holds a value that its own roots contradict.
    #[non_exhaustive]
    Journal {
        /// The first such layer. 0 is the write buffer, and each later one a block.
        layer: usize,
    },
}

/// What is wrong with a chain's configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConfigFlaw {
    /// It is absent or unreadable.
    Missing,
    /// The newest header is of a fork that it lacks.
    Outdated,
    /// A damaged file may have held a newer one.
    Doubted,
}
