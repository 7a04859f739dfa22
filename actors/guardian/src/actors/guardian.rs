//! The actor that decides on probes and offers, and runs the host's turn.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use actix::prelude::*;
use futures::FutureExt as _;
use reknit_supervise::{Ctx, Scope};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::roster::{LastHeard, RosterActor};
use super::{Describe, Shared};
use crate::call::{Call, check_size};
use crate::duty::{Duty, PassId, Task};
use crate::folder::Folder;
use crate::limits::MAX_STREAMS_PER_MEMBER;
use crate::store_error::StoreError;
use crate::vigil::Vigil;
use crate::{Error, Event, Hash, Offer, Outcome, Rule, Turn};

/// What the guardian may sign: an answer or, with an outcome, a result.
type Consent = oneshot::Sender<Result<Option<Outcome>, Error>>;

pub(crate) struct Guardian {
    shared: Shared,
    folder: Folder,
    turn: Arc<dyn Turn>,
    roster_actor: Addr<RosterActor>,
    vigil: Vigil,
    /// As on disk.
    duty: Duty,
    running: Option<Running>,
    /// An outcome that goes to disk with the next write.
    unstored: Option<(PassId, Outcome)>,
    /// The record and pass of the last floor alert.
    alerted: Option<(Hash, u64)>,
    turns_taken: u64,
    below_floor: u64,
    store_error: StoreError,
}

struct Running {
    pass: PassId,
    scope: Scope,
    /// The repeats of the offer, each of which gets the outcome.
    waiting: Vec<Consent>,
}

/// A call whose signature has been checked.
#[derive(Message)]
#[rtype("()")]
pub(super) struct Serve {
    pub call: Call,
    pub consent: Consent,
}

#[derive(Message)]
#[rtype("()")]
struct TurnEnded(PassId, Option<Outcome>);

impl Guardian {
    pub fn new(
        shared: Shared,
        folder: Folder,
        turn: Arc<dyn Turn>,
        duty: Duty,
        roster_actor: Addr<RosterActor>,
    ) -> Self {
        Self {
            vigil: Vigil::new(shared.public_key()),
            roster_actor,
            shared,
            folder,
            turn,
            duty,
            running: None,
            unstored: None,
            alerted: None,
            turns_taken: 0,
            below_floor: 0,
            store_error: StoreError::default(),
        }
    }

    fn watch_coordinator(&mut self, ctx: &mut Ctx<Self>) {
        let heard = self.roster_actor.send(LastHeard);
        ctx.spawn(heard.into_actor(self).map(|heard, this, ctx| {
            let view = this.shared.view();
            let change = heard.ok().and_then(|at| this.vigil.review(Instant::now(), &view, at));
            if let Some(event) = change {
                this.shared.emit(event);
            }
            ctx.run_later(view.roster.sync_interval(), Self::watch_coordinator);
        }));
    }

    fn next_duty(&self) -> Duty {
        let mut next = self.duty.clone();
        if let Some((pass, outcome)) = &self.unstored {
            next.finish(*pass, outcome.clone());
        }
        next
    }

    /// Runs `then` once `next` is on disk, and handles nothing else meanwhile.
    fn commit(
        &mut self,
        next: Duty,
        ctx: &mut Ctx<Self>,
        then: impl FnOnce(&mut Self, &mut Ctx<Self>) + 'static,
    ) {
        if next == self.duty {
            return then(self, ctx);
        }
        let folder = self.folder.clone();
        let write =
            ctx.scope().blocking("store a duty", move || folder.write(&next).map(|()| next));
        ctx.wait(write.into_actor(self).map(|result, this, ctx| {
            let result = result.map_err(Error::from).flatten();
            let failure = this.store_error.note(&result);
            if let Some(event) = failure {
                this.shared.emit(event);
            }
            if let Ok(stored) = result {
                this.duty = stored;
                this.unstored = None;
                then(this, ctx);
            }
        }));
    }

