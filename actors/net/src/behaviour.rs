//! A libp2p behaviour that gives out plain streams.
//!
//! `libp2p-stream` does the same job, but has room for one waiting inbound stream and resets the
//! rest of a burst, and it keeps no addresses to redial.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use libp2p::core::Endpoint;
use libp2p::core::transport::PortUse;
use libp2p::swarm::dial_opts::DialOpts;
use libp2p::swarm::{
    ConnectionDenied, ConnectionId, DialError, FromSwarm, NetworkBehaviour, NotifyHandler, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, StreamProtocol};
use tokio::sync::{mpsc, oneshot, watch};

use crate::handler::{Acceptors, Handler, Opening};
use crate::transport::{Incoming, PeerAddr, Stream, Transport};

/// Inbound streams that may wait for their acceptor, per protocol. More are reset.
const BACKLOG: usize = 256;
/// A peer that keeps moving must not grow the address book.
const ADDRESSES_PER_PEER: usize = 4;

enum Command {
    AddPeer(PeerAddr),
    Open(PeerId, Opening),
}

/// Add this to a swarm, and give reknit the [`Streams`] that comes with it.
pub struct StreamBehaviour {
    /// Unbounded, but only local callers send, and each awaits its answer.
    commands: mpsc::UnboundedReceiver<Command>,
    acceptors: watch::Receiver<Acceptors>,
    addresses: HashMap<PeerId, Vec<Multiaddr>>,
    connections: HashMap<PeerId, Vec<ConnectionId>>,
    awaiting_dial: HashMap<PeerId, Vec<Opening>>,
    actions: VecDeque<ToSwarm<Infallible, Opening>>,
}

/// The [`Transport`] of a [`StreamBehaviour`]. It works from any thread.
#[derive(Debug, Clone)]
pub struct Streams {
    local_peer: PeerId,
    commands: mpsc::UnboundedSender<Command>,
    acceptors: watch::Sender<Acceptors>,
}

impl StreamBehaviour {
    /// The behaviour for the swarm of `local_peer`, and its transport.
    pub fn new(local_peer: PeerId) -> (Self, Streams) {
        let (commands, inbox) = mpsc::unbounded_channel();
        let (acceptors, served) = watch::channel(Acceptors::new());
        (Self::unconnected(inbox, served), Streams { local_peer, commands, acceptors })
    }

    /// Moves the transport and the address book to a behaviour for a new swarm.
    pub(crate) fn hand_over(&mut self) -> Self {
        let commands = std::mem::replace(&mut self.commands, mpsc::unbounded_channel().1);
        let mut successor = Self::unconnected(commands, self.acceptors.clone());
        successor.addresses = std::mem::take(&mut self.addresses);
        successor
    }

    fn unconnected(
        commands: mpsc::UnboundedReceiver<Command>,
        acceptors: watch::Receiver<Acceptors>,
    ) -> Self {
        Self {
            commands,
            acceptors,
            addresses: HashMap::new(),
            connections: HashMap::new(),
            awaiting_dial: HashMap::new(),
            actions: VecDeque::new(),
        }
    }

    pub(crate) fn knows(&self, peer: &PeerId) -> bool {
        self.addresses.contains_key(peer)
    }

    fn remember(&mut self, peer: &PeerAddr) {
        let known = self.addresses.entry(peer.id()).or_default();
        known.retain(|address| address != peer.address());
        known.insert(0, peer.address().clone());
        known.truncate(ADDRESSES_PER_PEER);
    }

    fn open(&mut self, peer_id: PeerId, opening: Opening) {
        // The newest connection is the likeliest to be alive after the peer restarted.
        if let Some(&connection) = self.connections.get(&peer_id).and_then(|all| all.last()) {
            let handler = NotifyHandler::One(connection);
            self.actions.push_back(ToSwarm::NotifyHandler { peer_id, handler, event: opening });
            return;
        }
        let waiting = self.awaiting_dial.entry(peer_id).or_default();
        waiting.retain(|opening| !opening.reply.is_closed());
        waiting.push(opening);
        // From the listening port, two peers that dial each other would both act as the dialler.
        let opts = DialOpts::peer_id(peer_id).allocate_new_port().build();
        self.actions.push_back(ToSwarm::Dial { opts });
    }
}

