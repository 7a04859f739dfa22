//! Chooses the parts of a node and starts them.

use std::path::PathBuf;
use std::sync::Arc;

use reknit_evidence::Evidence;
use reknit_heal::{
    AddSource, Healer, Libp2pSource, NodeServer, NodeStore, ParityStore, ServerConfig,
};
use reknit_net::{Identity, NetConfig, Network, PeerAddr, Transport};
use reknit_store::DataDir;
use reknit_supervise::Scope;

use crate::monitor::Monitor;
use crate::node::{Error, Node};
use crate::skipped::Skipped;

/// What the heal part needs. The default heals reknit's own store, and serves it to peers.
#[derive(Clone)]
#[non_exhaustive]
pub struct HealSetup {
    /// How to walk and fetch.
    pub config: reknit_heal::Config,
    /// The limits on serving peers. With none, they are not served.
    pub server: Option<ServerConfig>,
    /// The host's own database. With none, parity-db in the data directory is used.
    pub store: Option<Arc<dyn NodeStore>>,
    /// Whether a root is yet to come, so that the node is not ready while the healer is idle.
    pub awaits_root: bool,
}

impl Default for HealSetup {
    fn default() -> Self {
        Self {
            config: Default::default(),
            server: Some(ServerConfig::default()),
            store: None,
            awaits_root: false,
        }
    }
}

/// Starts any subset of the parts in the current actix system. See [`Node::builder`].
#[must_use]
pub struct Builder {
    datadir: PathBuf,
    scope: Scope,
    identity: Option<Identity>,
    net: NetConfig,
    transport: Option<Arc<dyn Transport>>,
    peers: Vec<PeerAddr>,
    heal: Option<HealSetup>,
    evidence: Option<reknit_evidence::Setup>,
    guardian: Option<reknit_guardian::Setup>,
    skips_damaged_parts: bool,
    separates_guardian_peers: bool,
}

impl Node {
    /// Begins a node that keeps its files in `datadir`.
    pub fn builder(datadir: impl Into<PathBuf>) -> Builder {
        Builder::new(datadir.into())
    }
}

impl Builder {
    fn new(datadir: PathBuf) -> Self {
        Self {
            datadir,
            scope: Scope::default(),
            identity: None,
            net: NetConfig::default(),
            transport: None,
            peers: Vec::new(),
            heal: None,
            evidence: None,
            guardian: None,
            skips_damaged_parts: false,
            separates_guardian_peers: false,
        }
    }

    /// Runs the node below `scope`, and so under its restart policy and its observer.
    pub fn scope(self, scope: &Scope) -> Self {
        Self { scope: scope.child(), ..self }
    }

