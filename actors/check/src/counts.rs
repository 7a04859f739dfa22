//! The words in which a check sums up what it found, and what it did not look at.

use serde::Serialize;

use crate::start::{Hazard, Start};

/// Faults by kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FaultCounts {
    /// Trie nodes.
    pub nodes: u64,
    /// Codes. One that accounts share counts once, up to 20,000 codes.
    pub codes: u64,
    /// Accounts and slots of the flat state.
    pub flat: u64,
    /// Files of the engine.
    pub files: u64,
    /// Blocks with any faulty part, and flaws of the freezer's tables.
    pub blocks: u64,
    /// Items of the state history, a gap in it, flaws of its tables, and a wrong journal.
    pub history: u64,
    /// The client's own notes, such as its configuration and head pointers, and its side files.
    pub metadata: u64,
    /// Indexes that lack entries or have wrong ones.
    pub indexes: u64,
}

impl FaultCounts {
    pub(crate) fn add(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.codes += other.codes;
        self.flat += other.flat;
        self.blocks += other.blocks;
        self.history += other.history;
        self.metadata += other.metadata;
        self.indexes += other.indexes;
    }

    /// Whether there is no fault of any kind.
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// Counts a hazard that no fault explains, so that a start that is not safe is never complete.
    pub(crate) fn account_for(&mut self, start: &Start) {
        let Some(hazard) = start.hazards.first().filter(|_| self.is_zero()) else { return };
        match hazard {
            Hazard::Engine => self.files += 1,
            Hazard::History | Hazard::ErasesHistory => self.history += 1,
            Hazard::WrongScheme => self.nodes += 1,
            Hazard::Config | Hazard::SideFile | Hazard::WaitsForSync => self.metadata += 1,
            _ => self.blocks += 1,
        }
    }

    /// Each count, with the name of its field.
    pub fn by_kind(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let Self { nodes, codes, flat, files, blocks, history, metadata, indexes } = *self;
        let names = ["nodes", "codes", "flat", "files", "blocks", "history", "metadata", "indexes"];
        names.into_iter().zip([nodes, codes, flat, files, blocks, history, metadata, indexes])
    }
}

/// How much of the flat state was compared with the trie. None of these is damage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FlatState {
    /// All of it, except below damaged nodes.
    Checked,
    /// Only the part that geth has built so far.
    Unfinished,
    /// There is none that geth would use.
    Absent,
    /// It belongs to another root, whose trie is not on disk, or only in part.
    OtherRoot,
}

/// Something that a check did not look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unchecked {
    /// The trie, the flat state and the code: see [`NoState`].
    State,
    /// All that lies below a damaged trie node.
    BelowHoles,
    /// The flat state, or a part of it: see [`FlatState`].
    Flat,
    /// The changes of the newest blocks, which geth keeps apart from the state on disk.
    Journal,
    /// Headers, bodies and receipts, beyond the checksums of the engine's files.
    Blocks,
    /// The state history.
    History,
    /// The indexes of transactions and logs, beyond the checksums of the engine's files.
    Indexes,
    /// The values of states that are older than a reorg reaches.
    OldStates,
    /// The bodies or receipts of a fork whose rules are not known here.
    ForkTypes,
    /// What nothing proves in a fork's own tables, and tables that the client no longer keeps.
    OtherTables,
    /// Keys, files and settings that no known client has: see `Report::unknown`.
    Unknown,
}
