//! A running node.

use std::sync::Arc;

use actix::Addr;
use futures::stream::BoxStream;
use reknit_evidence::Evidence;
use reknit_heal::{Healer, Healing, ParityStore};
use reknit_net::{Identity, Network, PeerAddr, Transport};
use reknit_supervise::{Died, GaveUp, Scope};

use crate::monitor::{Event, Monitor, Status};

/// Why a node could not start or close.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data directory or a database.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// The key file.
    #[error(transparent)]
    Identity(#[from] reknit_net::IdentityError),
    /// The swarm.
    #[error(transparent)]
    Network(#[from] reknit_net::StartError),
    /// The heal part.
    #[error(transparent)]
    Heal(#[from] reknit_heal::Error),
    /// The evidence part.
    #[error(transparent)]
    Evidence(#[from] reknit_evidence::Error),
    /// The guardian part.
    #[error(transparent)]
    Guardian(#[from] reknit_guardian::Error),
    /// A job on the data directory did not finish.
    #[error("work on the data directory {0}")]
    Interrupted(#[from] Died),
    /// The host holds a clone of [`Node::store`], so closing it is left to the host.
    #[error("the node store is still held elsewhere, so its last writes are not confirmed")]
    StoreStillHeld,
}

/// The parts that a [`Builder`](crate::Builder) started. Dropping it cancels them; [`Self::shutdown`] also waits.
pub struct Node {
    pub(crate) parts: Monitor,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) identity: Option<Identity>,
    pub(crate) own_store: Option<Arc<ParityStore>>,
    pub(crate) _network: Option<Network>,
}

impl Node {
    /// The healer, if that part was started.
    pub fn healer(&self) -> Option<&Addr<Healer>> {
        self.parts.healer.as_ref()
    }

    /// A handle to the healer, if that part was started.
    pub fn healing(&self) -> Option<Healing> {
        self.parts.healer.clone().map(Healing::from)
    }

    /// The evidence part, if it was started.
    pub fn evidence(&self) -> Option<&Evidence> {
        self.parts.evidence.as_ref()
    }

    /// The guardian part, if it was started.
    pub fn guardians(&self) -> Option<&reknit_guardian::Guardians> {
        self.parts.guardians.as_ref()
    }

    /// reknit's own node store, unless the host gave one. Drop any clone before the shutdown.
    pub fn store(&self) -> Option<&Arc<ParityStore>> {
        self.own_store.as_ref()
    }

    /// The streams that the parts use.
    pub fn transport(&self) -> &Arc<dyn Transport> {
        &self.transport
    }

    /// The node's key; none if the host gave a transport and no key.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
    }

    /// Where reknit's own swarm listens.
    pub fn listening(&self) -> &[PeerAddr] {
        &self.parts.listening
    }

    /// The node's scope. What a host starts in it ends with the node.
    pub fn scope(&self) -> &Scope {
        &self.parts.scope
    }

    /// A handle for status and events that other threads can hold.
    pub fn monitor(&self) -> Monitor {
        self.parts.clone()
    }

    /// What every part is doing.
    pub async fn status(&self) -> Status {
        self.parts.status().await
    }

    /// The events of every part, from now on. See [`Monitor::subscribe`].
    pub async fn subscribe(&self) -> BoxStream<'static, Event> {
        self.parts.subscribe().await
    }

    /// Resolves when an actor has used up its restarts. Shut the node down then.
    pub async fn failed(&self) -> GaveUp {
        self.parts.scope.gave_up().await
    }

    /// Cancels and joins every actor and job, then closes the stores.
    ///
    /// It fails if a part's last commits did not reach the disk.
    pub async fn shutdown(mut self) -> Result<(), Error> {
        let scope = self.parts.scope.clone();
        scope.shutdown().await;
        if let Some(store) = self.own_store.take() {
            let store = Arc::into_inner(store).ok_or(Error::StoreStillHeld)?;
            scope.blocking("close store", move || store.close()).await??;
        }
        Ok(self.evidence().map_or(Ok(()), |evidence| evidence.archive().closed_cleanly())?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.parts.scope.cancel();
    }
}
