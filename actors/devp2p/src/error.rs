//! Why a connection failed or ended, in words for an operator.

use std::io;

use crate::message::Reason;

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
    #[error("it closed the connection")]
    Closed,
    #[error("it fell silent")]
    Silent,
    #[error("it stopped reading what we send")]
    Stalled,
    #[error("it disconnected: {0}")]
    Disconnected(Reason),
    #[error("it does not offer {wanted}; it offers {offered:?}")]
    Incompatible { wanted: &'static str, offered: String },
    #[error("it sent {what} of {size} bytes, over the limit of {limit}")]
    TooLarge { what: &'static str, size: usize, limit: usize },
    #[error("it broke the protocol: {0}")]
    Breach(&'static str),
    #[error("it sent malformed RLP: {0}")]
    Rlp(#[from] alloy_rlp::Error),
    #[error("it sent a malformed snap reply: {0}")]
    BadReply(alloy_rlp::Error),
}

impl Error {
    /// Refuses `size` if it is over `limit`.
    pub fn check_size(what: &'static str, size: usize, limit: usize) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { what, size, limit }) } else { Ok(()) }
    }
}
