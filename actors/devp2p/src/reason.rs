//! The reason in a Disconnect message, in words for an operator.

use std::fmt;

/// Why a peer disconnected, if it said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reason(pub Option<u8>);

impl Reason {
    pub const TOO_MANY_PEERS: Self = Self(Some(4));
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            None => "it gave no reason",
            Some(0) => "it chose to drop us",
            Some(1) => "it had a network error",
            Some(2) => "it says that we broke the protocol",
            Some(3) => "it has no use for us, which a full geth also says to make room",
            Some(4) => "it has too many peers",
            Some(5) => "it is already connected to our key",
            Some(6) => "it speaks another version of RLPx",
            Some(7) => "it finds our key invalid",
            Some(8) => "it is shutting down",
            Some(9) => "it expected another key",
            Some(10) => "it has the same key as we do",
            Some(11) => "it waited too long for us",
            Some(16) => "it objects to our eth or snap messages",
            Some(other) => return write!(f, "reason {other}"),
        })
    }
}
