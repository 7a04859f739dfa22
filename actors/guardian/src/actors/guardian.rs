//! The actor that decides on probes and offers, and runs the host's turn.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use actix::prelude::*;
use futures::FutureExt as _;
use reknit_supervise::{Ctx, Scope};
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

use super::roster::{LastHeard, RosterActor};
use super::shared::{Describe, Shared};
use crate::call::{Call, OUT_OF_TURN};
use crate::coordinator_watchdog::CoordinatorWatchdog;
use crate::duty::{Duty, PassId, Task};
use crate::error::{Error, Rule};
use crate::folder::Folder;
use crate::keys::Hash;
use crate::limits::MAX_STREAMS_PER_MEMBER;
use crate::payload::check_size;
use crate::roster::ballot::check_floor;
use crate::status::Event;
use crate::store_error::StoreError;
use crate::turn::{Offer, Outcome, Turn};
use crate::view::View;

/// What the guardian may sign: an answer or, with an outcome, a result.
type Consent = oneshot::Sender<Result<Option<Outcome>, Error>>;

pub(crate) struct Guardian {
    shared: Shared,
    folder: Folder,
    /// Locked while it runs, so that an offer out of turn waits for a turn, and a turn for it.
    turn: Arc<Mutex<Arc<dyn Turn>>>,
    roster_actor: Addr<RosterActor>,
    watchdog: CoordinatorWatchdog,
    /// As on disk.
    duty: Duty,
    running: Option<Running<PassId>>,
    /// The offer out of turn that is running, and the last that ended. Its hash names each.
    prompt: Option<Running<Hash>>,
    last_prompt: Option<(Hash, Outcome)>,
    /// An outcome that goes to disk with the next write.
    unstored: Option<(PassId, Outcome)>,
    /// The record and pass of the last floor alert.
    alerted: Option<(Hash, u64)>,
    turns_taken: u64,
    below_floor: u64,
    store_error: StoreError,
}

struct Running<Id> {
    id: Id,
    scope: Scope,
    /// The repeats of the offer, each of which gets the outcome.
    waiting: Vec<Consent>,
}

impl<Id> Running<Id> {
    fn join(&mut self, consent: Consent) {
        self.waiting.retain(|waiting| !waiting.is_closed());
        if self.waiting.len() < MAX_STREAMS_PER_MEMBER {
            self.waiting.push(consent);
        }
    }

    fn answer(&mut self, outcome: &Outcome) {
        for consent in self.waiting.drain(..) {
            let _ = consent.send(Ok(Some(outcome.clone())));
        }
    }
}

