//! The counts of live actors and restarts in a tree, and the actor that gave up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::died::Died;

/// An actor died more often than its [`RestartPolicy`](crate::RestartPolicy) allows.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the {actor} actor failed {deaths} times and will not be restarted; last, it {last}")]
#[non_exhaustive]
pub struct GaveUp {
    /// The actor's type.
    pub actor: &'static str,
    /// Its deaths within the policy's window.
    pub deaths: usize,
    /// The last of them.
    pub last: Died,
}

/// Counts by actor type.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Census {
    /// Actors that have not yet ended.
    pub alive: BTreeMap<String, u64>,
    /// Restarts of long-lived actors, and panics of one-shot actors.
    pub restarts: BTreeMap<String, u64>,
}

#[derive(Default)]
pub(crate) struct Registry {
    census: watch::Sender<Census>,
    gave_up: watch::Sender<Option<GaveUp>>,
}

impl Registry {
    pub fn census(&self) -> Census {
        self.census.borrow().clone()
    }

    pub fn count_alive(&self, actor: &str, change: i64) {
        self.census.send_modify(|census| {
            census.restarts.entry(actor.into()).or_default();
            let alive = census.alive.entry(actor.into()).or_default();
            *alive = alive.saturating_add_signed(change);
        });
    }

    pub fn count_restart(&self, actor: &str) {
        self.census.send_modify(|census| *census.restarts.entry(actor.into()).or_default() += 1);
    }

    pub fn note_gave_up(&self, failure: GaveUp) {
        self.gave_up.send_replace(Some(failure));
    }

    pub async fn gave_up(&self) -> GaveUp {
        let mut changes = self.gave_up.subscribe();
        loop {
            if let Some(failure) = changes.borrow_and_update().clone() {
                return failure;
            }
            // The sender is in `self`, so this cannot fail.
            let _ = changes.changed().await;
        }
    }
}
