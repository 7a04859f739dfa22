//! Where healing gets its nodes and its target root.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use clap::Args;
use reknit::heal::B256;
use reknit::net::PeerAddr;
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

/// A peer as an operator writes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Peer {
    Libp2p(PeerAddr),
}

impl FromStr for Peer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::Libp2p(text.parse()?))
    }
}

impl TryFrom<String> for Peer {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Libp2p(peer) => peer.fmt(f),
        }
    }
}

impl From<Peer> for String {
    fn from(peer: Peer) -> Self {
        peer.to_string()
    }
}

/// The flags that `heal` and `run` share.
#[derive(Args)]
pub struct SourceFlags {
    /// The state root to heal
    #[arg(long, value_name = "HASH", value_parser = parse_hash)]
    root: Option<B256>,
    /// A peer: a multiaddr ending in /p2p/<id>; repeat it for more
    #[arg(long = "peer", value_name = "PEER")]
    peers: Vec<Peer>,
}

impl SourceFlags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) {
        settings.root = self.root.or(settings.root);
        if !self.peers.is_empty() {
            settings.peers = self.peers;
        }
    }
}

pub fn libp2p_peers(peers: &[Peer]) -> Vec<PeerAddr> {
    peers.iter().map(|Peer::Libp2p(peer)| peer.clone()).collect()
}

/// With or without `0x`, in any case.
pub fn parse_hash(text: &str) -> Result<B256, String> {
    text.trim()
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| format!("{text:?} is not a hash of 64 hex digits"))
}
