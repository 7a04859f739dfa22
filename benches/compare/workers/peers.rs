//! Real servers, each behind a loopback relay that can delay every byte.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reknit::heal::{NodeServer, ParityStore, ServerConfig};
use reknit::net::{Identity, NetConfig, Network};
use reknit::supervise::Scope;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, tcp};
use tokio::time::Instant;

pub const PEERS: usize = 4;

/// Prints each peer's address, and serves until killed.
pub async fn serve(store: ParityStore, round_trip_ms: u64) -> Result<Value> {
    let (scope, store, mut running) = (Scope::default(), Arc::new(store), Vec::new());
    for _ in 0..PEERS {
        let network = Network::start(&scope, &Identity::generate(), &NetConfig::default()).await?;
        let server = NodeServer::start(
            &scope,
            store.clone(),
            network.transport(),
            ServerConfig::default(),
            None,
        )?;
        let peer = &network.listening()[0];
        let port = peer.address().to_string().rsplit('/').next().context("no port")?.parse()?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("/ip4/127.0.0.1/tcp/{}/p2p/{}", listener.local_addr()?.port(), peer.id());
        actix_rt::spawn(relay(listener, port, Duration::from_millis(round_trip_ms) / 2));
        running.push((network, server));
    }
    std::future::pending().await
}

async fn relay(listener: TcpListener, port: u16, delay: Duration) -> Result<()> {
    loop {
        let (client, server) =
            (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", port)).await?);
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), server.into_split());
        actix_rt::spawn(carry(from_client, to_server, delay));
        actix_rt::spawn(carry(from_server, to_client, delay));
    }
}

async fn carry(
    mut from: tcp::OwnedReadHalf,
    mut to: tcp::OwnedWriteHalf,
    delay: Duration,
) -> Result<()> {
    let (wire, mut in_flight) = tokio::sync::mpsc::unbounded_channel();
    actix_rt::spawn(async move {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            wire.send((Instant::now() + delay, buffer[..read].to_vec())).ok();
        }
    });
    while let Some((due, bytes)) = in_flight.recv().await {
        if !delay.is_zero() {
            tokio::time::sleep_until(due).await;
        }
        to.write_all(&bytes).await?;
    }
    Ok(())
}
