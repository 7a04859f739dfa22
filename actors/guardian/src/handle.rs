//! A host's handle on the running guardian part.

use std::sync::Arc;

use actix::Addr;
use tokio::sync::{broadcast, oneshot, watch};

use crate::actors::coordinator::{Coordinator, Submit};
use crate::actors::dkg_coordinator::{DkgCoordinator, Generate, Refresh, Sign};
use crate::actors::guardian::Guardian;
use crate::actors::remote_signer::RemoteSigner;
use crate::actors::roster::{CastFreeze, Merge, RosterActor, Summarise};
use crate::actors::shared::Describe;
use crate::actors::shareholder::Shareholder;
use crate::error::Error;
use crate::requests::Receipts;
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::status::{Event, Status};
use crate::threshold::reshare_scheduler::KeyKind;
use crate::threshold::scheme::{Scheme, ThresholdKey};
use crate::threshold::signing::Signing;
use crate::validator::chain::ChainId;
use crate::view::View;

/// A running guardian part. It stops with its scope.
#[derive(Debug, Clone)]
pub struct Guardians {
    pub(crate) roster_actor: Addr<RosterActor>,
    pub(crate) guardian: Addr<Guardian>,
    pub(crate) shareholder: Addr<Shareholder>,
    pub(crate) coordinator: Addr<Coordinator>,
    pub(crate) dkg_coordinator: Addr<DkgCoordinator>,
    pub(crate) remote_signer: Addr<RemoteSigner>,
    pub(crate) view: watch::Receiver<View>,
    pub(crate) events: broadcast::Sender<Event>,
}

impl Guardians {
    /// The state of the node, unless it has stopped.
    pub async fn status(&self) -> Option<Status> {
        let status = self.roster_actor.send(Summarise).await.ok()?;
        let status = self.coordinator.send(Describe(status)).await.ok()?;
        let status = self.dkg_coordinator.send(Describe(status)).await.ok()?;
        let status = self.remote_signer.send(Describe(status)).await.ok()?;
        let status = self.shareholder.send(Describe(status)).await.ok()?;
        self.guardian.send(Describe(status)).await.ok()
    }

    /// Events from now on. A subscriber that falls behind loses the oldest, so ask
    /// [`Guardians::is_frozen`] before each use of the key.
    ///
    /// Give them to an actor with
    /// [`Scope::forward_broadcast`](reknit_supervise::Scope::forward_broadcast).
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
    /// it a timeout; [`Status::ceremony`] says who is missing, and who of those has no link to this
    /// node. The log warns of those every 30 s.
    pub async fn generate_key(&self, scheme: Scheme) -> Result<ThresholdKey, Error> {
        self.generate(KeyKind { scheme, chain: None }).await
    }

    /// As [`Guardians::generate_key`], for a key that signs the votes and proposals of `chain` and
    /// nothing else. See [`Record::survives_dishonest`](crate::Record::survives_dishonest) first.
    pub async fn generate_validator_key(&self, chain: ChainId) -> Result<ThresholdKey, Error> {
        self.generate(KeyKind { scheme: Scheme::Ed25519, chain: Some(chain) }).await
    }

    pub(crate) async fn generate(&self, kind: KeyKind) -> Result<ThresholdKey, Error> {
        let (reply, key) = oneshot::channel();
        self.dkg_coordinator.send(Generate { kind, reply }).await?;
        key.await.map_err(|_| Error::Interrupted)?
    }

    /// Has new shares of the same key dealt, with which the old ones do not combine, and returns their
    /// generation. Like [`Guardians::generate_key`], it waits for every guardian.
    pub async fn refresh_shares(&self) -> Result<u64, Error> {
        let (reply, generation) = oneshot::channel();
        self.dkg_coordinator.send(Refresh(reply)).await?;
        generation.await.map_err(|_| Error::Interrupted)?
    }

    /// As [`Guardians::submit`], and has those who approve sign `request` with the threshold key.
    pub async fn sign(&self, request: impl Into<Vec<u8>>) -> Result<Signing, Error> {
        self.dkg_coordinator.send(Sign(request.into())).await?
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
