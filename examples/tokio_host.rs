//! A plain tokio host with a libp2p swarm of its own. reknit's actors get a thread, and use the
//! host's connections.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use libp2p::identity::Keypair;
use libp2p::swarm::NetworkBehaviour;
use libp2p::{SwarmBuilder, noise, ping, tcp, yamux};
use reknit::heal::{Heal, ParityStore, state};
use reknit::net::{StreamBehaviour, Streams};
use reknit::store::DataDir;
use reknit::{HealSetup, Node};

#[derive(NetworkBehaviour)]
struct HostBehaviour {
    ping: ping::Behaviour,
    reknit: StreamBehaviour,
}

fn spawn_host_swarm() -> Result<Streams> {
    let key = Keypair::generate_secp256k1();
    let (reknit, streams) = StreamBehaviour::new(key.public().to_peer_id());
    let swarm = SwarmBuilder::with_existing_identity(key)
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)?
        .with_behaviour(|_| HostBehaviour { ping: ping::Behaviour::default(), reknit })?
        .build();
    tokio::spawn(swarm.for_each(async |_event| {}));
    Ok(streams)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (folder, streams) = (tempfile::tempdir()?, spawn_host_swarm()?);
    let (peer_dir, node_dir) = (folder.path().join("peer"), folder.path().join("node"));
    let store = Arc::new(ParityStore::open(&DataDir::open(&peer_dir)?)?);
    let root = state::generate(&store, 2000, 1, 0, &mut drop)?.root;

    // Nodes are started in an actix system. After that, they can be used from any thread.
    let (started, nodes) = tokio::sync::oneshot::channel();
    let actors = std::thread::spawn(move || {
        let runner = actix::System::new();
        let start = async {
            let mut serving = HealSetup::default();
            serving.store = Some(store);
            let peer = Node::builder(peer_dir).heal(serving).start().await?;
            let node = Node::builder(node_dir).transport(Arc::new(streams));
            let node =
                node.peers(peer.listening().to_vec()).heal(HealSetup::default()).start().await?;
            anyhow::Ok((actix::System::current(), peer, node))
        };
        started.send(runner.block_on(start)).ok();
        runner.run()
    });
    let (system, peer, node) = nodes.await??;

    let report = node.healer().context("no healer")?.send(Heal::root(root)).await??;
    println!("healed {} nodes over the host's swarm", report.counts.nodes_healed);
    assert!(report.is_complete() && node.listening().is_empty());

    node.shutdown().await?;
    peer.shutdown().await?;
    system.stop();
    Ok(actors.join().ok().context("the actors' thread panicked")??)
}
