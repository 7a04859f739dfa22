//! Bounds the inbound connections that are in their handshake, so that silent ones lock nobody out.

use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::{Boxed, DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::multiaddr::Protocol;
use libp2p::{Multiaddr, PeerId, Transport};
use tokio::sync::oneshot;

use crate::admission::Admission;

type Upgraded = Boxed<(PeerId, StreamMuxerBox)>;

/// A transport in which a newcomer past the limit displaces the oldest handshake of the address
/// that has most.
pub struct BoundedHandshakes {
    inner: Upgraded,
    /// Dropping a sender ends its handshake.
    pending: Admission<Option<IpAddr>, oneshot::Sender<()>>,
}

impl BoundedHandshakes {
    pub fn new(inner: Upgraded, limit: usize) -> Self {
        Self { inner, pending: Admission::new(usize::MAX, limit) }
    }
}

impl Transport for BoundedHandshakes {
    type Output = (PeerId, StreamMuxerBox);
    type Error = io::Error;
    type ListenerUpgrade = <Upgraded as Transport>::ListenerUpgrade;
    type Dial = <Upgraded as Transport>::Dial;

    fn listen_on(
        &mut self,
        id: ListenerId,
        at: Multiaddr,
    ) -> Result<(), TransportError<io::Error>> {
        self.inner.listen_on(id, at)
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.inner.remove_listener(id)
    }

    fn dial(
        &mut self,
        at: Multiaddr,
        opts: DialOpts,
    ) -> Result<Self::Dial, TransportError<io::Error>> {
        self.inner.dial(at, opts)
    }

    fn poll(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<TransportEvent<Self::ListenerUpgrade, io::Error>> {
        let event = ready!(Pin::new(&mut self.inner).poll(task));
        let TransportEvent::Incoming { send_back_addr, .. } = &event else {
            return Poll::Ready(event);
        };
        let (place, displaced) = oneshot::channel();
        self.pending.retain(|place| !place.is_closed());
        self.pending.admit(origin(send_back_addr), place);
        Poll::Ready(event.map_upgrade(|handshake| {
            let unless_displaced = async {
                tokio::select! {
                    done = handshake => done,
                    _ = displaced => Err(io::Error::other("a newer handshake took its place")),
                }
            };
            unless_displaced.boxed()
        }))
    }
}

/// One host usually has a whole IPv6 /64.
fn origin(address: &Multiaddr) -> Option<IpAddr> {
    match address.iter().next()? {
        Protocol::Ip4(ip) => Some(ip.into()),
        Protocol::Ip6(ip) => Some(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into()),
        _ => None,
    }
}
