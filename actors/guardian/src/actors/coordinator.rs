//! The actor that runs passes, while this node's key is the roster's coordinator.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::prelude::*;
use reknit_supervise::{Cause, Ctx, Died, Scope};
use tokio::time::Instant;

use super::probe::{Dispatch, Probe, Responded};
use super::{Describe, Shared};
use crate::call::{Call, Payload};
use crate::disk::Disk;
use crate::home::Passes;
use crate::limits::{DISK_INTERVAL, MAX_CALLS};
use crate::requests::Requests;
use crate::schedule::{Action, Schedule};
use crate::{Counts, Error, Event, Hash, PassStatus, PublicKey, Receipt, Receipts, Rule, Step};

/// The clock's resolution. Answers within the same tick as their roll call come before its timers.
const TICK: Duration = Duration::from_millis(1);

/// Runs the passes, and holds the requests that wait for turns.
pub struct Coordinator {
    shared: Shared,
    disk: Disk,
    passes: Passes,
    origin: Instant,
    schedule: Schedule<PublicKey, Hash>,
    /// Unanswered calls by guardian, oldest first.
    calls: BTreeMap<PublicKey, Vec<InFlight>>,
    next_call: u64,
    /// Probes of the current tick that are still out, and that tick.
    settling: (usize, Duration),
    requests: Requests,
    /// The request of the running turn. Every repeat of its offer must carry the same.
    offered: Vec<u8>,
    /// Events that wait for the progress that they report to be stored.
    unannounced: Vec<Event>,
    storing: bool,
    timer: Option<SpawnHandle>,
    flow: Cause,
    last_stall: Duration,
    counts: Counts,
    store_error: Option<String>,
}

struct InFlight {
    id: u64,
    scope: Scope,
}

/// Asks for each guardian's turn on a request. Refused while the key is frozen.
#[derive(Debug, Message)]
#[rtype("Result<Receipts, Error>")]
pub struct Submit(Vec<u8>);

impl Submit {
    /// The message for this request.
    pub fn new(request: impl Into<Vec<u8>>) -> Self {
        Self(request.into())
    }
}

#[derive(Message)]
#[rtype("()")]
struct CallEnded {
    id: u64,
    guardian: PublicKey,
    /// When it was sent, if it is a probe.
    probed: Option<Duration>,
    result: Result<Responded, Died>,
}

#[derive(Message)]
#[rtype("()")]
struct Wake;

impl Coordinator {
    pub(crate) fn new(shared: Shared, disk: Disk, passes: Passes) -> Self {
        let last = shared.public_key().and_then(|key| passes.get(&key).cloned());
        Self {
            shared,
            disk,
            passes,
            origin: Instant::now(),
            schedule: Schedule::resume(last, Duration::ZERO),
            calls: BTreeMap::new(),
            next_call: 0,
            settling: (0, Duration::ZERO),
            requests: Requests::default(),
            offered: Vec::new(),
            unannounced: Vec::new(),
            storing: false,
            timer: None,
            flow: Cause::default(),
            last_stall: Duration::ZERO,
            counts: Counts::default(),
            store_error: None,
        }
    }

    fn now(&self) -> Duration {
        Duration::from_millis(self.origin.elapsed().as_millis() as u64)
    }

    fn leads(&self) -> bool {
        self.shared.public_key() == Some(self.shared.view.borrow().roster.head().coordinator)
    }

