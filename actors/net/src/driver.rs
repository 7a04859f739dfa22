//! The actor that polls the swarm.

use std::pin::Pin;
use std::task::{Context, Poll};

use actix::{Actor, ActorFuture, AsyncContext, Supervised};
use futures::StreamExt;
use libp2p::swarm::{ConnectionId, SwarmEvent};
use libp2p::{Multiaddr, PeerId, Swarm, ping};
use reknit_supervise::Ctx;

use crate::admission::Admission;
use crate::config::NetConfig;
use crate::identity::Identity;
use crate::swarm::{Behaviour, BehaviourEvent, build_swarm};

/// Swarm events handled before the actor lets others on its thread run.
const EVENTS_PER_POLL: usize = 64;

pub struct SwarmDriver {
    pub swarm: Swarm<Behaviour>,
    pub bound: Vec<Multiaddr>,
    /// Inbound connections from peers that are not in the address book.
    pub strangers: Admission<PeerId, ConnectionId>,
    pub identity: Identity,
    pub config: NetConfig,
}

impl SwarmDriver {
    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                let is_known = self.swarm.behaviour().streams.knows(&peer_id);
                if endpoint.is_listener() && !is_known {
                    let (_, displaced) = self.strangers.admit(peer_id, connection_id);
                    if let Some(displaced) = displaced {
                        self.swarm.close_connection(displaced);
                    }
                }
                tracing::debug!(peer = %peer_id, "connected");
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, cause, .. } => {
                self.strangers.retain(|open| *open != connection_id);
                tracing::debug!(peer = %peer_id, ?cause, "disconnected");
            }
            // libp2p leaves a dead connection open. Closing it lets the next stream redial.
            SwarmEvent::Behaviour(BehaviourEvent::Ping(ping::Event {
                connection,
                result: Err(ping::Failure::Timeout),
                ..
            })) => {
                self.swarm.close_connection(connection);
            }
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

#[cfg(test)]
mod tests {
    use actix::{Handler, Message};
    use reknit_supervise::Scope;

    use super::*;
    use crate::{Network, StreamProtocol};

    #[derive(Message)]
    #[rtype("()")]
    struct Poke {
        panics: bool,
    }

    impl Handler<Poke> for SwarmDriver {
        type Result = ();

        fn handle(&mut self, poke: Poke, _: &mut Ctx<Self>) {
            assert!(!poke.panics, "injected panic");
        }
    }

    #[actix_rt::test]
    async fn after_a_panic_it_serves_the_same_protocols_on_the_same_port() {
        const PROTOCOL: StreamProtocol = StreamProtocol::new("/test/1");
        let (scope, config) = (Scope::default(), NetConfig::default());
        let start = async || Network::start(&scope, &Identity::generate(), &config).await.unwrap();
        let (server, client) = (start().await, start().await.transport());
        let mut incoming = server.transport().accept(PROTOCOL);
        server._actor.send(Poke { panics: true }).await.unwrap_err();
        server._actor.send(Poke { panics: false }).await.unwrap();

        client.add_peer(server.listening()[0].clone());
        let _stream = client.open(server.listening()[0].id(), PROTOCOL).await.unwrap();
        assert_eq!(incoming.next().await.unwrap().0, client.local_peer());
    }
}
