//! A request to a peer, in either protocol that a connection carries.

use crate::message::{Greeting, STATUS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Eth,
    Snap,
}

/// Its reply has the next message code, and starts with the same `id`.
#[derive(Debug, Clone)]
pub struct Call {
    pub protocol: Protocol,
    /// Within the protocol.
    pub code: u8,
    pub id: u64,
    pub body: Vec<u8>,
}

impl Call {
    /// The frame body for a peer, unless it lacks the protocol.
    pub fn frame(&self, peer: &Greeting) -> Option<Vec<u8>> {
        let offset = match self.protocol {
            Protocol::Eth => STATUS,
            Protocol::Snap => peer.snap.map(|_| peer.eth.snap_offset())?,
        };
        Some(peer.pack(offset + u64::from(self.code), &self.body))
    }
}
