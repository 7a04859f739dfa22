//! The bounds of the evidence part, checked from outside it.

use std::collections::BTreeSet;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncWrite, FutureExt};
use reknit_net::{Incoming, PeerAddr, PeerId, Stream, StreamProtocol, Transport};
use reknit_supervise::Census;
use tokio::sync::watch;
use xxhash_rust::xxh3::Xxh3;

use crate::config::Config;
use crate::report::{Event, Reason, Report};

/// Follows the events. Its digest covers all of them.
#[derive(Default)]
pub struct Audit {
    running: BTreeSet<PeerId>,
    requests: u64,
    pub launched: u64,
    pub open_collections: usize,
    pub last: Option<Report>,
    pub digest: Xxh3,
}

impl Audit {
    pub fn see(&mut self, event: &Event, config: &Config) -> Result<(), String> {
        self.digest.update(format!("{event:?}").as_bytes());
        let holds = match event {
            Event::Armed => {
                self.open_collections += 1;
                self.open_collections <= 2
            }
            Event::GroupLaunched { peers } => {
                let alone = self.running.is_empty();
                self.running.extend(peers);
                self.requests += peers.len() as u64;
                self.launched += peers.len() as u64;
                let distinct = self.running.len() == peers.len();
                alone && distinct && peers.len() <= config.ask_peers && self.requests <= 50
            }
            Event::AttemptEnded { peer, .. } => self.running.remove(peer),
            Event::CollectionEnded(report @ Report { counts, reason, .. }) => {
                self.open_collections -= 1;
                self.last = Some(*report);
                (counts.requests == 0 || counts.requests == std::mem::take(&mut self.requests))
                    && counts.running() == 0
                    && (*reason == Reason::NonEmptyCompletion) == (counts.completed_non_empty > 0)
            }
            _ => true,
        };
        if holds { Ok(()) } else { Err(format!("{event:?} breaks a bound")) }
    }

    /// Call it when every event has been seen.
    pub fn check_actors(&self, census: &Census, config: &Config) -> Result<(), String> {
        let workers = if self.running.is_empty() { 0 } else { config.import_workers };
        for (actor, most) in
            [("PeerAttempt", self.running.len()), ("ImportWorker", workers), ("Export", 2)]
        {
            if census.alive.get(actor).is_some_and(|alive| *alive > most as u64) {
                return Err(format!("more than {most} of {actor} in {census:?}"));
            }
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub struct Dials {
    pub open: BTreeSet<PeerId>,
    pub total: u64,
    pub doubled: bool,
}

/// A transport that notes the streams opened through it.
pub struct Spy {
    pub inner: Arc<dyn Transport>,
    pub dials: watch::Sender<Dials>,
}

/// From the dial until the stream is dropped.
struct Dial(PeerId, watch::Sender<Dials>);

impl Drop for Dial {
    fn drop(&mut self) {
        self.1.send_modify(|dials| _ = dials.open.remove(&self.0));
    }
}

struct Watched {
    stream: Stream,
    _dial: Dial,
}

impl Transport for Spy {
    fn local_peer(&self) -> PeerId {
        self.inner.local_peer()
    }

    fn add_peer(&self, peer: PeerAddr) {
        self.inner.add_peer(peer);
    }

    fn open(
        &self,
        peer: PeerId,
        protocol: StreamProtocol,
    ) -> BoxFuture<'static, io::Result<Stream>> {
        self.dials.send_modify(|dials| {
            dials.total += 1;
            dials.doubled |= !dials.open.insert(peer);
        });
        let _dial = Dial(peer, self.dials.clone());
        let watch = |stream| Box::new(Watched { stream, _dial }) as Stream;
        self.inner.open(peer, protocol).map(|stream| stream.map(watch)).boxed()
    }

    fn accept(&self, protocol: StreamProtocol) -> Incoming {
        self.inner.accept(protocol)
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, bytes: &mut [u8]) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_read(task, bytes)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Polled<usize> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_close(mut self: Pin<&mut Self>, task: &mut Context) -> Polled<()> {
        Pin::new(&mut self.stream).poll_close(task)
    }
}
