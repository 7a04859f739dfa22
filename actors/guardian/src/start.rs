//! Starting the guardian part: opening its files, and starting its actors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reknit_net::{PeerAddr, PeerId, Transport};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;

use crate::actors::coordinator::Coordinator;
use crate::actors::dkg_coordinator::DkgCoordinator;
use crate::actors::gateway::{Gateway, Service};
use crate::actors::guardian::Guardian;
use crate::actors::privval_dialer::PrivvalDialer;
use crate::actors::remote_signer::RemoteSigner;
use crate::actors::roster::RosterActor;
use crate::actors::shared::Shared;
use crate::actors::shareholder::Shareholder;
use crate::duty::Duty;
use crate::error::Error;
use crate::folder::Folder;
use crate::handle::Guardians;
use crate::keys::PublicKey;
use crate::private_key::Key;
use crate::roster::ballot::Doubt;
use crate::roster::bundle::Bundle;
use crate::roster_file::RosterFile;
use crate::store::{FOLDER, GuardianStore, Passes};
use crate::threshold::shares::Shares;
use crate::turn::{CheckIn, Turn};
use crate::validator::address::PrivvalAddr;
use crate::view::View;
use crate::whereabouts::{Seen, Whereabouts};
use crate::wire::Hello;

/// A pass of 255 guardians, at three steps each, fits in a subscriber's backlog.
const EVENT_BACKLOG: usize = 1024;

/// All that a host gives the guardian part.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// The node's key. The roster says whether it is a guardian's or the coordinator's. With none,
    /// the node only follows the roster.
    pub key: Option<Key>,
    /// The roster to join. It can be left out once the data directory has joined.
    pub roster: Option<Bundle>,
    /// What the guardian does with its turn.
    pub turn: Arc<dyn Turn>,
    /// A floor to store. With none, the stored one stands.
    pub floor: Option<Duration>,
    /// Nodes to dial. Each says which key it speaks for, so of any two, one need list the other.
    pub peers: Vec<PeerAddr>,
    /// Further nodes to dial, which may be strangers. One is told nothing until it has shown that it
    /// knows the group id.
    pub candidates: Vec<PeerAddr>,
    /// Peers that are known to speak for keys. Any other that does raises an alert.
    pub directory: BTreeMap<PublicKey, PeerId>,
    /// Who may submit requests over the network, beside the coordinator's own key.
    pub requesters: Vec<PublicKey>,
    /// CometBFT nodes to sign for. They are dialled while the threshold key is a validator's, and this
    /// node is the coordinator or a standby.
    pub privval: Vec<PrivvalAddr>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            key: None,
            roster: None,
            turn: Arc::new(CheckIn),
            floor: None,
            peers: Vec::new(),
            candidates: Vec::new(),
            directory: BTreeMap::new(),
            requesters: Vec::new(),
            privval: Vec::new(),
        }
    }
}

impl std::fmt::Debug for Setup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Setup")
            .field("key", &self.key)
            .field("peers", &self.peers)
            .finish_non_exhaustive()
    }
}

impl Guardians {
    /// Starts the actors. Subscribe before the next `await` to miss no event.
    pub async fn start(
        scope: &Scope,
        datadir: &DataDir,
        transport: Arc<dyn Transport>,
        setup: Setup,
    ) -> Result<Self, Error> {
        let Setup { key, roster, turn, floor, peers, candidates, directory, requesters, privval } =
            setup;
        let datadir = datadir.clone();
        let open = scope.blocking("open the guardian folder", move || {
            let store = GuardianStore::on(Folder::locked(datadir.lock(FOLDER)?)?, roster.as_ref())?;
            if let Some(floor) = floor {
                store.set_floor(floor)?;
            }
            store.mend_copy()?;
            let roster_file = RosterFile::read(&store.folder)?;
            let duty: Duty = store.folder.read()?;
            let passes: Passes = store.folder.read()?;
            let seen: Seen = store.folder.read_if_sound()?.unwrap_or_default();
            store.folder.remove_unfinished::<Shares>()?;
            // Finds a read-only or full disk now, and not at the first probe.
            store.folder.write(&duty)?;
            Ok::<_, Error>((store, roster_file, duty, passes, seen))
        });
        let (store, roster_file, duty, passes, mut seen) = open.await??;

        let roster = roster_file.roster();
        let hello = key.as_ref().map(|key| Hello::new(key, roster.group(), transport.local_peer()));
        if let Some(key) = key.as_ref().map(Key::public).filter(|key| !roster.involves(key)) {
            tracing::warn!(%key, "this key has no seat yet, so the node only follows the roster");
        }
        let configured: BTreeSet<_> =
            peers.iter().map(PeerAddr::id).chain(directory.values().copied()).collect();
        let candidate_ids: BTreeSet<_> = candidates.iter().map(PeerAddr::id).collect();
        for peer in peers.into_iter().chain(candidates) {
            transport.add_peer(peer);
        }
        seen.homes.extend(&directory);
        let whereabouts = Whereabouts::new(seen, (Instant::now(), SystemTime::now()));
        let view = View {
            directory: Arc::new(directory),
            is_catching_up: roster_file.doubt == Doubt::Anything,
            ..View::new(roster, roster_file.floor)
        };
        let (publisher, view) = watch::channel(view);
        let events = broadcast::Sender::new(EVENT_BACKLOG);
        let shared = Shared {
            key,
            transport,
            view: view.clone(),
            changed: Arc::default(),
            events: events.clone(),
        };

        let folder = store.folder.clone();
        let roster_actor = RosterActor::new(
            shared.clone(),
            store,
            publisher,
            hello.clone(),
            &configured,
            candidate_ids,
            whereabouts,
        );
        let roster_actor = scope.supervise(roster_actor);
        let guardian =
            Guardian::new(shared.clone(), folder.clone(), turn, duty, roster_actor.clone());
        let guardian = scope.supervise(guardian);
        let shareholder = scope.supervise(Shareholder::new(shared.clone(), folder.clone()));
        let coordinator = scope.supervise(Coordinator::new(shared.clone(), folder.clone(), passes));
        let dkg_coordinator = DkgCoordinator::new(
            shared.clone(),
            hello.clone(),
            roster_actor.clone(),
            coordinator.clone(),
        );
        let dkg_coordinator = scope.supervise(dkg_coordinator);
        let (publisher, serves) = watch::channel(false);
        let signer =
            RemoteSigner::new(shared.clone(), folder, hello.clone(), privval.len(), publisher);
        let remote_signer = scope.supervise(signer);
        for (node, address) in privval.into_iter().enumerate() {
            let (shared, signer, serves) = (shared.clone(), remote_signer.clone(), serves.clone());
            scope.supervise(PrivvalDialer { shared, node, address, signer, serves });
        }
        let node = Self {
            remote_signer,
            roster_actor,
            guardian,
            shareholder,
            coordinator,
            dkg_coordinator,
            view,
            events,
        };
        let service = Service { shared, node: node.clone(), hello, configured, requesters };
        scope.supervise(Gateway::new(service));
        Ok(node)
    }
}
