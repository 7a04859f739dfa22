//! What a line of geth's can mean.

use serde::Serialize;

/// What a line shows. A cause comes before its consequences, and damage before what is none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// A repair was stopped while it kept geth out of the database.
    InterruptedRepair,
    /// A table, log or manifest of Pebble or LevelDB is damaged or lost.
    EngineFiles,
    /// The ancient folder is empty, or belongs to another database.
    WrongAncient,
    /// A table of the chain freezer is damaged, or ends before the newer blocks begin.
    Freezer,
    /// The oldest bodies and receipts are gone, at a block where geth never prunes.
    ErasedBodies,
    /// A header, body, receipt, canonical hash or head pointer is lost or altered.
    LostBlock,
    /// The stored configuration is lost, or is of another chain than geth's flags name.
    OtherGenesis,
    /// geth takes a snap sync to be running, and will not use its state.
    WaitsForSync,
    /// The state history is damaged, or ends before the state on disk.
    StateHistory,
    /// geth could not use its journal of the newest states.
    Journal,
    /// A trie node is lost or altered, in a state that geth could open.
    TrieNode,
    /// A contract's code is lost.
    Code,
    /// geth has no state for its head block.
    HeadState,
    /// The flat state differs from the trie.
    FlatState,
    /// The index of logs, or an archive's index of its history, is damaged.
    Index,
    /// A header that a sync had downloaded is lost.
    Downloads,
    /// geth dropped its flat state, or found none, and generates it from the trie.
    StaleFlatState,
    /// geth cut a freezer table back at start.
    Truncation,
    /// The operating system could not read or write the disk.
    DiskFault,
    /// A block did not execute to the result in its header.
    BadBlock,
    /// The disk is full.
    DiskFull,
    /// The blob pool or the list of known peers is damaged.
    SideFile,
    /// The secret that geth shares with its consensus client is malformed.
    Secret,
    /// Another process has the database open.
    InUse,
    /// The operating system refused geth a file or memory.
    Refused,
    /// `--history.chain` asks for a pruning that the database has not had.
    NotPruned,
    /// geth's flags or version do not fit the database.
    Settings,
    /// A request named a state that geth does not have. It may be an old one, or the head's.
    AbsentState,
    /// The oldest bodies and receipts are gone, on purpose or not.
    PrunedTail,
    /// An interrupted pruning has left its file, for a state that geth no longer has.
    LeftoverPruning,
    /// geth may not have stopped cleanly.
    UncleanStop,
    /// A request named history that was pruned.
    PrunedHistory,
}

/// The part of the database that a line shows to be damaged, in the words of `check`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Damage {
    /// Trie nodes.
    Nodes,
    /// Contract code.
    Codes,
    /// The flat state.
    Flat,
    /// The storage engine's files.
    Files,
    /// Headers, bodies and receipts.
    Blocks,
    /// The state history or the journal.
    History,
    /// An index that geth can build again.
    Indexes,
    /// The head has no state.
    Head,
    /// The error has a cause other than damage.
    None,
    /// The line cannot tell.
    Unknown,
}

impl Cause {
    /// What it shows to be damaged.
    pub fn damage(self) -> Damage {
        match self {
            Self::InterruptedRepair | Self::EngineFiles => Damage::Files,
            Self::WrongAncient
            | Self::Freezer
            | Self::ErasedBodies
            | Self::LostBlock
            | Self::Downloads
            | Self::Truncation => Damage::Blocks,
            Self::Index => Damage::Indexes,
            Self::StateHistory | Self::Journal => Damage::History,
            Self::TrieNode => Damage::Nodes,
            Self::Code => Damage::Codes,
            Self::HeadState | Self::WaitsForSync => Damage::Head,
            Self::FlatState | Self::StaleFlatState => Damage::Flat,
            Self::DiskFull
            | Self::SideFile
            | Self::Secret
            | Self::InUse
            | Self::Refused
            | Self::NotPruned
            | Self::Settings
            | Self::LeftoverPruning
            | Self::PrunedHistory => Damage::None,
            Self::DiskFault
            | Self::OtherGenesis
            | Self::BadBlock
            | Self::AbsentState
            | Self::PrunedTail
            | Self::UncleanStop => Damage::Unknown,
        }
    }

    /// Whether importing a block shows that geth has got over it.
    pub(super) fn ends_with_an_import(self) -> bool {
        matches!(
            self,
            Self::InterruptedRepair
                | Self::WrongAncient
                | Self::OtherGenesis
                | Self::WaitsForSync
                | Self::Downloads
                | Self::SideFile
                | Self::Secret
                | Self::NotPruned
                | Self::StateHistory
                | Self::Journal
                | Self::HeadState
                | Self::StaleFlatState
                | Self::Truncation
                | Self::DiskFull
                | Self::InUse
                | Self::Refused
                | Self::Settings
        )
    }
}