    fn act(&mut self, pass: PassId, call: Call, consent: Consent, ctx: &mut Ctx<Self>) {
        let scope = ctx.scope().child();
        let guardian = ctx.address();
        let turn = self.turn.clone();
        let limit = call.pace.turn_limit;
        let frozen = self.shared.view.borrow().frozen;
        let request = call.request.unwrap_or_default().0;
        let action = async move {
            if frozen && !request.is_empty() {
                return Outcome::declined(Rule::Frozen.to_string());
            }
            let outcome = turn.take(Offer { pass: call.pass, request, limit, frozen }).await;
            let fits = check_size("the output", &outcome.output);
            fits.map_or_else(|error| Outcome::declined(error.to_string()), |()| outcome)
        };
        scope.spawn(async move {
            let ended = tokio::time::timeout(limit, AssertUnwindSafe(action).catch_unwind()).await;
            guardian.do_send(TurnEnded(pass, ended.ok().and_then(Result::ok)));
        });
        self.turns_taken += 1;
        let earlier = self.running.replace(Running { pass, scope, waiting: vec![consent] });
        if let Some(earlier) = earlier {
            earlier.scope.cancel();
        }
    }
}

impl Actor for Guardian {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.watch_coordinator(ctx);
    }
}

impl Supervised for Guardian {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.running = None;
    }
}

impl Handler<Serve> for Guardian {
    type Result = ();

    fn handle(&mut self, Serve { call, consent }: Serve, ctx: &mut Ctx<Self>) {
        let view = self.shared.view();
        let mut next = self.next_duty();
        let task = match next.admit(&call, &view.roster, view.floor) {
            Ok(task) => task,
            Err(Rule::BelowFloor { short_window, .. }) => {
                let is_news = self
                    .alerted
                    .is_none_or(|(record, pass)| record != call.record || pass < call.pass);
                if is_news {
                    self.alerted = Some((call.record, call.pass));
                    self.below_floor += 1;
                    self.shared.emit(Event::BelowFloor(short_window));
                }
                // Silence, since the reason would give the floor away.
                return;
            }
            Err(rule) => {
                let _ = consent.send(Err(rule.into()));
                return;
            }
        };
        self.vigil.called(Instant::now(), call.pass, call.record, matches!(task, Task::Act(_)));
        self.commit(next, ctx, move |this, ctx| match task {
            Task::Answer => {
                let _ = consent.send(Ok(None));
            }
            Task::Repeat(outcome) => {
                let _ = consent.send(Ok(Some(outcome)));
            }
            Task::Act(pass) => this.act(pass, call, consent, ctx),
            Task::Await(pass) => {
                if let Some(running) = this.running.as_mut().filter(|r| r.pass == pass) {
                    running.waiting.retain(|waiting| !waiting.is_closed());
                    if running.waiting.len() < MAX_STREAMS_PER_MEMBER {
                        running.waiting.push(consent);
                    }
                }
            }
        });
    }
}

impl Handler<TurnEnded> for Guardian {
    type Result = ();

    fn handle(&mut self, TurnEnded(pass, outcome): TurnEnded, ctx: &mut Ctx<Self>) {
        let Some(running) = self.running.take_if(|running| running.pass == pass) else { return };
        let Some(outcome) = outcome else {
            return tracing::warn!(pass = pass.1, "the turn panicked or reached its limit");
        };
        self.unstored = Some((pass, outcome.clone()));
        self.commit(self.next_duty(), ctx, move |_, _| {
            for consent in running.waiting {
                let _ = consent.send(Ok(Some(outcome.clone())));
            }
        });
    }
}

impl Handler<Describe> for Guardian {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        status.served_pass = self.duty.latest().map(|served| served.pass);
        status.coordinator_alert = self.vigil.alert();
        status.counts.turns_taken = self.turns_taken;
        status.counts.below_floor = self.below_floor;
        status.store_error = status.store_error.or(self.store_error.message());
        MessageResult(status)
    }
}
