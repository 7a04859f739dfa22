//! What a check found, and what it did not look at, in the terms that all clients share.

use std::path::PathBuf;

use alloy_primitives::B256;
use reknit_lsm::{Damage, Engine};
use serde::{Serialize, Serializer};

use crate::counts::FaultCounts;
use crate::details::Details;

/// The result of a check.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// The folder of the engine's files.
    pub database: PathBuf,
    /// The client or fork, as `--json` has it, such as `geth`, `bsc` or `fukuii`.
    pub client: &'static str,
    /// The same, as a sentence has it.
    pub client_name: &'static str,
    /// The engine that wrote the files.
    pub engine: Engine,
    /// How the state is keyed, such as `path` or `hash`. None if no state was found.
    pub scheme: Option<&'static str>,
    /// The root of the state on disk. None if no state was found.
    pub root: Option<B256>,
    /// What the client will do when it is started. None if that could not be modelled.
    pub start: Option<Start>,
    /// Whether it left out one half on request, so that it cannot vouch for a start.
    pub is_partial: bool,
    /// Whether reknit does not know the client's keys, and has checked only the engine's files.
    pub is_engine_only: bool,
    /// Whether it read only what a start depends on, and the suspect files.
    pub is_quick: bool,
    /// Whether the client may have been running. [`Self::start`] is then that after a crash.
    pub is_live: bool,
    /// Whether the files were as an earlier check proved them, so that checksums sufficed.
    pub is_by_checksums: bool,
    /// Whether it carried on from an interrupted check.
    pub resumed: bool,
    /// Trie nodes read in this run.
    pub nodes_read: u64,
    /// How long this run took.
    pub seconds: f64,
    /// All that was found, by kind.
    pub faults: FaultCounts,
    /// What is wrong with the engine's files.
    pub damage: Vec<Damage>,
    /// What was read, and what is worth knowing though it is no damage. One sentence each.
    pub overview: Vec<String>,
    /// The first faults of each kind outside the engine's files. One line each.
    pub fault_lines: Vec<String>,
    /// A file with each fault of the state as a line of JSON, if there are any and it could be kept.
    pub fault_list: Option<PathBuf>,
    /// Faults that are counted, but that the list had no room for.
    pub unlisted: u64,
    /// Keys, files and settings that no known client has. They are left as they are.
    pub unknown: Vec<String>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Term>,
    /// If no repair can help: why, and what to do instead.
    pub beyond_repair: Option<String>,
    /// What only this client has, such as `geth::CheckDetails`.
    pub details: Details,
}

impl Report {
    /// Whether all that was checked is sound, and the client will start and keep what it has.
    pub fn is_complete(&self) -> bool {
        self.faults.is_zero()
    }

    /// Why the client must not be started.
    pub fn hazards(&self) -> impl Iterator<Item = &Term> {
        self.start.iter().flat_map(|start| &start.hazards)
    }

    /// What a plan that leaves `left` would cost a node that is safe to start now. It continues
    /// "the node would".
    #[doc(hidden)]
    pub fn loss_in<'a>(&self, left: &'a Self) -> Option<&'a str> {
        // Damaged files hide what their lost keys were, and the engine may not even open them.
        if self.faults.files > 0 || self.hazards().next().is_some() {
            return None;
        }
        left.hazards().next().map(|hazard| hazard.phrase.as_str())
    }
}

/// What a client will do when it is started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Start {
    /// The block that it will start from, or None if it will not start.
    pub starts_at: Option<u64>,
    /// How many blocks it goes back from its head, to one whose state it has.
    pub rewind: u64,
    /// How many blocks after [`Self::starts_at`] it will delete, at most.
    pub erases: u64,
    /// Why it must not be started; each phrase continues "it would". With none, it loses no more
    /// than a crash normally costs.
    pub hazards: Vec<Term>,
}

/// One entry of a client's vocabulary: a word for scripts, and a phrase for people. It serialises
/// as the word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    /// As `--json` has it.
    pub word: String,
    /// As a sentence has it.
    pub phrase: String,
}

impl Term {
    /// `variant` is a variant of the client's own enum, which serialises as the word.
    pub fn new(variant: impl Serialize, phrase: impl Into<String>) -> Self {
        let word = serde_json::to_value(variant).and_then(serde_json::from_value);
        Self { word: word.expect("a unit variant serialises as a string"), phrase: phrase.into() }
    }
}

impl Serialize for Term {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.word.serialize(serializer)
    }
}
