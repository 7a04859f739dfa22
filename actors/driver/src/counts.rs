//! Faults by kind. The kinds are the same for every client, since scripts rely on them.

use std::fmt;
use std::ops::AddAssign;

use serde::Serialize;

use crate::words::count;

/// Faults by kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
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
    /// Whether there is no fault of any kind.
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// Each count, with the name of its field.
    pub fn by_kind(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let Self { nodes, codes, flat, files, blocks, history, metadata, indexes } = *self;
        let names = ["nodes", "codes", "flat", "files", "blocks", "history", "metadata", "indexes"];
        names.into_iter().zip([nodes, codes, flat, files, blocks, history, metadata, indexes])
    }
}

impl AddAssign for FaultCounts {
    fn add_assign(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.codes += other.codes;
        self.flat += other.flat;
        self.files += other.files;
        self.blocks += other.blocks;
        self.history += other.history;
        self.metadata += other.metadata;
        self.indexes += other.indexes;
    }
}

impl fmt::Display for FaultCounts {
    /// The counts that are not zero, such as "1 file of the engine, 3 trie nodes".
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [
            (self.files, "file", " of the engine"),
            (self.nodes, "trie node", ""),
            (self.codes, "code", ""),
            (self.flat, "value", " of the flat state"),
            (self.blocks, "fault", " in the blocks"),
            (self.history, "fault", " in the state history or the journal"),
            (self.metadata, "fault", " in the client's own notes"),
            (self.indexes, "fault", " in the indexes"),
        ];
        let found = kinds.into_iter().filter(|(number, ..)| *number > 0);
        let phrases: Vec<String> =
            found.map(|(number, noun, rest)| count(number, noun) + rest).collect();
        formatter.write_str(&phrases.join(", "))
    }
}
