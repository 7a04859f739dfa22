//! Why a node's request gets an error.

use serde::{Deserialize, Serialize};

/// The kinds of request that get no signature.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unsigned {
    /// It is no request that CometBFT makes, or it is too long.
    Malformed,
    /// It is for another chain.
    OtherChain,
    /// It asks for raw bytes to be signed, which would pass the mark.
    RawBytes,
    /// It is below the mark. The slower of two nodes often is.
    Regression,
    /// Something else was signed at its height, round and step.
    Conflict,
    /// The key is frozen.
    Frozen,
    /// Nothing forbade it, but too few guardians gave their shares in time.
    Missed,
}

/// The error that a node is sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{text}")]
pub(crate) struct Refusal {
    pub kind: Unsigned,
    pub text: String,
}

impl Refusal {
    pub fn new(kind: Unsigned, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    pub fn malformed(cause: impl std::fmt::Display) -> Self {
        Self::new(Unsigned::Malformed, format!("a malformed request: {cause}"))
    }
}
