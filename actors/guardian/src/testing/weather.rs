//! A transport that loses, delays and replays, and keeps a tape of what crossed it.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncWrite, FutureExt};
use parking_lot::{Mutex, MutexGuard};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use reknit_net::{Incoming, PeerAddr, PeerId, Stream, StreamProtocol, Transport};

#[derive(Clone)]
pub(crate) struct Weather(Arc<Mutex<Conditions>>);

pub(crate) struct Conditions {
    rng: StdRng,
    /// Says whether a peer is cut off now. That also breaks its open streams.
    pub outages: BTreeMap<PeerId, Box<dyn Fn() -> bool + Send>>,
    pub max_latency_ms: u64,
    pub loss: f64,
    /// The chance that a request is swallowed, and answered with an old reply.
    pub replay: f64,
    pub requests: Vec<Vec<u8>>,
    pub replies: Vec<Vec<u8>>,
}

impl Weather {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Conditions {
            rng: StdRng::seed_from_u64(seed),
            outages: BTreeMap::new(),
            max_latency_ms: 0,
            loss: 0.0,
            replay: 0.0,
            requests: Vec::new(),
            replies: Vec::new(),
        })))
    }

    pub fn now(&self) -> MutexGuard<'_, Conditions> {
        self.0.lock()
    }

    pub fn over(&self, inner: Arc<dyn Transport>) -> Arc<dyn Transport> {
        Arc::new(Exposed { weather: self.clone(), inner })
    }

    fn check(&self, ends: [PeerId; 2]) -> io::Result<()> {
        let cut = ends.iter().any(|end| self.now().outages.get(end).is_some_and(|cut| cut()));
        if cut { Err(io::ErrorKind::NotConnected.into()) } else { Ok(()) }
    }
}

struct Exposed {
    weather: Weather,
    inner: Arc<dyn Transport>,
}

impl Transport for Exposed {
    fn local_peer(&self) -> PeerId {
        self.inner.local_peer()
    }

    fn add_peer(&self, _: PeerAddr) {}

    fn open(
        &self,
        peer: PeerId,
        protocol: StreamProtocol,
    ) -> BoxFuture<'static, io::Result<Stream>> {
        let weather = self.weather.clone();
        let inner = self.inner.clone();
        let now = &mut *self.weather.now();
        let latency = Duration::from_millis(now.rng.random_range(0..=now.max_latency_ms));
        let lost = now.rng.random_bool(now.loss);
        let replayed = now.rng.random_bool(now.replay);
        let stale = now.replies.choose(&mut now.rng).filter(|_| replayed).cloned();
        let open = async move {
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            let ends = [inner.local_peer(), peer];
            weather.check(ends)?;
            if lost {
                return Err(io::ErrorKind::NotConnected.into());
            }
            let line = match stale {
                Some(reply) => Box::new(futures::io::Cursor::new(reply)),
                None => inner.open(peer, protocol).await?,
            };
            Ok(Box::new(Tap { weather, ends, line, swallow: replayed, heard: Vec::new() })
                as Stream)
        };
        open.boxed()
    }

    fn accept(&self, protocol: StreamProtocol) -> Incoming {
        self.inner.accept(protocol)
    }
}

struct Tap {
    weather: Weather,
    ends: [PeerId; 2],
    line: Stream,
    swallow: bool,
    heard: Vec<u8>,
}

impl AsyncRead for Tap {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let read = ready!(Pin::new(&mut self.line).poll_read(task, into))?;
        self.heard.extend_from_slice(&into[..read]);
        Poll::Ready(self.weather.check(self.ends).map(|()| read))
    }
}

impl AsyncWrite for Tap {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.weather.now().requests.push(bytes.into());
        if self.swallow {
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut self.line).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.line).poll_flush(task)
    }

    fn poll_close(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.line).poll_close(task)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        if !self.heard.is_empty() {
            self.weather.now().replies.push(std::mem::take(&mut self.heard));
        }
    }
}
