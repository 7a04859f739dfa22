//! Starting the guardian part, and a host's handle on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use actix::Addr;
use reknit_net::{PeerAddr, PeerId, Transport};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use tokio::sync::{broadcast, oneshot, watch};
use tokio::time::Instant;

use crate::actors::convener::{Convener, Generate, Refresh, Sign};
use crate::actors::gateway::{Gateway, Service};
use crate::actors::guardian::Guardian;
use crate::actors::roster::{CastFreeze, Merge, RosterActor, Summarise};
use crate::actors::shareholder::Shareholder;
use crate::actors::{Describe, Shared};
use crate::duty::Duty;
use crate::folder::Folder;
use crate::roster::ballot::Doubt;
use crate::roster_file::RosterFile;
use crate::store::{FOLDER, Passes};
use crate::threshold::shares::Shares;
use crate::view::View;
use crate::whereabouts::{Seen, Whereabouts};
use crate::wire::Hello;
use crate::{
    Bundle, CheckIn, Coordinator, Error, Event, GuardianStore, Key, PublicKey, Receipts, Roster,
    Scheme, Signing, Status, Submit, ThresholdKey, Turn,
};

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
    /// Peers that are known to speak for keys. Any other that does raises an alert.
    pub directory: BTreeMap<PublicKey, PeerId>,
    /// Who may submit requests over the network, beside the coordinator's own key.
    pub requesters: Vec<PublicKey>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            key: None,
            roster: None,
            turn: Arc::new(CheckIn),
            floor: None,
            peers: Vec::new(),
            directory: BTreeMap::new(),
            requesters: Vec::new(),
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

/// A running guardian part. It stops with its scope.
#[derive(Debug, Clone)]
pub struct Guardians {
    pub(crate) roster_actor: Addr<RosterActor>,
    pub(crate) guardian: Addr<Guardian>,
    pub(crate) shareholder: Addr<Shareholder>,
    coordinator: Addr<Coordinator>,
    convener: Addr<Convener>,
    view: watch::Receiver<View>,
    events: broadcast::Sender<Event>,
}

impl Guardians {
    /// Starts the actors. Subscribe before the next `await` to miss no event.
    pub async fn start(
        scope: &Scope,
        datadir: &DataDir,
        transport: Arc<dyn Transport>,
        setup: Setup,
    ) -> Result<Self, Error> {
        let Setup { key, roster, turn, floor, peers, directory, requesters } = setup;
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
        for peer in peers {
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
            configured.clone(),
            whereabouts,
        );
        let roster_actor = scope.supervise_as(RosterActor::LABEL, roster_actor);
        let guardian =
            Guardian::new(shared.clone(), folder.clone(), turn, duty, roster_actor.clone());
        let guardian = scope.supervise(guardian);
        let shareholder = scope.supervise(Shareholder::new(shared.clone(), folder.clone()));
        let coordinator = scope.supervise(Coordinator::new(shared.clone(), folder, passes));
        let convener =
            Convener::new(shared.clone(), hello.clone(), roster_actor.clone(), coordinator.clone());
        let convener = scope.supervise(convener);
        let node =
            Self { roster_actor, guardian, shareholder, coordinator, convener, view, events };
        let service = Service { shared, node: node.clone(), hello, configured, requesters };
        scope.supervise(Gateway::new(service));
        Ok(node)
    }

    /// The state of the node, unless it has stopped.
    pub async fn status(&self) -> Option<Status> {
        let status = self.roster_actor.send(Summarise).await.ok()?;
        let status = self.coordinator.send(Describe(status)).await.ok()?;
        let status = self.convener.send(Describe(status)).await.ok()?;
        let status = self.shareholder.send(Describe(status)).await.ok()?;
        self.guardian.send(Describe(status)).await.ok()
    }

    /// Events from now on. A subscriber that falls behind loses the oldest, so ask
    /// [`Guardians::is_frozen`] before each use of the key.
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    /// Whether the key must not be used. A part that has stopped cannot tell, and says yes.
    pub fn is_frozen(&self) -> bool {
        self.view.has_changed().is_err() || self.view.borrow().frozen
    }

    /// The roster as the node knows it.
    pub fn roster(&self) -> Arc<Roster> {
        self.view.borrow().roster.clone()
    }

    /// Asks for each guardian's turn on `request`. Only the coordinator's node takes requests.
    pub async fn submit(&self, request: impl Into<Vec<u8>>) -> Result<Receipts, Error> {
        self.coordinator.send(Submit::new(request)).await?
    }

    /// Has the guardians generate the roster's threshold key, or returns the one that they have.
    ///
    /// Only the coordinator's node can ask. It waits until every guardian has taken part, so give
    /// it a timeout; [`Status::ceremony`] says who is missing.
    pub async fn generate_key(&self, scheme: Scheme) -> Result<ThresholdKey, Error> {
        let (reply, key) = oneshot::channel();
        self.convener.send(Generate(scheme, reply)).await?;
        key.await.map_err(|_| Error::Interrupted)?
    }

    /// Has new shares of the same key dealt, with which the old ones do not combine, and returns their
    /// generation. Like [`Guardians::generate_key`], it waits for every guardian.
    pub async fn refresh_shares(&self) -> Result<u64, Error> {
        let (reply, generation) = oneshot::channel();
        self.convener.send(Refresh(reply)).await?;
        generation.await.map_err(|_| Error::Interrupted)?
    }

    /// As [`Guardians::submit`], and has those who approve sign `request` with the threshold key.
    pub async fn sign(&self, request: impl Into<Vec<u8>>) -> Result<Signing, Error> {
        self.convener.send(Sign(request.into())).await?
    }

    /// Stores the records and votes of `bundle`, and passes them on.
    pub async fn publish(&self, bundle: Bundle) -> Result<Arc<Roster>, Error> {
        self.roster_actor.send(Merge { bundle, from: None }).await?
    }

    /// Casts this guardian's vote to freeze the key, and passes it on. If the disk fails, that is
    /// the error, but the vote still counts and is stored as soon as it can be.
    pub async fn freeze(&self) -> Result<Arc<Roster>, Error> {
        self.roster_actor.send(CastFreeze { stands: true }).await?
    }

    /// Takes back this guardian's vote to freeze, unless the key is frozen by now.
    pub async fn withdraw_freeze(&self) -> Result<Arc<Roster>, Error> {
        self.roster_actor.send(CastFreeze { stands: false }).await?
    }

    /// The actor that takes [`Submit`].
    pub fn coordinator(&self) -> &Addr<Coordinator> {
        &self.coordinator
    }
}
