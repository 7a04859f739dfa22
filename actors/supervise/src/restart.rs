//! Long-lived actors: restarts with backoff, up to a cap.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use actix::{Actor, Addr, Supervised};
use tokio::time::{Instant, sleep};

use crate::census::GaveUp;
use crate::context::{Cell, Ctx};
use crate::died::Died;
use crate::scope::Scope;
use crate::trace::{Cause, Track};

impl Scope {
    /// Starts a long-lived actor, which runs until this scope is cancelled or it has nothing
    /// left to do and nobody holds its address.
    ///
    /// When it panics or stops, its children are cancelled and joined and its futures dropped.
    /// After the backoff, `Supervised::restarting` and `Actor::started` run on the same value:
    /// `restarting` resets what the old children held, and keeps the counts that must outlive
    /// them. Queued messages wait in the mailbox; the one being handled is lost.
    ///
    /// A stream that the actor added to its context is dropped too. Add it in `started`, or feed
    /// the actor with [`Scope::forward`], which outlives restarts.
    pub fn supervise<A>(&self, actor: A) -> Addr<A>
    where
        A: Actor<Context = Ctx<A>> + Supervised,
    {
        let track = Track::long_lived::<A>();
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
            tree.registry.note_gave_up(failure);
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
