//! Where healing gets its nodes and its target root.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use reknit::Node;
use reknit::devp2p::{Enode, EnodeSource, NodeKey};
use reknit::geth::Follower;
use reknit::heal::{AddSource, B256, Heal, Libp2pSource, NodeSource};
use reknit::net::PeerAddr;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::settings::Settings;
use crate::settings::values::{parse_endpoint, parse_hash};

/// A peer as an operator writes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Peer {
    Libp2p(PeerAddr),
    Enode(Enode),
}

impl Peer {
    /// The peer as a source that ends with `node`, and goes by its key.
    pub fn source(&self, node: &Node) -> Arc<dyn NodeSource> {
        match self {
            Self::Libp2p(peer) => {
                Arc::new(Libp2pSource::new(node.transport().clone(), peer.clone()))
            }
            Self::Enode(peer) => {
                let key =
                    node.identity().and_then(|identity| NodeKey::from_secret(identity.secret()));
                let key = key.unwrap_or_else(NodeKey::generate);
                Arc::new(EnodeSource::start(node.scope(), key, peer.clone()))
            }
        }
    }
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

/// The flags that `heal` and `run` share.
#[derive(Args)]
pub struct SourceFlags {
    /// The state root to heal
    #[arg(long, value_name = "HASH", value_parser = parse_hash)]
    root: Option<B256>,
    /// Take the root from this trusted Ethereum JSON-RPC endpoint, and move it as the chain grows
    #[arg(long, value_name = "URL", value_parser = parse_endpoint, conflicts_with = "root")]
    follow: Option<Url>,
    /// A peer: a multiaddr ending in /p2p/<id>, or an enode:// URL; repeat it for more
    #[arg(long = "peer", value_name = "PEER")]
    peers: Vec<Peer>,
}

impl SourceFlags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) {
        if self.root.is_some() || self.follow.is_some() {
            (settings.root, settings.follow) = (self.root, self.follow);
        }
        if !self.peers.is_empty() {
            settings.peers = self.peers;
        }
    }
}

pub fn libp2p_peers(peers: &[Peer]) -> Vec<PeerAddr> {
    let addresses = peers.iter().filter_map(|peer| match peer {
        Peer::Libp2p(peer) => Some(peer.clone()),
        Peer::Enode(_) => None,
    });
    addresses.collect()
}

/// Gives the healer the enode peers. The node's builder takes the others.
pub fn add_enode_peers(node: &Node, peers: &[Peer]) -> Result<()> {
    let healer = node.healer().context("the heal part is not running")?;
    for peer in peers.iter().filter(|peer| matches!(peer, Peer::Enode(_))) {
        healer.do_send(AddSource(peer.source(node)));
    }
    Ok(())
}

/// Sends the healer `request` for each further root of `follower`, until the node ends.
pub fn keep_following(
    node: &Node,
    mut follower: Follower,
    request: impl Fn(B256) -> Heal + 'static,
) -> Result<()> {
    let healer = node.healer().context("the heal part is not running")?.clone();
    node.scope().spawn(async move {
        while let Some(root) = follower.moved().await {
            healer.do_send(request(root));
        }
    });
    Ok(())
}
