//! reknit's own swarm, as a supervised actor.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::net::{IpAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix::{Actor, ActorFuture, Addr, AsyncContext, Supervised};
use futures::StreamExt;
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::core::Transport as _;
use libp2p::core::upgrade::Version;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::{ConnectionId, NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, PeerId, Swarm, dns, identify, noise, ping, tcp, yamux};
use reknit_supervise::{Ctx, Scope};
use serde::{Deserialize, Serialize};

use crate::{Identity, PeerAddr, StreamBehaviour, Streams, Transport};

/// Swarm events handled before the actor lets others on its thread run.
const EVENTS_PER_POLL: usize = 64;

/// Where to listen, and how much of the node peers may take up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NetConfig {
    /// TCP addresses to listen on. Port 0 picks a free one. With none, the node only dials.
    pub listen: Vec<Multiaddr>,
    /// Connections that strangers may hold. A newcomer past this displaces the oldest connection
    /// of the stranger that has most. Known peers and the node's own dials don't count.
    pub max_inbound_connections: u32,
    /// Inbound connections that may be in their handshake at once.
    pub max_pending_connections: u32,
    /// Connections with one peer.
    pub max_connections_per_peer: u32,
    /// Streams on one connection. Each may buffer 256 KiB; a peer that opens more is disconnected.
    pub max_streams_per_connection: usize,
    /// The time allowed to connect and shake hands.
    #[serde(with = "humantime_serde")]
    pub connect_timeout: Duration,
    /// How long a connection with no stream stays open.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
}

impl Default for NetConfig {
    fn default() -> Self {
        Self {
            listen: vec![Multiaddr::from(IpAddr::from([127, 0, 0, 1])).with(Protocol::Tcp(0))],
            max_inbound_connections: 512,
            max_pending_connections: 128,
            max_connections_per_peer: 4,
            max_streams_per_connection: 128,
            connect_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(120),
        }
    }
}

/// The network could not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct StartError {
    action: String,
    cause: String,
}

impl StartError {
    fn new(action: impl Into<String>, error: &dyn Error) -> Self {
        let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
        Self { action: action.into(), cause: innermost.unwrap_or(error).to_string() }
    }
}

/// A running swarm: TCP, DNS, noise, yamux, identify and ping. It stops with its scope.
#[derive(Debug, Clone)]
pub struct Network {
    streams: Streams,
    listening: Vec<PeerAddr>,
    _actor: Addr<SwarmDriver>,
}

impl Network {
    /// Starts the swarm, and returns once it listens on every configured address.
    pub async fn start(
        scope: &Scope,
        identity: &Identity,
        config: &NetConfig,
    ) -> Result<Self, StartError> {
        let (behaviour, streams) = StreamBehaviour::new(identity.peer_id());
        config.listen.iter().try_for_each(check_port_is_free)?;
        let mut swarm = build_swarm(identity, config, behaviour)?;
        let bound = listen(&mut swarm, &config.listen).await?;
        let listening =
            bound.iter().map(|at| PeerAddr::new(identity.peer_id(), at.clone())).collect();
        let driver = SwarmDriver {
            swarm,
            bound,
            strangers: Vec::new(),
            identity: identity.clone(),
            config: config.clone(),
        };
        Ok(Self { streams, listening, _actor: scope.supervise(driver) })
    }

    /// The transport to give the parts.
    pub fn transport(&self) -> Arc<dyn Transport> {
        Arc::new(self.streams.clone())
    }

    /// The addresses at which peers can dial this node.
    pub fn listening(&self) -> &[PeerAddr] {
        &self.listening
    }
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    limits: connection_limits::Behaviour,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    streams: StreamBehaviour,
}

fn build_swarm(
    identity: &Identity,
    config: &NetConfig,
    streams: StreamBehaviour,
) -> Result<Swarm<Behaviour>, StartError> {
    let keypair = identity.keypair();
    let tcp = || tcp::tokio::Transport::new(tcp::Config::default().nodelay(true));
    let sockets = match dns::tokio::Transport::system(tcp()) {
        Ok(with_dns) => with_dns.boxed(),
        Err(error) => {
            tracing::warn!(%error, "the system has no DNS settings, so /dns addresses won't work");
            tcp().boxed()
        }
    };
    let noise = noise::Config::new(&keypair).map_err(|e| StartError::new("set up noise", &e))?;
    let mut yamux = yamux::Config::default();
    yamux.set_max_num_streams(config.max_streams_per_connection);
    let transport = sockets
        .upgrade(Version::V1)
        .authenticate(noise)
        .multiplex(yamux)
        .timeout(config.connect_timeout)
        .boxed();
    let limits = ConnectionLimits::default()
        // Displaced connections take a moment to close.
        .with_max_established_incoming(Some(
            config.max_inbound_connections.saturating_mul(2).max(64),
        ))
        .with_max_pending_incoming(Some(config.max_pending_connections))
        .with_max_established_per_peer(Some(config.max_connections_per_peer));
    // With no cache, an address that a peer claims is never dialled.
    let identify = identify::Config::new("ipfs/0.1.0".into(), keypair.public())
        .with_agent_version(format!("reknit/{}", env!("CARGO_PKG_VERSION")))
        .with_cache_size(0);
    let behaviour = Behaviour {
        limits: connection_limits::Behaviour::new(limits),
        identify: identify::Behaviour::new(identify),
        ping: ping::Behaviour::default(),
        streams,
    };
    let swarm_config = libp2p::swarm::Config::with_tokio_executor()
        .with_idle_connection_timeout(config.idle_timeout);
    Ok(Swarm::new(transport, behaviour, identity.peer_id(), swarm_config))
}

