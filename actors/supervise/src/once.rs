//! One-shot actors: one result or one death, reported exactly once.

use std::cell::Cell as Slot;
use std::rc::Rc;

use actix::{Actor, ActorContext, Addr};

use crate::context::{Cell, Ctx};
use crate::died::Died;
use crate::scope::Scope;
use crate::trace::{Cause, Track};

/// A one-shot actor's way to give its result.
pub struct Finish<T>(Rc<Slot<Option<T>>>);

impl<T> Finish<T> {
    /// Stops the actor with `result`. Only the first call counts.
    pub fn with(&self, result: T, ctx: &mut impl ActorContext) {
        let first = self.0.take().unwrap_or(result);
        self.0.set(Some(first));
        ctx.stop();
    }
}

impl Scope {
    /// Starts an actor that is never restarted.
    ///
    /// `report` runs exactly once, however the actor ends, and only after the actor is dropped
    /// and all that it started has been cancelled and joined. It usually sends the parent a
    /// message. To cancel one such actor alone, start it in a [`Scope::child`].
    pub fn once<A, T: 'static>(
        &self,
        make: impl FnOnce(Finish<T>) -> A,
        report: impl FnOnce(Result<T, Died>) + 'static,
    ) -> Addr<A>
    where
        A: Actor<Context = Ctx<A>>,
    {
        let track = Track::one_shot::<A>();
        let result = Rc::new(Slot::new(None));
        let mut cell = Cell::new(self, track, make(Finish(result.clone())));
        let address = cell.future.address();
        // actix stops an idle actor that has no address, even one whose children will answer it.
        let keep_running = address.clone();
        let tree = self.tree.clone();
        tree.registry.count_alive(track.actor, 1);
        self.track(Cause::current().wrap(async move {
            let death = cell.live().await;
            if matches!(death, Died::Panicked(_)) {
                tracing::warn!(actor = track.actor, ?death, "an actor died");
                tree.registry.count_restart(track.actor);
            }
            drop(keep_running);
            cell.bury().await;
            tree.registry.count_alive(track.actor, -1);
            report(result.take().ok_or(death));
        }));
        address
    }
}
