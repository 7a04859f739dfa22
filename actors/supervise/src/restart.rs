//! Long-lived actors: restarts with backoff, up to a cap.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use actix::{Actor, Addr, Supervised};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::backoff::Backoff;
use crate::context::{Cell, Ctx};
use crate::scope::{Died, Scope};
use crate::trace::{Cause, Track, short_name};

/// How often and how fast a long-lived actor is restarted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RestartPolicy {
    /// Restarts allowed for one actor within `window`. One more death stops it for good.
    pub max_restarts: usize,
    /// How long a restart counts toward the cap.
    #[serde(with = "crate::duration")]
    pub window: Duration,
    /// The wait before a first restart. It doubles with each one that still counts.
    #[serde(with = "crate::duration")]
    pub min_backoff: Duration,
    /// The longest wait before a restart.
    #[serde(with = "crate::duration")]
    pub max_backoff: Duration,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            max_restarts: 10,
            window: Duration::from_secs(300),
            min_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(5),
        }
    }
}

impl RestartPolicy {
    /// Notes a death at `now`, and gives the wait before the restart, or none past the cap.
    fn backoff(&self, deaths: &mut VecDeque<Instant>, now: Instant) -> Option<Duration> {
        deaths.retain(|death| now.duration_since(*death) < self.window);
        deaths.push_back(now);
        if deaths.len() > self.max_restarts {
            return None;
        }
        let backoff = Backoff::new(self.min_backoff, self.max_backoff);
        Some(backoff.after(deaths.len() as u32))
    }
}

/// An actor died more often than its [`RestartPolicy`] allows.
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

impl Scope {
    /// Starts a long-lived actor, which runs until this scope is cancelled or it has nothing
    /// left to do and nobody holds its address.
    ///
    /// When it panics or stops, its children are cancelled and joined and its futures dropped.
    /// After the backoff, `Supervised::restarting` and `Actor::started` run on the same value:
    /// `restarting` resets what the old children held, and keeps the counts that must outlive
    /// them. Queued messages wait in the mailbox; the one being handled is lost.
    pub fn supervise<A>(&self, actor: A) -> Addr<A>
    where
        A: Actor<Context = Ctx<A>> + Supervised,
    {
        self.supervise_as(short_name::<A>(), actor)
    }

    /// As [`Self::supervise`], with `label` in place of the type's name in the census and in traces.
    #[doc(hidden)]
    pub fn supervise_as<A>(&self, label: &'static str, actor: A) -> Addr<A>
    where
        A: Actor<Context = Ctx<A>> + Supervised,
    {
        let track = Track::long_lived(label);
        let mut cell = Cell::new(self, track, actor);
        let address = cell.future.address();
        let scope = self.clone();
        scope.tree.registry.count_alive(track.actor, 1);
        // The actor outlives whatever message started it, so it is no part of that flow.
        self.track(Cause::default().wrap(async move {
            keep_alive(&scope, track.actor, &mut cell).await;
            cell.bury().await;
            scope.tree.registry.count_alive(track.actor, -1);
        }));
        address
    }
}

async fn keep_alive<A>(scope: &Scope, actor: &'static str, cell: &mut Cell<A>)
where
    A: Actor<Context = Ctx<A>> + Supervised,
{
    let tree = &scope.tree;
    let mut deaths = VecDeque::new();
    let mut death = cell.live().await;
    loop {
        let abandoned = death == Died::Stopped && !cell.is_addressed();
        if death == Died::Cancelled || abandoned {
            return;
        }
        let backoff = tree.policy.backoff(&mut deaths, Instant::now());
        let Some(backoff) = backoff else {
            let failure = GaveUp { actor, deaths: deaths.len(), last: death };
            tracing::error!("{failure}");
            tree.registry.gave_up.send_replace(Some(failure));
            return;
        };
        cell.last_cause().within(|| tracing::warn!(actor, ?backoff, ?death, "restarting an actor"));
        tree.registry.count_restart(actor);
        cell.disown_children().shutdown().await;
        tokio::select! {
            biased;
            () = scope.cancelled() => return,
            () = sleep(backoff) => {}
        }
        // actix restarts only an actor with an address, but one may live by its own timers or tasks.
        let address = cell.future.address();
        let restarted = catch_unwind(AssertUnwindSafe(|| cell.future.restart()));
        drop(address);
        death = match restarted {
            Ok(_) => cell.live().await,
            Err(panic) => Died::from_panic(panic),
        };
    }
}
