//! Where healing gets its nodes and its target root.

use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use reknit::Node;
use reknit::devp2p::{Enode, EnodeSource, NodeKey};
use reknit::geth::Follower;
use reknit::heal::{AddSource, B256, Heal, Libp2pSource, NodeSource};
use url::Url;

use crate::settings::Settings;
use crate::settings::peer::Peer;
use crate::settings::values::{parse_endpoint, parse_hash};

/// The peer as a source that ends with `node`, and goes by its key.
pub fn source(peer: &Peer, node: &Node) -> Arc<dyn NodeSource> {
    match peer {
        Peer::Libp2p(peer) => Arc::new(Libp2pSource::new(node.transport().clone(), peer.clone())),
        Peer::Enode(peer) => Arc::new(enode_source(peer, node)),
    }
}

/// The same for an Ethereum client, which has blocks too.
pub fn enode_source(peer: &Enode, node: &Node) -> EnodeSource {
    let key = node.identity().and_then(|identity| NodeKey::from_secret(identity.secret()));
    let key = key.unwrap_or_else(NodeKey::generate);
    EnodeSource::start(node.scope(), key, peer.clone())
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
            settings.root = self.root;
            settings.follow = self.follow;
        }
        if !self.peers.is_empty() {
            settings.peers = self.peers;
        }
    }
}

/// Gives the healer the enode peers. The node's builder takes the others.
pub fn add_enode_peers(node: &Node, peers: &[Peer]) -> Result<()> {
    let healer = node.healer().context("the heal part is not running")?;
    for peer in peers.iter().filter(|peer| matches!(peer, Peer::Enode(_))) {
        healer.do_send(AddSource(source(peer, node)));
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