/// libp2p listens with `SO_REUSEPORT`, so two nodes would otherwise share a port in silence.
fn check_port_is_free(address: &Multiaddr) -> Result<(), StartError> {
    let socket: (IpAddr, u16) = match address.iter().collect::<Vec<_>>()[..] {
        [Protocol::Ip4(ip), Protocol::Tcp(port)] => (ip.into(), port),
        [Protocol::Ip6(ip), Protocol::Tcp(port)] => (ip.into(), port),
        _ => {
            let cause = "expected /ip4/<address>/tcp/<port> or /ip6/<address>/tcp/<port>".into();
            return Err(StartError { action: format!("listen on {address}"), cause });
        }
    };
    TcpListener::bind(socket)
        .map(drop)
        .map_err(|e| StartError::new(format!("listen on {address}"), &e))
}

async fn listen(
    swarm: &mut Swarm<Behaviour>,
    addresses: &[Multiaddr],
) -> Result<Vec<Multiaddr>, StartError> {
    let mut starting = HashSet::new();
    for address in addresses {
        let listener = swarm.listen_on(address.clone());
        starting.insert(listener.map_err(|e| StartError::new(format!("listen on {address}"), &e))?);
    }
    while !starting.is_empty() {
        match swarm.select_next_some().await {
            SwarmEvent::NewListenAddr { listener_id, .. } => drop(starting.remove(&listener_id)),
            SwarmEvent::ListenerError { error, .. } => {
                return Err(StartError::new("listen", &error));
            }
            _ => {}
        }
    }
    // A wildcard listener reports its other interfaces right after the first.
    while let Poll::Ready(Some(_)) = futures::poll!(swarm.next()) {}
    Ok(swarm.listeners().cloned().collect())
}

struct SwarmDriver {
    swarm: Swarm<Behaviour>,
    bound: Vec<Multiaddr>,
    /// Inbound connections from peers that are not in the address book, oldest first.
    strangers: Vec<(PeerId, ConnectionId)>,
    identity: Identity,
    config: NetConfig,
}

impl SwarmDriver {
    /// Refusing newcomers would let idle connections lock every honest peer out.
    fn admit_stranger(&mut self, peer: PeerId, connection: ConnectionId) {
        self.strangers.push((peer, connection));
        if self.strangers.len() <= self.config.max_inbound_connections as usize {
            return;
        }
        let mut held: HashMap<PeerId, usize> = HashMap::new();
        self.strangers.iter().for_each(|(peer, _)| *held.entry(*peer).or_default() += 1);
        let oldest_of_greediest =
            (0..self.strangers.len()).rev().max_by_key(|at| held[&self.strangers[*at].0]);
        if let Some(at) = oldest_of_greediest {
            self.swarm.close_connection(self.strangers.remove(at).1);
        }
    }

    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                if endpoint.is_listener() && !self.swarm.behaviour().streams.knows(&peer_id) {
                    self.admit_stranger(peer_id, connection_id);
                }
                tracing::debug!(peer = %peer_id, "connected");
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, cause, .. } => {
                self.strangers.retain(|(_, open)| *open != connection_id);
                tracing::debug!(peer = %peer_id, ?cause, "disconnected");
            }
            // libp2p leaves a dead connection open. Closing it lets the next stream redial.
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping::Event {
                connection,
                result: Err(ping::Failure::Timeout),
                ..
            })) => drop(self.swarm.close_connection(connection)),
            SwarmEvent::ListenerError { error, .. } => tracing::warn!(%error, "a listener failed"),
            _ => {}
        }
    }
}

impl Actor for SwarmDriver {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        ctx.spawn(Drive);
    }
}

impl Supervised for SwarmDriver {
    /// A swarm that panicked cannot be trusted, so a new one takes over its ports and its streams.
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.strangers.clear();
        let streams = self.swarm.behaviour_mut().streams.hand_over();
        self.swarm = build_swarm(&self.identity, &self.config, streams)
            .expect("the same settings built the first swarm");
        for address in &self.bound {
            if let Err(error) = self.swarm.listen_on(address.clone()) {
                tracing::error!(%address, ?error, "cannot listen again");
            }
        }
    }
}

/// Polls the swarm for as long as the actor lives.
struct Drive;

impl ActorFuture<SwarmDriver> for Drive {
    type Output = ();

    fn poll(
        self: Pin<&mut Self>,
        driver: &mut SwarmDriver,
        _: &mut Ctx<SwarmDriver>,
        task: &mut Context<'_>,
    ) -> Poll<()> {
        for _ in 0..EVENTS_PER_POLL {
            match driver.swarm.poll_next_unpin(task) {
                Poll::Ready(Some(event)) => driver.on_event(event),
                _ => return Poll::Pending,
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    }
}
