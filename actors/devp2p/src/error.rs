//! Why a connection failed or ended, in words for an operator.

use std::io;

use crate::reason::Reason;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the connection broke: {0}")]
    Io(#[from] io::Error),
    #[error(
        "it hung up during the handshake: the key in the enode URL may not be its own, or it may \
         refuse this address"
    )]
    Refused,
    #[error("it did not finish the handshake in time")]
    HandshakeTimeout,
    /// What answered the key exchange is not RLPx. Anyone who holds the port can cause this.
    #[error("{0}; the port in the enode URL may not be its own")]
    BadHandshake(Box<Self>),
    #[error("a frame fails its MAC")]
    BadMac,
    #[error("it closed the connection")]
    Closed,
    #[error("it fell silent")]
    Silent,
    #[error("it stopped reading what we send")]
    Stalled,
    #[error("it disconnected: {0}")]
    Disconnected(Reason),
    #[error("it does not offer eth/68 or eth/69; it offers {offered:?}")]
    Incompatible { offered: String },
    #[error("it offers only snap/2, which the next connection will use")]
    OnlySnap2,
    #[error("it sent {what} of {size} bytes, over the limit of {limit}")]
    TooLarge { what: &'static str, size: usize, limit: usize },
    #[error("it broke the protocol: {0}")]
    Breach(&'static str),
    #[error("it sent malformed RLP: {0}")]
    Rlp(#[from] alloy_rlp::Error),
    #[error("it sent a malformed reply: {0}")]
    BadReply(alloy_rlp::Error),
}

impl Error {
    /// Whether the peer broke the protocol, in bytes that only the owner of its key could send.
    ///
    /// A ban lasts, so a mistyped URL, a bad link or someone on the path must never bring one.
    pub fn is_violation(&self) -> bool {
        match self {
            Self::TooLarge { .. } | Self::Breach(_) | Self::Rlp(_) | Self::BadReply(_) => true,
            // Nothing shows who sent these.
            Self::BadHandshake(_) | Self::BadMac => false,
            // An honest peer can be down, slow, full or set up without snap.
            Self::Connect(_)
            | Self::Io(_)
            | Self::Refused
            | Self::HandshakeTimeout
            | Self::Closed
            | Self::Silent
            | Self::Stalled
            | Self::Disconnected(_)
            | Self::OnlySnap2
            | Self::Incompatible { .. } => false,
        }
    }

    /// The same failure, met before the peer has proved who it is.
    pub fn unauthenticated(self) -> Self {
        if self.is_violation() { Self::BadHandshake(Box::new(self)) } else { self }
    }

    /// Refuses `size` if it is over `limit`.
    pub fn check_size(what: &'static str, size: usize, limit: usize) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { what, size, limit }) } else { Ok(()) }
    }
}
