//! Peers, in flags and in the file alike.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use reknit::devp2p::Enode;
use reknit::net::PeerAddr;
use serde::{Deserialize, Serialize};

/// A peer as an operator writes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Peer {
    Libp2p(PeerAddr),
    Enode(Enode),
}

impl FromStr for Peer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_enode = text.to_ascii_lowercase().contains("enode:");
        Ok(if is_enode { Self::Enode(text.parse()?) } else { Self::Libp2p(text.parse()?) })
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
            Self::Enode(peer) => peer.fmt(f),
        }
    }
}

impl From<Peer> for String {
    fn from(peer: Peer) -> Self {
        peer.to_string()
    }
}

pub fn libp2p_peers(peers: &[Peer]) -> Vec<PeerAddr> {
    let addresses = peers.iter().filter_map(|peer| match peer {
        Peer::Libp2p(peer) => Some(peer.clone()),
        Peer::Enode(_) => None,
    });
    addresses.collect()
}

pub fn enode_peers(peers: &[Peer]) -> Vec<Enode> {
    let enodes = peers.iter().filter_map(|peer| match peer {
        Peer::Libp2p(_) => None,
        Peer::Enode(peer) => Some(peer.clone()),
    });
    enodes.collect()
}
