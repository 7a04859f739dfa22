//! Builds the libp2p swarm, and binds its ports.

use std::collections::HashSet;
use std::net::{IpAddr, TcpListener};
use std::task::Poll;

use futures::StreamExt;
use libp2p::connection_limits::{self, ConnectionLimits};
use libp2p::core::Transport as _;
use libp2p::core::upgrade::Version;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::{NetworkBehaviour, SwarmEvent};
use libp2p::{Multiaddr, Swarm, dns, identify, noise, ping, tcp, yamux};

use crate::behaviour::StreamBehaviour;
use crate::config::NetConfig;
use crate::error::StartError;
use crate::handshakes::BoundedHandshakes;
use crate::identity::Identity;

/// Inbound connections beyond the strangers' share: known peers, and displaced ones still closing.
const SPARE_CONNECTIONS: u32 = 512;

#[derive(NetworkBehaviour)]
pub struct Behaviour {
    limits: connection_limits::Behaviour,
    identify: identify::Behaviour,
    ping: ping::Behaviour,
    pub streams: StreamBehaviour,
}

pub fn build_swarm(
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
    let transport =
        BoundedHandshakes::new(transport, config.max_pending_connections as usize).boxed();
    let limits = ConnectionLimits::default()
        .with_max_established_incoming(Some(
            config.max_inbound_connections.saturating_add(SPARE_CONNECTIONS),
        ))
        .with_max_pending_incoming(Some(
            config.max_pending_connections.saturating_add(SPARE_CONNECTIONS),
        ))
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
pub fn check_port_is_free(address: &Multiaddr) -> Result<(), StartError> {
    let socket: (IpAddr, u16) = match address.iter().collect::<Vec<_>>()[..] {
        [Protocol::Ip4(ip), Protocol::Tcp(port)] => (ip.into(), port),
        [Protocol::Ip6(ip), Protocol::Tcp(port)] => (ip.into(), port),
        _ => {
            let cause = "expected /ip4/<address>/tcp/<port> or /ip6/<address>/tcp/<port>";
            return Err(StartError::because(format!("listen on {address}"), cause));
        }
    };
    TcpListener::bind(socket).map_err(|e| StartError::new(format!("listen on {address}"), &e))?;
    Ok(())
}

pub async fn listen(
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
            SwarmEvent::NewListenAddr { listener_id, .. } => {
                starting.remove(&listener_id);
            }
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
