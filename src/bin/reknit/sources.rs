//! Where healing gets its nodes and its target root.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use reknit::Node;
use reknit::devp2p::{Bootnode, Chain, EnodeSource, NodeKey, PeerSetup, PeerTable};
use reknit::follow::Follower;
use reknit::heal::{B256, Heal, Libp2pSource, NodeSource};
use url::Url;

use crate::settings::Settings;
use crate::settings::peer::{Peer, enode_peers};
use crate::settings::values::{parse_endpoint, parse_hash};

/// Long enough for twenty dials of a full geth, or two of a Nethermind.
const PUBLIC_PATIENCE: Duration = Duration::from_secs(600);

/// The peer as a source that ends with `node`, and goes by its key.
pub fn source(peer: &Peer, node: &Node) -> Arc<dyn NodeSource> {
    match peer {
        Peer::Libp2p(peer) => Arc::new(Libp2pSource::new(node.transport().clone(), peer.clone())),
        Peer::Enode(peer) => Arc::new(EnodeSource::start(node.scope(), key_of(node), peer.clone())),
    }
}

fn key_of(node: &Node) -> NodeKey {
    let key = node.identity().and_then(|identity| NodeKey::from_secret(identity.secret()));
    key.unwrap_or_else(NodeKey::generate)
}

/// A table of the enodes among `peers` and of those found from `bootnodes`, unless there are none.
pub fn peer_table(
    node: &Node,
    settings: &Settings,
    peers: &[Peer],
    bootnodes: Vec<Bootnode>,
) -> Option<PeerTable> {
    let mut setup = PeerSetup::default();
    setup.named = enode_peers(peers);
    setup.bootnodes = bootnodes;
    setup.target = settings.discovery.target_peers;
    setup.dns_server = settings.discovery.dns_server;
    let is_needed = !setup.named.is_empty() || !setup.bootnodes.is_empty();
    is_needed.then(|| PeerTable::start(node.scope(), key_of(node), setup))
}

/// How long to wait while no peer yields anything, if no flag says. Public peers are mostly full.
pub fn patience(settings: &Settings, peers: &[Peer], discovers: bool) -> Duration {
    let is_public = discovers || enode_peers(peers).iter().any(|peer| !peer.is_local());
    let is_default = settings.give_up_after == Settings::default().give_up_after;
    if is_public && is_default { PUBLIC_PATIENCE } else { settings.give_up_after }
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
    /// Find peers, starting from this enode:// URL, enr: record or enrtree:// list; repeat it for more
    #[arg(long = "bootnode", value_name = "NODE")]
    bootnodes: Vec<Bootnode>,
    /// Find peers; --bootnode implies it
    #[arg(long)]
    discover: bool,
}

impl SourceFlags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) -> Result<()> {
        if self.root.is_some() || self.follow.is_some() {
            settings.root = self.root;
            settings.follow = self.follow;
        }
        if !self.peers.is_empty() {
            settings.peers = self.peers;
        }
        if !self.bootnodes.is_empty() {
            settings.discovery.bootnodes = self.bootnodes;
        }
        ensure!(
            !self.discover || !settings.discovery.bootnodes.is_empty(),
            "--discover has nowhere to start: add --bootnode with any node or DNS list of the chain"
        );
        Ok(())
    }
}

/// Gives the healer the named enodes and the discovered ones, which must be on the chain of any
/// `follower`. The node's builder takes the other peers.
pub fn add_enode_peers(node: &Node, settings: &Settings, follower: Option<Follower>) -> Result<()> {
    let healing = node.healing().context("the heal part is not running")?;
    let bootnodes = settings.discovery.bootnodes.clone();
    let Some(table) = peer_table(node, settings, &settings.peers, bootnodes) else { return Ok(()) };
    table.feed(node.scope(), healing);
    let Some(follower) = follower else { return Ok(()) };
    node.scope().spawn(async move {
        if let Some(genesis) = follower.genesis().await {
            table.keep_to(Chain::new(genesis));
        }
    });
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
