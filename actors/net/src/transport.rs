//! What the parts need from a network.

use std::str::FromStr;
use std::{fmt, io};

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{AsyncRead, AsyncWrite};
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, StreamProtocol};
use serde::{Deserialize, Serialize};

/// A two-way byte stream.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

impl fmt::Debug for dyn Io {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stream")
    }
}

/// A stream to an authenticated peer. One that the peer resets reads as a clean end.
pub type Stream = Box<dyn Io>;

/// The streams that peers open for one protocol.
pub type Incoming = BoxStream<'static, (PeerId, Stream)>;

/// Opens and accepts streams.
pub trait Transport: Send + Sync + 'static {
    /// This node's id.
    fn local_peer(&self) -> PeerId;

    /// Remembers where a peer can be dialled.
    fn add_peer(&self, peer: PeerAddr);

    /// Opens a stream, dialling first if needed. Dropping the future gives up.
    fn open(
        &self,
        peer: PeerId,
        protocol: StreamProtocol,
    ) -> BoxFuture<'static, io::Result<Stream>>;

    /// Serves `protocol`. A later call for the same protocol takes over from the earlier one.
    fn accept(&self, protocol: StreamProtocol) -> Incoming;
}

/// A multiaddr that ends in `/p2p/<id>`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PeerAddr {
    id: PeerId,
    address: Multiaddr,
}

/// Text that is not a [`PeerAddr`].
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a peer address such as /ip4/127.0.0.1/tcp/5040/p2p/<id>: {reason}")]
pub struct PeerAddrError {
    text: String,
    reason: String,
}

impl PeerAddr {
    /// The peer `id`, reached at `address`, which has no `/p2p` part.
    pub fn new(id: PeerId, address: Multiaddr) -> Self {
        Self { id, address }
    }

    /// Who it is.
    pub fn id(&self) -> PeerId {
        self.id
    }

    /// Where it is.
    pub fn address(&self) -> &Multiaddr {
        &self.address
    }
}

impl FromStr for PeerAddr {
    type Err = PeerAddrError;

    fn from_str(text: &str) -> Result<Self, PeerAddrError> {
        let refuse = |reason: String| PeerAddrError { text: text.into(), reason };
        let mut address = Multiaddr::from_str(text.trim()).map_err(|e| refuse(e.to_string()))?;
        match address.pop() {
            Some(Protocol::P2p(id)) if !address.is_empty() => Ok(Self { id, address }),
            Some(Protocol::P2p(_)) => Err(refuse("it has no host and port".into())),
            _ => Err(refuse("it does not end in /p2p/<id>".into())),
        }
    }
}

impl TryFrom<String> for PeerAddr {
    type Error = PeerAddrError;

    fn try_from(text: String) -> Result<Self, PeerAddrError> {
        text.parse()
    }
}

impl fmt::Display for PeerAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/p2p/{}", self.address, self.id)
    }
}

impl From<PeerAddr> for String {
    fn from(peer: PeerAddr) -> Self {
        peer.to_string()
    }
}