    /// Does all that is due, and sets the timer for what is next.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        let now = self.now();
        if self.schedule.is_due(now) && self.leads() {
            self.begin(now);
        }
        let wake = self.flow.within(|| self.run_pass(now, ctx));
        self.timer.take().map(|timer| ctx.cancel_future(timer));
        if self.schedule.is_due(now) {
            // Another key coordinates now. A change of roster wakes this actor.
            self.requests = Requests::default();
        } else {
            let timer = tokio::time::sleep_until(self.origin + wake).into_actor(self);
            self.timer = Some(ctx.spawn(timer.map(|(), _, ctx| ctx.address().do_send(Wake))));
        }
    }

    fn begin(&mut self, now: Duration) {
        let view = self.shared.view();
        let last = self.schedule.progress().map(|last| last.terms.record);
        let terms = view.roster.terms(last, view.frozen);
        self.flow = Cause::new_flow();
        self.requests.retire(&terms.guardians);
        let progress = self.schedule.begin(now, terms, view.frozen);
        self.unannounced.push(Event::PassStarted {
            pass: progress.pass,
            timing: progress.terms.timing,
            order: progress.seats.iter().map(|seat| seat.guardian).collect(),
        });
    }

    /// Returns when to run again.
    fn run_pass(&mut self, now: Duration, ctx: &mut Ctx<Self>) -> Duration {
        let mut actions = self.schedule.roll_call(now);
        loop {
            actions.into_iter().for_each(|action| self.carry_out(action, now, ctx));
            if self.schedule.unstored().is_some() {
                self.store(ctx);
                return self.schedule.deadline().max(now + DISK_INTERVAL / 10);
            }
            self.announce();
            if self.settling.0 > 0 && self.settling.1 == now {
                return now + TICK;
            }
            actions = self.schedule.advance(now);
            if actions.is_empty() {
                return self.schedule.deadline();
            }
        }
    }

    fn carry_out(&mut self, action: Action<PublicKey>, now: Duration, ctx: &mut Ctx<Self>) {
        let Some(progress) = self.schedule.progress() else { return };
        let pass = progress.pass;
        match action {
            Action::Probe(guardian) => self.call(guardian, None, now, ctx),
            Action::Offer(guardian) => self.call(guardian, Some(self.offered.clone()), now, ctx),
            Action::Step(step, guardian) => {
                match step {
                    Step::Turn if self.shared.view.borrow().frozen => self.offered.clear(),
                    Step::Turn => self.offered = self.requests.next_for(&guardian),
                    Step::Done => self.counts.done += 1,
                    Step::Lapse => self.counts.lapses += 1,
                    Step::Skip => self.counts.skips += 1,
                    Step::Defer => self.counts.deferrals += 1,
                    Step::Window => {}
                }
                if matches!(step, Step::Done | Step::Lapse) {
                    self.calls.remove(&guardian).iter().flatten().for_each(|c| c.scope.cancel());
                }
                self.unannounced.push(Event::Step { pass, step, guardian });
            }
            Action::End { stall } => {
                self.unannounced.push(Event::PassEnded { pass, stall, queue: progress.queue() });
                self.unannounced
                    .extend(progress.nobody_served().then_some(Event::NobodyServed(pass)));
                std::mem::take(&mut self.calls).values().flatten().for_each(|c| c.scope.cancel());
                self.counts.passes += 1;
                self.last_stall = stall;
            }
        }
    }

    fn call(
        &mut self,
        guardian: PublicKey,
        request: Option<Vec<u8>>,
        now: Duration,
        ctx: &mut Ctx<Self>,
    ) {
        let Some(progress) = self.schedule.progress() else { return };
        let (timing, probed) = (progress.terms.timing, request.is_none().then_some(now));
        let call = Call {
            group: self.shared.view.borrow().roster.group(),
            pass: progress.pass,
            nonce: Hash(rand::random()),
            record: progress.terms.record,
            guardian,
            pace: timing.pace(),
            request: request.map(Payload),
        };
        let calls = self.calls.entry(guardian).or_default();
        if calls.len() >= MAX_CALLS {
            // The oldest stay for a slow link, and the newest for one that has just come back.
            calls.remove(MAX_CALLS / 2).scope.cancel();
        }
        if probed.is_some() {
            self.settling = (if self.settling.1 == now { self.settling.0 } else { 0 } + 1, now);
        }
        let (id, scope, coordinator) = (self.next_call, ctx.scope().child(), ctx.address());
        self.next_call += 1;
        let probe = scope.once(
            |finish| Probe { shared: self.shared.clone(), finish },
            move |result| coordinator.do_send(CallEnded { id, guardian, probed, result }),
        );
        let limit = if probed.is_some() { timing.grace_window } else { timing.turn_limit };
        probe.do_send(Dispatch { call, limit });
        calls.push(InFlight { id, scope });
    }

    fn store(&mut self, ctx: &mut Ctx<Self>) {
        let unstored = self.schedule.unstored().filter(|_| !self.storing);
        let (Some(progress), Some(key)) = (unstored, self.shared.public_key()) else { return };
        self.storing = true;
        self.passes.insert(key, progress.clone());
        let (disk, passes) = (self.disk.clone(), self.passes.clone());
        let write = ctx.scope().blocking("store a pass", move || disk.write(&passes));
        ctx.spawn(write.into_actor(self).map(|result, this, ctx| {
            let result = result.map_err(Error::from).flatten();
            this.shared.note_store(&mut this.store_error, &result);
            let resume = |this: &mut Self, ctx: &mut Ctx<Self>| {
                this.storing = false;
                this.drive(ctx);
            };
            if result.is_ok() {
                this.schedule.stored();
                resume(this, ctx);
            } else {
                ctx.run_later(DISK_INTERVAL, resume);
            }
        }));
    }

    fn announce(&mut self) {
        self.unannounced.drain(..).for_each(|event| self.shared.emit(event));
    }
}