impl<Id> Drop for Running<Id> {
    fn drop(&mut self) {
        self.scope.cancel();
    }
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

#[derive(Message)]
#[rtype("()")]
struct PromptEnded(Hash, Option<Outcome>);

impl Guardian {
    pub fn new(
        shared: Shared,
        folder: Folder,
        turn: Arc<dyn Turn>,
        duty: Duty,
        roster_actor: Addr<RosterActor>,
    ) -> Self {
        Self {
            watchdog: CoordinatorWatchdog::new(shared.public_key()),
            roster_actor,
            shared,
            folder,
            turn: Arc::new(Mutex::new(turn)),
            duty,
            running: None,
            prompt: None,
            last_prompt: None,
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
            let change = heard.ok().and_then(|at| this.watchdog.review(Instant::now(), &view, at));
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
        let guardian = ctx.address();
        let scope = self.run(call, ctx, move |outcome| guardian.do_send(TurnEnded(pass, outcome)));
        self.running = Some(Running { id: pass, scope, waiting: vec![consent] });
    }

    fn act_out_of_turn(&mut self, call: Call, consent: Consent, ctx: &mut Ctx<Self>) {
        // The whole call names it, or one request's outcome could be had for another.
        let id = call.statement().hash();
        if let Some((_, outcome)) = self.last_prompt.as_ref().filter(|(last, _)| *last == id) {
            let _ = consent.send(Ok(Some(outcome.clone())));
        } else if let Some(running) = self.prompt.as_mut().filter(|running| running.id == id) {
            running.join(consent);
        } else {
            let guardian = ctx.address();
            let scope =
                self.run(call, ctx, move |outcome| guardian.do_send(PromptEnded(id, outcome)));
            self.prompt = Some(Running { id, scope, waiting: vec![consent] });
        }
    }

    /// Starts the host's action. `ended` gets none if that panics or reaches the limit.
    fn run(
        &mut self,
        call: Call,
        ctx: &mut Ctx<Self>,
        ended: impl FnOnce(Option<Outcome>) + 'static,
    ) -> Scope {
        let scope = ctx.scope().child();
        let (turn, shared) = (self.turn.clone(), self.shared.clone());
        let limit = call.pace.turn_limit;
        let request = call.request.unwrap_or_default().0;
        let action = async move {
            let turn = turn.lock().await;
            let frozen = shared.view.borrow().frozen;
            if frozen && !request.is_empty() {
                return Outcome::declined(Rule::Frozen.to_string());
            }
            let outcome = turn.take(Offer { pass: call.pass, request, limit, frozen }).await;
            let fits = check_size("the output", &outcome.output);
            fits.map_or_else(|error| Outcome::declined(error.to_string()), |()| outcome)
        };
        scope.spawn(async move {
            let outcome =
                tokio::time::timeout(limit, AssertUnwindSafe(action).catch_unwind()).await;
            ended(outcome.ok().and_then(Result::ok));
        });
        self.turns_taken += 1;
        scope
    }
}

/// Decides on an offer out of turn whose signature has been checked.
fn admit_out_of_turn(call: &Call, view: &View) -> Result<(), Rule> {
    let head = view.roster.head();
    check_floor(call.pace.short_window, view.floor)?;
    if call.record != head.hash() {
        return Err(Rule::Superseded);
    }
    let is_allowed = head.timing.overlap && call.request.is_some();
    if is_allowed { Ok(()) } else { Err(Rule::OutOfTurn) }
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
        self.prompt = None;
    }
}

impl Handler<Serve> for Guardian {
    type Result = ();

    fn handle(&mut self, Serve { call, consent }: Serve, ctx: &mut Ctx<Self>) {
        let view = self.shared.view();
        let mut next = self.next_duty();
        let admitted = if call.pass == OUT_OF_TURN {
            admit_out_of_turn(&call, &view).map(|()| None)
        } else {
            next.admit(&call, &view.roster, view.floor).map(Some)
        };
        let task = match admitted {
            Ok(Some(task)) => task,
            Ok(None) => return self.act_out_of_turn(call, consent, ctx),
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
        self.watchdog.called(Instant::now(), call.pass, call.record, matches!(task, Task::Act(_)));
        self.commit(next, ctx, move |this, ctx| match task {
            Task::Answer => {
                let _ = consent.send(Ok(None));
            }
            Task::Repeat(outcome) => {
                let _ = consent.send(Ok(Some(outcome)));
            }
            Task::Act(pass) => this.act(pass, call, consent, ctx),
            Task::Await(pass) => {
                if let Some(running) = this.running.as_mut().filter(|running| running.id == pass) {
                    running.join(consent);
                }
            }
        });
    }
}

impl Handler<TurnEnded> for Guardian {
    type Result = ();

    fn handle(&mut self, TurnEnded(pass, outcome): TurnEnded, ctx: &mut Ctx<Self>) {
        let Some(mut running) = self.running.take_if(|running| running.id == pass) else { return };
        let Some(outcome) = outcome else {
            return tracing::warn!(pass = pass.1, "the turn panicked or reached its limit");
        };
        self.unstored = Some((pass, outcome.clone()));
        self.commit(self.next_duty(), ctx, move |_, _| running.answer(&outcome));
    }
}

impl Handler<PromptEnded> for Guardian {
    type Result = ();

    fn handle(&mut self, PromptEnded(id, outcome): PromptEnded, _: &mut Ctx<Self>) {
        let Some(mut running) = self.prompt.take_if(|running| running.id == id) else { return };
        let Some(outcome) = outcome else {
            return tracing::warn!("the action on a request panicked or reached its limit");
        };
        running.answer(&outcome);
        self.last_prompt = Some((id, outcome));
    }
}

impl Handler<Describe> for Guardian {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        status.served_pass = self.duty.latest().map(|served| served.pass);
        status.coordinator_alert = self.watchdog.alert();
        status.counts.turns_taken = self.turns_taken;
        status.counts.below_floor = self.below_floor;
        status.store_error = status.store_error.or(self.store_error.message());
        MessageResult(status)
    }
}
