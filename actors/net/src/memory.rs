//! A network in memory, for tests on a paused clock, where real sockets would let time run on.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use futures::channel::mpsc;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt};
use libp2p::{PeerId, StreamProtocol};
use parking_lot::Mutex;
use tokio_util::compat::TokioAsyncReadCompatExt;

use crate::transport::{Incoming, PeerAddr, Stream, Transport};

/// What a yamux stream buffers before its writer must wait.
const WINDOW: usize = 256 * 1024;

/// Connects every transport made from it.
#[derive(Debug, Clone, Default)]
pub struct Hub(Arc<Mutex<Switchboard>>);

#[derive(Debug, Default)]
struct Switchboard {
    acceptors: HashMap<(PeerId, StreamProtocol), mpsc::UnboundedSender<(PeerId, Stream)>>,
    offline: HashSet<PeerId>,
}

impl Hub {
    /// The transport of the peer `id`.
    pub fn join(&self, id: PeerId) -> Arc<dyn Transport> {
        Arc::new(Member { hub: self.clone(), id })
    }

    /// While a peer is offline, no new stream reaches it or leaves it.
    pub fn set_online(&self, id: PeerId, online: bool) {
        let offline = &mut self.0.lock().offline;
        if online {
            offline.remove(&id);
        } else {
            offline.insert(id);
        }
    }
}

struct Member {
    hub: Hub,
    id: PeerId,
}

impl Transport for Member {
    fn local_peer(&self) -> PeerId {
        self.id
    }

    fn add_peer(&self, _: PeerAddr) {}

    fn open(
        &self,
        peer: PeerId,
        protocol: StreamProtocol,
    ) -> BoxFuture<'static, io::Result<Stream>> {
        let board = self.hub.0.lock();
        let (ours, theirs) = tokio::io::duplex(WINDOW);
        let stream = board
            .acceptors
            .get(&(peer, protocol))
            .filter(|_| !board.offline.contains(&peer) && !board.offline.contains(&self.id))
            .and_then(|acceptor| acceptor.unbounded_send((self.id, Box::new(theirs.compat()))).ok())
            .map(|()| Box::new(ours.compat()) as Stream)
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotConnected, "cannot connect"));
        ready(stream).boxed()
    }

    fn accept(&self, protocol: StreamProtocol) -> Incoming {
        let (acceptor, incoming) = mpsc::unbounded();
        self.hub.0.lock().acceptors.insert((self.id, protocol), acceptor);
        incoming.boxed()
    }
}
