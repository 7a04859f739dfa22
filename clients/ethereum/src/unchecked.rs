//! The words for what a check did not look at.

use reknit_driver::Term;
use serde::Serialize;

/// How much of the flat state was compared with the trie. None of these is damage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FlatState {
    /// All of it, except below damaged nodes.
    Checked,
    /// Only the part that the client has built so far.
    Unfinished,
    /// There is none that the client would use.
    Absent,
    /// It belongs to another root, whose trie is not on disk, or only in part.
    OtherRoot,
}

/// Something that a check did not look at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unchecked {
    /// The trie, the flat state and the code.
    State,
    /// All that lies below a damaged trie node.
    BelowHoles,
    /// The flat state, or a part of it: see [`FlatState`].
    Flat,
    /// The changes of the newest blocks, which the client keeps apart from the state on disk.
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

impl Unchecked {
    /// With the phrase that holds for every client.
    pub fn term(self) -> Term {
        let phrase = match self {
            Self::State => "the trie, the flat state and code",
            Self::BelowHoles => "all below the damaged nodes",
            Self::Flat => "the flat state, as there is none in use",
            Self::Journal => "the journal of the newest states",
            Self::Blocks => "blocks and receipts",
            Self::History => "the state history",
            Self::Indexes => "the indexes of transactions and logs",
            Self::OldStates => "the values of states that are older than a reorg reaches",
            Self::ForkTypes => "bodies and receipts with a fork's own types of transaction",
            Self::OtherTables => "what no hash proves in the freezer's other tables",
            Self::Unknown => "what is named above as unknown",
        };
        Term::new(self, phrase)
    }
}
