//! The kinds of readable data that a repair gives up only when it is told to.

use std::fmt;

use serde::Serialize;

/// Readable data that a repair may give up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Discard {
    /// Items of a history that come before a lost one, or that do not lead to the new state.
    History,
    /// The writes that follow lost ones in the engine's logs.
    Logs,
    /// A state that cannot be mended, for an older one that a source has.
    State,
    /// Blocks that the client would erase when it goes back. They are saved in a file.
    Blocks,
    /// The chain's lost configuration, for one that may be older.
    Config,
}

impl Discard {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::History, Self::Logs, Self::State, Self::Blocks, Self::Config];

    /// Its word after `--discard`.
    pub fn name(self) -> &'static str {
        match self {
            Self::History => "history",
            Self::Logs => "logs",
            Self::State => "state",
            Self::Blocks => "blocks",
            Self::Config => "config",
        }
    }
}

impl fmt::Display for Discard {
    /// What giving it up costs.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::History => "gives up the older state history, which an archive node serves old states from",
            Self::Logs => "gives up the newest writes, as a power cut would",
            Self::State => "gives up this state for an older one, from which the blocks are executed again",
            Self::Blocks => "lets the newest blocks be erased, and saves them in a file",
            Self::Config => "takes a configuration that may be older than the lost one. The client goes back to any fork that it lacks, so use the output of `dumpgenesis` from the binary that will run",
        })
    }
}
