//! Drives one connection, from the key exchange to its end.

use std::convert::Infallible;
use std::future::pending;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until, timeout_at};
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::call::Call;
use crate::enode::Enode;
use crate::error::Error;
use crate::handshake::{Initiator, read_packet};
use crate::key::NodeKey;
use crate::limits::{HANDSHAKE_TIME, PING_INTERVAL, SEND_QUEUE, SILENCE};
use crate::message::{EMPTY_LIST, PING, Snap};
use crate::session::{Peer, Session, Step};

pub enum Event {
    Established(Peer),
    /// A request's id, and the body of its reply.
    Reply(u64, Bytes),
}

/// Sends `calls` once the handshake is over.
pub async fn run<S: AsyncRead + AsyncWrite + Unpin>(
    connect: impl Future<Output = Result<S, Error>>,
    key: &NodeKey,
    peer: &Enode,
    snap: Snap,
    mut calls: mpsc::Receiver<Call>,
    mut on_event: impl AsyncFnMut(Event) -> Result<(), Error>,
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
        let mut session = Session::new(snap);
        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        send(session.hello(key.id()))?;
        loop {
            let ready = session.established().map(|peer| peer.greeting.clone());
            let frame = match &ready {
                None => {
                    timeout_at(deadline, input.next()).await.map_err(|_| Error::HandshakeTimeout)?
                }
                Some(greeting) => tokio::select! {
                    biased;
                    Some(call) = calls.recv() => {
                        call.frame(greeting).map_or(Ok(()), send)?;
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
                Step::Reply(id, body) => on_event(Event::Reply(id, body.into())).await?,
            }
            match session.established() {
                None if Instant::now() >= deadline => return Err(Error::HandshakeTimeout),
                None => {}
                Some(peer) => {
                    deadline = Instant::now() + SILENCE;
                    if ready.is_none() {
                        on_event(Event::Established(peer.clone())).await?;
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
