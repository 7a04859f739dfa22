//! Negotiates streams on one connection and hands them over.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::task::{Context, Poll};

use libp2p::core::upgrade::{InboundUpgrade, OutboundUpgrade, UpgradeInfo};
use libp2p::swarm::handler::{ConnectionEvent, FullyNegotiatedInbound};
use libp2p::swarm::{
    ConnectionHandler, ConnectionHandlerEvent, StreamUpgradeError, SubstreamProtocol,
};
use libp2p::{PeerId, StreamProtocol};
use tokio::sync::{mpsc, oneshot, watch};

use crate::transport::Stream;

/// Where the inbound streams of each served protocol go.
pub type Acceptors = HashMap<StreamProtocol, mpsc::Sender<(PeerId, Stream)>>;

/// A caller waiting for an outbound stream.
#[derive(Debug)]
pub struct Opening {
    pub protocol: StreamProtocol,
    pub reply: oneshot::Sender<io::Result<Stream>>,
}

pub struct Handler {
    peer: PeerId,
    acceptors: watch::Receiver<Acceptors>,
    openings: VecDeque<Opening>,
}

impl Handler {
    pub fn new(peer: PeerId, acceptors: watch::Receiver<Acceptors>) -> Self {
        Self { peer, acceptors, openings: VecDeque::new() }
    }
}

impl ConnectionHandler for Handler {
    type FromBehaviour = Opening;
    type ToBehaviour = Infallible;
    type InboundProtocol = AnyOf;
    type OutboundProtocol = AnyOf;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = Opening;

    fn listen_protocol(&self) -> SubstreamProtocol<AnyOf> {
        SubstreamProtocol::new(AnyOf(self.acceptors.borrow().keys().cloned().collect()), ())
    }

    fn poll(
        &mut self,
        _: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<AnyOf, Opening, Infallible>> {
        self.openings.retain(|opening| !opening.reply.is_closed());
        self.openings.pop_front().map_or(Poll::Pending, |opening| {
            let protocol = SubstreamProtocol::new(AnyOf(vec![opening.protocol.clone()]), opening);
            Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
        })
    }

    fn on_behaviour_event(&mut self, opening: Opening) {
        self.openings.push_back(opening);
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<AnyOf, AnyOf, (), Opening>) {
        match event {
            ConnectionEvent::FullyNegotiatedInbound(FullyNegotiatedInbound {
                protocol: (stream, protocol),
                ..
            }) => {
                if let Some(acceptor) = self.acceptors.borrow().get(&protocol) {
                    // A full backlog resets the stream.
                    let _ = acceptor.try_send((self.peer, stream));
                }
            }
            ConnectionEvent::FullyNegotiatedOutbound(opened) => {
                let _ = opened.info.reply.send(Ok(opened.protocol.0));
            }
            ConnectionEvent::DialUpgradeError(failed) => {
                let error = match failed.error {
                    StreamUpgradeError::NegotiationFailed => io::Error::new(
                        io::ErrorKind::Unsupported,
                        format!("the peer does not serve {}", failed.info.protocol),
                    ),
                    other => io::Error::other(other),
                };
                let _ = failed.info.reply.send(Err(error));
            }
            _ => {}
        }
    }
}

/// An upgrade that agrees on one of its protocols and does nothing more.
pub struct AnyOf(Vec<StreamProtocol>);

impl UpgradeInfo for AnyOf {
    type Info = StreamProtocol;
    type InfoIter = Vec<StreamProtocol>;

    fn protocol_info(&self) -> Vec<StreamProtocol> {
        self.0.clone()
    }
}

impl InboundUpgrade<libp2p::Stream> for AnyOf {
    type Output = (Stream, StreamProtocol);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_inbound(self, stream: libp2p::Stream, protocol: StreamProtocol) -> Self::Future {
        ready(Ok((Box::new(stream), protocol)))
    }
}

impl OutboundUpgrade<libp2p::Stream> for AnyOf {
    type Output = (Stream, StreamProtocol);
    type Error = Infallible;
    type Future = Ready<Result<Self::Output, Infallible>>;

    fn upgrade_outbound(self, stream: libp2p::Stream, protocol: StreamProtocol) -> Self::Future {
        self.upgrade_inbound(stream, protocol)
    }
}
