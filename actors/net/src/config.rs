//! The swarm's settings.

use std::net::IpAddr;
use std::time::Duration;

use libp2p::Multiaddr;
use libp2p::multiaddr::Protocol;
use serde::{Deserialize, Serialize};

use crate::error::StartError;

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
    /// Inbound connections that may be in their handshake at once. A newcomer past this displaces
    /// the oldest handshake of the address that has most.
    pub max_pending_connections: u32,
    /// Connections with one peer.
    pub max_connections_per_peer: u32,
    /// Streams on one connection. Each may buffer 256 KiB; a peer that opens more is disconnected.
    pub max_streams_per_connection: usize,
    /// The time allowed to connect and shake hands.
    #[serde(with = "reknit_supervise::duration")]
    pub connect_timeout: Duration,
    /// How long a connection with no stream stays open.
    #[serde(with = "reknit_supervise::duration")]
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

impl NetConfig {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<(), StartError> {
        let within_a_day = |time: Duration| !time.is_zero() && time.as_secs() <= 86_400;
        let rules = [
            ("max_pending_connections", self.max_pending_connections > 0, "at least 1"),
            ("max_connections_per_peer", self.max_connections_per_peer > 0, "at least 1"),
            // Past this, yamux's own limit on buffers makes it panic.
            (
                "max_streams_per_connection",
                (8..=4096).contains(&self.max_streams_per_connection),
                "from 8 to 4096",
            ),
            ("connect_timeout", within_a_day(self.connect_timeout), "above zero and at most a day"),
            ("idle_timeout", within_a_day(self.idle_timeout), "above zero and at most a day"),
        ];
        match rules.into_iter().find(|(_, holds, _)| !holds) {
            Some((name, _, range)) => Err(StartError::because(
                "use these settings",
                format!("net.{name} must be {range}"),
            )),
            None => Ok(()),
        }
    }
}
