//! Drives one connection, from the key exchange to its end.

use std::convert::Infallible;
use std::future::pending;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until, timeout_at};
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::error::Error;
use crate::handshake::{Initiator, read_packet};
use crate::limits::{HANDSHAKE_TIME, PING_INTERVAL, SEND_QUEUE, SILENCE};
use crate::message::{EMPTY_LIST, PING};
use crate::session::{Session, Step};
use crate::{Enode, NodeKey};

/// A snap request's message id and body.
pub type SnapRequest = (u8, Vec<u8>);

/// Sends `requests` once the handshake is over, and hands each reply's body to `on_reply`.
pub async fn run<S: AsyncRead + AsyncWrite + Unpin>(
    connect: impl Future<Output = Result<S, Error>>,
    key: &NodeKey,
    peer: &Enode,
    mut requests: mpsc::Receiver<SnapRequest>,
    mut on_reply: impl AsyncFnMut(Bytes) -> Result<(), Error>,
) -> Result<Infallible, Error> {
    let mut deadline = Instant::now() + HANDSHAKE_TIME;
    let exchange_keys = async {
        let mut stream = connect.await?;
        let initiator = Initiator::new(key, &peer.key);
        stream.write_all(initiator.auth()).await?;
        let ack = read_packet(&mut stream).await?;
        Ok::<_, Error>((stream, initiator.finish(ack)?))
    };
    let exchanged =
        timeout_at(deadline, exchange_keys).await.map_err(|_| Error::HandshakeTimeout)?;
    let (stream, (sender, receiver)) = exchanged.map_err(Error::unauthenticated)?;
    let (input, output) = tokio::io::split(stream);
    let mut input = FramedRead::new(input, receiver);
    let mut output = FramedWrite::new(output, sender);

    // Writing runs beside reading, so that two full socket buffers cannot lock each other.
    let (outbox, mut queued) = mpsc::channel(SEND_QUEUE);
    let write = async {
        while let Some(body) = queued.recv().await
            && output.send(body).await.is_ok()
        {}
        // A peer that hangs up says why first, and the reader is about to find that.
        pending().await
    };
    let converse = async {
        let send = |body| outbox.try_send(body).map_err(|_| Error::Stalled);
        let mut session = Session::default();
        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        send(Session::hello(key.id()))?;
        loop {
            let ready = session.established().cloned();
            let frame = match &ready {
                None => {
                    timeout_at(deadline, input.next()).await.map_err(|_| Error::HandshakeTimeout)?
                }
                Some(greeting) => tokio::select! {
                    biased;
                    Some((id, body)) = requests.recv() => {
                        send(greeting.pack(greeting.eth.snap_offset() + u64::from(id), &body))?;
                        continue;
                    }
                    _ = pings.tick() => {
                        send(greeting.pack(PING, EMPTY_LIST))?;
                        continue;
                    }
                    frame = input.next() => frame,
                    () = sleep_until(deadline) => return Err(Error::Silent),
                },
            };
            let body = frame.ok_or(Error::Closed)??;
            match session.receive(&body)? {
                Step::Nothing => {}
                Step::Send(body) => send(body)?,
                Step::Reply(body) => on_reply(body.into()).await?,
            }
            match session.established() {
                None if Instant::now() >= deadline => return Err(Error::HandshakeTimeout),
                None => {}
                Some(greeting) => {
                    deadline = Instant::now() + SILENCE;
                    if ready.is_none() {
                        let client = &greeting.client;
                        let eth = greeting.eth as u8;
                        tracing::info!(peer = peer.label(), ?client, eth, "connected");
                    }
                }
            }
            // One message a turn, so that a flood cannot hold the thread.
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        biased;
        never = write => never,
        ended = converse => ended,
    }
}
