//! Real servers, each behind a loopback relay that can delay every byte.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reknit::heal::{NodeServer, ParityStore, ServerConfig};
use reknit::net::{Identity, NetConfig, Network};
use reknit::supervise::Scope;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::relay::relay;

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
        actix_rt::spawn(relay(
            listener,
            port,
            Duration::from_millis(round_trip_ms),
            Arc::default(),
        ));
        running.push((network, server));
    }
    std::future::pending().await
}
