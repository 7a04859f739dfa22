//! A relay on loopback that can delay every byte, and counts them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, tcp};
use tokio::time::Instant;

/// Passes each connection on to `port`, and adds the bytes of both directions to `carried`.
pub async fn relay(
    listener: TcpListener,
    port: u16,
    round_trip: Duration,
    carried: Arc<AtomicU64>,
) -> Result<()> {
    loop {
        let (client, server) =
            (listener.accept().await?.0, TcpStream::connect(("127.0.0.1", port)).await?);
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), server.into_split());
        tokio::spawn(carry(from_client, to_server, round_trip / 2, carried.clone()));
        tokio::spawn(carry(from_server, to_client, round_trip / 2, carried.clone()));
    }
}

async fn carry(
    mut from: tcp::OwnedReadHalf,
    mut to: tcp::OwnedWriteHalf,
    delay: Duration,
    carried: Arc<AtomicU64>,
) -> Result<()> {
    let (wire, mut in_flight) = tokio::sync::mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(read @ 1..) = from.read(&mut buffer).await {
            carried.fetch_add(read as u64, Ordering::Relaxed);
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
