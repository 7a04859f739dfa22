//! What a repair does outside the state and the engine's files.

use reknit_chain::{Part, Pointer};
use serde::Serialize;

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
    /// Drops the oldest items of the state history, so that geth cannot roll back that far.
    #[non_exhaustive]
    TrimHistory {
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
    /// Writes the head's state, from a peer or a copy, so that geth need not go back.
    #[non_exhaustive]
    HealHead {
        /// The number of the head.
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