impl Actor for Coordinator {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let (changed, coordinator) = (self.shared.changed.clone(), ctx.address());
        ctx.scope().spawn(async move {
            loop {
                let next = changed.notified();
                coordinator.do_send(Wake);
                next.await;
            }
        });
    }
}

impl Supervised for Coordinator {
    /// Closes the pass, as a restart of the process would. Requests keep their place.
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.schedule = Schedule::resume(self.schedule.progress().cloned(), self.now());
        self.calls.clear();
        self.unannounced.clear();
        (self.storing, self.timer, self.settling.0) = (false, None, 0);
    }
}

impl Handler<Wake> for Coordinator {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Ctx<Self>) {
        self.drive(ctx);
    }
}

impl Handler<CallEnded> for Coordinator {
    type Result = ();

    fn handle(&mut self, ended: CallEnded, ctx: &mut Ctx<Self>) {
        let (CallEnded { id, guardian, probed, result }, now) = (ended, self.now());
        self.calls.entry(guardian).and_modify(|calls| calls.retain(|call| call.id != id));
        if probed == Some(self.settling.1) {
            self.settling.0 = self.settling.0.saturating_sub(1);
        }
        match result.map_err(Error::from).flatten() {
            Ok((offer, response)) => match (probed, response.outcome) {
                (Some(sent), _) => self.schedule.answer(now, offer.call.pass, &guardian, sent),
                (None, Some(outcome)) if self.schedule.result(now, offer.call.pass, &guardian) => {
                    self.requests.deliver(&Receipt {
                        offer,
                        outcome,
                        signature: response.signature,
                    });
                    self.requests.retire(&self.shared.view().roster.head().guardians);
                }
                (None, _) => {}
            },
            // Whatever the cause, this is one missed call and no more.
            Err(error @ (Error::Unreachable(_) | Error::Interrupted)) => {
                tracing::trace!(%guardian, "no response: {error}");
            }
            Err(error) => tracing::warn!(%guardian, "no response: {error}"),
        }
        self.drive(ctx);
    }
}

impl Handler<Submit> for Coordinator {
    type Result = Result<Receipts, Error>;

    fn handle(&mut self, Submit(request): Submit, _: &mut Ctx<Self>) -> Self::Result {
        if !self.leads() {
            return Err(Rule::NotCoordinator.into());
        }
        if self.shared.view.borrow().frozen {
            return Err(Rule::Frozen.into());
        }
        self.requests.add(request)
    }
}

impl Handler<Describe> for Coordinator {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        let progress =
            self.schedule.progress().filter(|_| self.schedule.is_running() || self.leads());
        status.pass = progress.map(|progress| PassStatus {
            id: progress.pass,
            running: self.schedule.is_running(),
            timing: progress.terms.timing,
            seats: progress.seats.clone(),
            current: self.schedule.current().map(|(step, guardian)| (step, *guardian)),
            stall: self.schedule.stall(self.now()).unwrap_or(self.last_stall),
        });
        status.requests = self.requests.count();
        status.counts = self.counts;
        status.store_error = status.store_error.or(self.store_error.clone());
        MessageResult(status)
    }
}
