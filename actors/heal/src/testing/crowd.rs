//! The peers of a seeded heal.

use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_net::memory::Hub;
use reknit_net::{Multiaddr, PeerAddr, PeerId};
use reknit_supervise::Scope;

use super::{FakePeer, Manner, MemoryStore, State};
use crate::{Keying, Libp2pSource, NodeServer, NodeSource, ServerConfig};

/// A real server behind a link that can be cut, and up to three scripted peers.
pub struct Crowd {
    pub sources: Vec<Arc<dyn NodeSource>>,
    pub scope: Scope,
    hub: Hub,
    server: PeerId,
}

impl Crowd {
    pub fn start(rng: &mut ChaCha8Rng, scope: Scope, states: &[State]) -> Self {
        let [whole, patchy] = [(); 2].map(|()| MemoryStore::new(Keying::Hash));
        for (item, value) in states.iter().flat_map(|state| &state.items) {
            whole.tamper(item, Some(value.clone()));
            patchy.tamper(item, (item.hash[0] > 20).then(|| value.clone()));
        }
        let (hub, server) = (Hub::default(), PeerId::random());
        let config = ServerConfig {
            max_reply_bytes: rng.random_range(1..4000),
            max_requests_per_peer: rng.random_range(1..6),
            workers: rng.random_range(1..3),
            ..ServerConfig::default()
        };
        NodeServer::start(&scope, whole.clone(), hub.join(server), config, None).unwrap();
        let address = PeerAddr::new(server, Multiaddr::empty());
        let real = Arc::new(Libp2pSource::new(hub.join(PeerId::random()), address));

        let mut peer = |name, store| FakePeer::with_ranges(name, store, rng.random_range(1..600));
        let moody = peer("moody", whole.clone());
        let patchy = peer("patchy", patchy);
        let liar = peer("liar", whole);
        let mut moods = ChaCha8Rng::from_rng(rng);
        moody.script(move |_| match moods.random_range(0..40) {
            0 => Manner::Empty,
            1 => Manner::Silent,
            2 => Manner::Down,
            _ => Manner::After(Duration::from_millis(moods.random_range(1..20))),
        });
        liar.script(|_| Manner::Lie);
        let mut sources: Vec<Arc<dyn NodeSource>> = vec![real, moody, patchy, liar];
        sources.truncate(rng.random_range(1..=4));
        // The real server answers at once, so with it few requests are in flight at a cut.
        if sources.len() > 1 && rng.random() {
            sources.remove(0);
        }
        Self { sources, scope, hub, server }
    }

    /// No new stream reaches the real server for `duration`.
    pub fn partition(&self, duration: Duration) {
        let (hub, server) = (self.hub.clone(), self.server);
        hub.set_online(server, false);
        self.scope.spawn(async move {
            tokio::time::sleep(duration).await;
            hub.set_online(server, true);
        });
    }
}