impl NetworkBehaviour for StreamBehaviour {
    type ConnectionHandler = Handler;
    type ToSwarm = Infallible;

    fn handle_established_inbound_connection(
        &mut self,
        _: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::new(peer, self.acceptors.clone()))
    }

    fn handle_pending_outbound_connection(
        &mut self,
        _: ConnectionId,
        peer: Option<PeerId>,
        _: &[Multiaddr],
        _: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        Ok(peer.and_then(|peer| self.addresses.get(&peer)).cloned().unwrap_or_default())
    }

    fn handle_established_outbound_connection(
        &mut self,
        _: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        Ok(Handler::new(peer, self.acceptors.clone()))
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(opened) => {
                self.connections.entry(opened.peer_id).or_default().push(opened.connection_id);
                for opening in self.awaiting_dial.remove(&opened.peer_id).unwrap_or_default() {
                    self.open(opened.peer_id, opening);
                }
            }
            FromSwarm::ConnectionClosed(closed) if closed.remaining_established == 0 => {
                self.connections.remove(&closed.peer_id);
            }
            FromSwarm::ConnectionClosed(closed) => {
                let all = self.connections.entry(closed.peer_id).or_default();
                all.retain(|connection| *connection != closed.connection_id);
            }
            FromSwarm::DialFailure(failure) => {
                // That error only says that an earlier dial is still under way.
                if !matches!(failure.error, DialError::DialPeerConditionFalse(_))
                    && let Some(peer) = failure.peer_id
                {
                    for opening in self.awaiting_dial.remove(&peer).unwrap_or_default() {
                        let error =
                            io::Error::new(io::ErrorKind::NotConnected, explain(failure.error));
                        let _ = opening.reply.send(Err(error));
                    }
                }
            }
            _ => {}
        }
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn poll(&mut self, task: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Opening>> {
        while let Poll::Ready(Some(command)) = self.commands.poll_recv(task) {
            match command {
                Command::AddPeer(peer) => self.remember(&peer),
                Command::Open(peer, opening) => self.open(peer, opening),
            }
        }
        self.actions.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The innermost cause, without the layers of transport that libp2p wraps it in.
fn explain(error: &DialError) -> String {
    let outer: &dyn Error = match error {
        DialError::Transport(attempts) if !attempts.is_empty() => &attempts[0].1,
        other => other,
    };
    let cause = reknit_supervise::text::innermost_cause(outer);
    let last_line = cause.lines().last().unwrap_or_default();
    format!("cannot connect: {}", last_line.trim_start_matches([' ', '-']))
}

impl Transport for Streams {
    fn local_peer(&self) -> PeerId {
        self.local_peer
    }

    fn add_peer(&self, peer: PeerAddr) {
        let _ = self.commands.send(Command::AddPeer(peer));
    }

    fn open(
        &self,
        peer: PeerId,
        protocol: StreamProtocol,
    ) -> BoxFuture<'static, io::Result<Stream>> {
        let (reply, stream) = oneshot::channel();
        let _ = self.commands.send(Command::Open(peer, Opening { protocol, reply }));
        let closed =
            |_| Err(io::Error::new(io::ErrorKind::ConnectionReset, "the connection closed"));
        stream.map(move |stream| stream.unwrap_or_else(closed)).boxed()
    }

    fn accept(&self, protocol: StreamProtocol) -> Incoming {
        let (acceptor, mut backlog) = mpsc::channel(BACKLOG);
        self.acceptors.send_modify(|acceptors| {
            acceptors.insert(protocol, acceptor);
        });
        futures::stream::poll_fn(move |task| backlog.poll_recv(task)).boxed()
    }
}
