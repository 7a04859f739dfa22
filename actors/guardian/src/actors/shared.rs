//! What every actor of the guardian part is given.

use std::sync::Arc;

use actix::Message;
use reknit_net::Transport;
use reknit_supervise::Scope;
use tokio::sync::{Notify, broadcast, watch};

use crate::keys::PublicKey;
use crate::private_key::Key;
use crate::schedule::machine::Step;
use crate::status::{Event, Status};
use crate::view::View;
use crate::whereabouts::Sighting;

/// What every actor is given.
#[derive(Clone)]
pub(crate) struct Shared {
    pub key: Option<Key>,
    pub transport: Arc<dyn Transport>,
    pub view: watch::Receiver<View>,
    /// Says that the view changed. A `watch` wakes in random order, which no seed could replay.
    pub changed: Arc<Notify>,
    pub events: broadcast::Sender<Event>,
}

impl Shared {
    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    /// Waits until the view gives something.
    pub async fn wait_for<T>(&self, find: impl Fn(&View) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = find(&self.view.borrow()) {
                return found;
            }
            changed.await;
        }
    }

    /// Calls `wake` at once, and again whenever the view changes.
    pub fn on_each_view(&self, scope: &Scope, wake: impl Fn() + 'static) {
        let changed = self.changed.clone();
        scope.spawn(async move {
            loop {
                let next = changed.notified();
                wake();
                next.await;
            }
        });
    }

    pub fn public_key(&self) -> Option<PublicKey> {
        self.key.as_ref().map(Key::public)
    }

    pub fn emit(&self, event: Event) {
        match &event {
            Event::Frozen => tracing::warn!("the key is frozen"),
            Event::Unfrozen => tracing::info!("the key is unfrozen"),
            Event::RosterChanged(head) => tracing::info!(head.version, "the roster changed"),
            Event::Forked(rival) => tracing::error!(%rival, "the roster has forked: pin a record"),
            Event::Conflict(guardian) => tracing::warn!(%guardian, "a guardian voted twice"),
            Event::BelowFloor(short_window) => {
                tracing::warn!(?short_window, "not answering: the short window is below my floor");
            }
            Event::StoreFailed(cause) => tracing::error!("guardian state is not stored: {cause}"),
            Event::PassStarted { pass, .. } => tracing::debug!(pass, "a pass started"),
            Event::Step { pass, step, guardian } => match step {
                Step::Skip | Step::Lapse => {
                    tracing::warn!(pass, ?step, %guardian, "a guardian missed its turn");
                }
                _ => tracing::debug!(pass, ?step, %guardian, "a step of a pass"),
            },
            Event::PassEnded { pass, stall, queue } => {
                tracing::info!(pass, ?stall, carried = queue.len(), "a pass ended");
            }
            Event::NobodyServed(pass) => tracing::warn!(pass, "no guardian took a turn"),
            Event::KeyShared { key, generation } => {
                tracing::info!(%key, generation, "the guardians hold new shares of the key");
            }
            Event::CeremonyFailed(cause) => tracing::warn!("no shares were dealt: {cause}"),
            Event::BadShare(guardian) => tracing::warn!(%guardian, "a guardian sent a bad share"),
            Event::CoordinatorAlert(alert) => tracing::error!(
                "{alert}: if that lasts, vote with `reknit guardian replace-coordinator KEY`"
            ),
            Event::CoordinatorAlertEnded => tracing::info!("the coordinator alert has ended"),
            Event::KeyAlert(alert) => tracing::error!("{alert}: see `reknit guardian status`"),
            Event::KeyAlertEnded => tracing::info!("the key has shares to spare again"),
            Event::KeyElsewhere(Sighting { key, peer }) => {
                tracing::error!(%key, %peer, "a key speaks from another peer id: {}", Sighting::ADVICE);
            }
            Event::RivalKey(key) => tracing::error!(
                %key,
                "a second key was certified: compare `reknit guardian public-key` on every guardian"
            ),
        }
        let _ = self.events.send(event);
    }
}

/// Has an actor add its share to a status.
#[derive(Message)]
#[rtype(Status)]
pub(crate) struct Describe(pub Status);
