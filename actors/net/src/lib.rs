//! Streams to peers for reknit's parts.
//!
//! The parts see only the [`Transport`] trait. [`Network`] provides it from a libp2p swarm that
//! runs as an actor. A host that has its own swarm adds a [`StreamBehaviour`] to it instead.

#[doc(hidden)]
pub mod admission;
mod behaviour;
mod config;
mod driver;
mod error;
#[doc(hidden)]
pub mod framing;
mod handler;
mod handshakes;
mod identity;
#[cfg(feature = "testing")]
pub mod memory;
mod network;
mod swarm;
mod transport;

pub use behaviour::{StreamBehaviour, Streams};
pub use config::NetConfig;
pub use error::StartError;
pub use identity::{Identity, IdentityError};
pub use libp2p::{Multiaddr, PeerId, StreamProtocol};
pub use network::Network;
pub use transport::{Incoming, Io, PeerAddr, PeerAddrError, Stream, Transport};
