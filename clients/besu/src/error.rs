//! Why only the engine's files of a Besu were checked.

use reknit_driver::Error;
use serde::Serialize;

/// Why a database holds no state that can be checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoState {
    /// `syncFolder` has the notes of a snap sync.
    #[error("Besu has not finished its snap sync: start it, and let it finish")]
    Syncing,
    /// It has no block, and no note that names one.
    #[error("it has no chain: if Besu has never run, start it; if it has, restore a backup")]
    NoChain,
}

impl From<NoState> for Error {
    fn from(reason: NoState) -> Self {
        Self::NoState(reason.into())
    }
}
