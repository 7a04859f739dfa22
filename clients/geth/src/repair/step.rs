//! What a repair does outside the state and the engine's files.

use reknit_chain::{HistoryKind, Part, Pointer};
use serde::Serialize;

use crate::surroundings::SideFileKind;

/// One thing that a repair does to the blocks, the head, the state history or the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Writes one part of some blocks, each proved by the chain's own hashes.
    #[non_exhaustive]
    WriteBlocks {
        /// Which part.
        part: Part,
        /// Of how many blocks.
        count: u64,
    },
    /// Gives a table of a freezer a new index and meta file, and new data files where needed.
    #[non_exhaustive]
    RewriteTable {
        /// Its name.
        table: &'static str,
        /// Items that the index had lost, and that were found again in the data files.
        salvaged: u64,
        /// Items that no source has. They are left blank, so that geth keeps those after them.
        blanks: u64,
    },
    /// Sets a record of where the chain ends.
    #[non_exhaustive]
    SetPointer {
        /// Which record.
        name: Pointer,
        /// The number of the block that it will name.
        block: u64,
    },
    /// Moves the newest frozen blocks back to the key-value store, so that geth keeps them.
    #[non_exhaustive]
    Thaw {
        /// The first of them.
        first: u64,
        /// How many there are. With none, it only keeps geth from freezing them first.
        count: u64,
    },
    /// Writes the chain's configuration.
    WriteConfig,
    /// Sets `LastStateID`.
    #[non_exhaustive]
    SetDiskStateId {
        /// The id by which the state history knows the state on disk.
        id: u64,
    },
    /// Clears the flag of a snap sync, since the state is whole.
    ClearSyncFlag,
    /// Moves a damaged file aside that holds no chain data.
    #[non_exhaustive]
    MoveAside {
        /// What it holds.
        file: SideFileKind,
    },
    /// Takes keys that never change, such as preimages, from a copy.
    #[non_exhaustive]
    RestoreKeys {
        /// How many.
        count: u64,
    },
    /// Takes items of a history from a copy.
    #[non_exhaustive]
    RestoreHistory {
        /// Which history.
        history: HistoryKind,
        /// How many items.
        count: u64,
    },
    /// Writes the records by which geth finds states in its history.
    #[non_exhaustive]
    WriteStateIds {
        /// How many.
        count: u64,
    },
    /// Takes the journal from a copy that has the same state on disk.
    RestoreJournal,
    /// Has a history begin later, so that geth cannot roll back as far.
    #[non_exhaustive]
    TrimHistory {
        /// Which history.
        history: HistoryKind,
        /// How many states it can still roll back.
        kept: u64,
        /// How many it could before the damage, and no longer can.
        dropped: u64,
        /// Whether geth serves older states from the history, and so will lose those.
        is_archive: bool,
    },
    /// Drops the newest states of the journal. geth executes their blocks again.
    #[non_exhaustive]
    CutJournal {
        /// How many blocks geth will go back, if it finds a state.
        rewind: Option<u64>,
    },
    /// Writes the state of a block, from a peer or a copy, in place of one that geth cannot use.
    #[non_exhaustive]
    HealHead {
        /// The number of that block.
        block: u64,
    },
    /// Makes an older block the head. geth executes those after it again.
    #[non_exhaustive]
    SetBack {
        /// The number of the head.
        from: u64,
        /// The number of the newest block that has a state.
        to: u64,
    },
}