    /// Uses this key in place of the data directory's.
    pub fn identity(self, identity: Identity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Configures reknit's own swarm. By default it listens on a free loopback port.
    pub fn net(self, net: NetConfig) -> Self {
        Self { net, ..self }
    }

    /// Uses the host's streams, and runs no swarm. See [`reknit_net::StreamBehaviour`].
    pub fn transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    /// Adds peers to the address book, and as sources for healing. The guardian part links with those
    /// that follow its roster. The evidence part asks only the peers that its host names as active.
    pub fn peers(mut self, peers: impl IntoIterator<Item = PeerAddr>) -> Self {
        self.peers.extend(peers);
        self
    }

    /// Keeps [`Self::peers`] from the guardian part, which then dials only the peers in its own
    /// setup.
    pub fn separate_guardian_peers(self) -> Self {
        Self { separates_guardian_peers: true, ..self }
    }

    /// Adds the heal part. It is idle until it is sent [`reknit_heal::Heal`].
    pub fn heal(self, setup: HealSetup) -> Self {
        Self { heal: Some(setup), ..self }
    }

    /// Adds the evidence part. It serves at once, and collects when its host says "active".
    pub fn evidence(self, setup: reknit_evidence::Setup) -> Self {
        Self { evidence: Some(setup), ..self }
    }

    /// Adds the guardian part.
    pub fn guardian(self, setup: reknit_guardian::Setup) -> Self {
        Self { guardian: Some(setup), ..self }
    }

    /// Leaves out a part whose stored files are damaged, and starts the others.
    /// The node is then not ready, and [`Status::damaged`](crate::Status::damaged) says why.
    pub fn skip_damaged_parts(self) -> Self {
        Self { skips_damaged_parts: true, ..self }
    }

    /// Starts the node. If a part cannot start, those before it are shut down again.
    pub async fn start(self) -> Result<Node, Error> {
        let scope = self.scope.clone();
        let started = self.start_parts().await;
        if started.is_err() {
            scope.shutdown().await;
        }
        started
    }

    async fn start_parts(mut self) -> Result<Node, Error> {
        if let Some(guardian) = &mut self.guardian
            && !self.separates_guardian_peers
        {
            guardian.candidates.extend_from_slice(&self.peers);
        }
        let mut damaged = Skipped::new(self.skips_damaged_parts);
        let Self {
            datadir, scope, identity, net, transport, peers, heal, evidence, guardian, ..
        } = self;
        let wants_own_store = heal.as_ref().is_some_and(|setup| setup.store.is_none());
        let wants_own_key = identity.is_none() && transport.is_none();
        // The store comes first, so that a locked directory gets no key file either.
        let opening = scope.blocking("open data directory", move || {
            let datadir = DataDir::open(datadir)?;
            let store = wants_own_store.then(|| ParityStore::open(&datadir));
            let store = store.map(|opened| damaged.sift("heal", opened)).transpose()?.flatten();
            let key = wants_own_key.then(|| Identity::load_or_create(&datadir)).transpose()?;
            Ok::<_, Error>((datadir, store.map(Arc::new), identity.or(key), damaged))
        });
        let (datadir, own_store, identity, mut damaged) = opening.await??;
        let heal = heal.filter(|setup| setup.store.is_some() || own_store.is_some());

        let mut network = None;
        let transport = match transport {
            Some(transport) => transport,
            None => {
                let identity = identity.as_ref().expect("a node with its own swarm has a key");
                network.insert(Network::start(&scope, identity, &net).await?).transport()
            }
        };
        peers.iter().for_each(|peer| transport.add_peer(peer.clone()));
        let listening = network.iter().flat_map(Network::listening).cloned().collect();
        let mut parts = Monitor::new(scope.clone(), transport.local_peer(), listening);

        if let Some(HealSetup { mut config, server, store, awaits_root }) = heal {
            parts.awaits_root = awaits_root;
            let store =
                store.or(own_store.clone().map(|store| store as _)).expect("one store is there");
            config.scratch_dir.get_or_insert_with(|| datadir.path().into());
            let healer = Healer::start(&scope, store.clone(), config)?;
            for peer in peers.into_iter().filter(|peer| peer.id() != transport.local_peer()) {
                healer.do_send(AddSource(Arc::new(Libp2pSource::new(transport.clone(), peer))));
            }
            let on_fault = Some(healer.clone().recipient());
            let serve =
                |config| NodeServer::start(&scope, store, transport.clone(), config, on_fault);
            parts.server = server.map(serve).transpose()?;
            parts.healer = Some(healer);
        }
        if let Some(setup) = evidence {
            let started = Evidence::start(&scope, &datadir, transport.clone(), setup).await;
            parts.evidence = damaged.sift("evidence", started)?;
        }
        if let Some(setup) = guardian {
            let start =
                reknit_guardian::Guardians::start(&scope, &datadir, transport.clone(), setup);
            parts.guardians = damaged.sift("guardian", start.await)?;
        }
        parts.stores = Some((datadir, damaged.into_causes()));
        Ok(Node { parts, transport, identity, own_store, _network: network })
    }
}
