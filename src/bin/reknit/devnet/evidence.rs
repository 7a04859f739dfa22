//! The evidence scene: recover while one peer is busy, one is empty and one dies in mid-transfer.

use std::ffi::OsStr;

use anyhow::{Context, Result, ensure};
use futures::{AsyncReadExt as _, AsyncWriteExt as _};
use reknit::evidence::{Attestation, Item, PROTOCOL, Subject};
use reknit::net::{Identity, NetConfig, Network, PeerAddr, Stream};
use reknit::supervise::Scope;
use serde_json::Value;
use tokio::io::{AsyncReadExt, copy};
use tokio::net::{TcpListener, TcpStream};

use super::stage::{Peer, Stage};

const NODE: &str = "validator";
const SIGNERS: usize = 20;
const FEES: i64 = 50;
/// About half of the snapshot.
const DIES_AFTER_BYTES: u64 = 50_000;
const REQUEST_FRAME: [u8; 5] = [1, 0, 0, 0, 1];

pub async fn play(stage: &Stage) -> Result<Value> {
    let file = stage.path("attestations.pb");
    std::fs::write(&file, attestations()?)?;
    let holder = async |node| {
        stage.run(node, [OsStr::new("evidence"), OsStr::new("import"), file.as_os_str()]).await?;
        stage.serve(node, &[]).await
    };
    let (good, busy, mut dying, empty) = futures::try_join!(
        holder("good-peer"),
        holder("busy-peer"),
        holder("dying-peer"),
        stage.serve("empty-peer", &[]),
    )?;
    let total = SIGNERS * FEES as usize;
    stage.say(format!("While the validator was down, its peers gathered {total} attestations."));

    let scope = Scope::default();
    let _slots = futures::try_join!(take_slot(&scope, &busy), take_slot(&scope, &busy))?;
    let relay = TcpListener::bind("127.0.0.1:0").await?;
    let relayed = format!("/ip4/127.0.0.1/tcp/{}", relay.local_addr()?.port()).parse()?;
    let relayed = PeerAddr::new(dying.address.parse::<PeerAddr>()?.id(), relayed).to_string();
    stage.say("It asks four: one is busy, one is empty, one is killed in mid-transfer.");
    let peers = [&good.address, &busy.address, &empty.address, &relayed]
        .map(|peer| format!("--peer={peer}"));
    let recover = stage.run(NODE, ["evidence".into(), "recover".into()].into_iter().chain(peers));
    let (mut report, ()) = futures::try_join!(recover, kill_midway(relay, &mut dying))?;
    scope.shutdown().await;

    let counts =
        ["completed_non_empty", "completed_empty", "failed"].map(|key| report[key].as_u64());
    ensure!(counts == [Some(1), Some(1), Some(2)], "the collection went otherwise: {report}");
    let held = stage.run(NODE, ["evidence", "list"]).await?["attestations"].take();
    ensure!(held == total, "the validator holds {held} of {total} attestations");
    stage.say(format!(
        "Two attempts failed, one was empty, and the fourth brought all {held}, each verified."
    ));
    report["attestations"] = held;
    Ok(report)
}

fn attestations() -> Result<Vec<u8>> {
    let validators: Vec<_> = (0..SIGNERS).map(|_| Identity::generate()).collect();
    let item = |height| {
        let fee = Subject::network_fee("BTC", height, 250, 12)?;
        let signed = validators.iter().map(|key| Attestation::sign(&fee, key)).collect();
        Ok(Item::new(fee, signed))
    };
    Ok(Item::encode_state(&(1..=FEES).map(item).collect::<Result<Vec<_>>>()?))
}

/// Asks for a snapshot under a new name and never takes it, which holds one of two slots.
async fn take_slot(scope: &Scope, peer: &Peer) -> Result<(Network, Stream)> {
    let network = Network::start(scope, &Identity::generate(), &NetConfig::default()).await?;
    let address: PeerAddr = peer.address.parse()?;
    network.transport().add_peer(address.clone());
    let mut stream = network.transport().open(address.id(), PROTOCOL).await?;
    stream.write_all(&REQUEST_FRAME).await?;
    stream.flush().await?;
    stream.read_exact(&mut [0]).await?;
    Ok((network, stream))
}

/// Passes one connection on and counts its bytes, so that the kill falls inside the transfer
/// however fast the machine is.
async fn kill_midway(relay: TcpListener, peer: &mut Peer) -> Result<()> {
    let port: u16 = peer.address.split('/').nth(4).context("the peer has no port")?.parse()?;
    let (mut from_node, mut to_node) = relay.accept().await?.0.into_split();
    let (from_peer, mut to_peer) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
    let mut first_half = from_peer.take(DIES_AFTER_BYTES);
    tokio::select! {
        copied = copy(&mut from_node, &mut to_peer) => copied?,
        copied = copy(&mut first_half, &mut to_node) => copied?,
    };
    peer.process.kill().await
}
