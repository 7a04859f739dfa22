//! What the coordinator decides: when a pass begins, whom to call, what to store and announce.
//! No actor, clock, disk or network. Times count from any fixed origin, in whole ticks.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;

use crate::call::{Call, Receipt, Response, SignedCall};
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::limits::{DISK_INTERVAL, MAX_CALLS};
use crate::payload::Payload;
use crate::prompts::Prompts;
use crate::requests::{Receipts, Requests};
use crate::schedule::machine;
use crate::schedule::machine::{Schedule, Step};
use crate::status::{Counts, Event, PassStatus, Status};
use crate::store::Passes;
use crate::store_error::StoreError;
use crate::view::View;

/// The clock's resolution. Answers within the same tick as their roll call come before its timers.
pub(crate) const TICK: Duration = Duration::from_millis(1);

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a few at a time, and taken at once")]
pub(crate) enum Action {
    /// The actions that follow belong to a new pass.
    BeginPass,
    /// Send this, and tell [`Coordination::call_ended`] within `limit`, even if it is cancelled.
    Call {
        id: CallId,
        call: Box<Call>,
        limit: Duration,
    },
    Cancel(CallId),
    /// Write this, and tell [`Coordination::stored`].
    Store(Passes),
    Emit(Event),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId {
    number: u64,
    pub guardian: PublicKey,
    kind: CallKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CallKind {
    Probe { sent: Duration },
    Offer,
    Prompt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Write {
    Idle,
    UnderWay,
    Failed { retry_at: Duration },
}

/// The probes of one tick that are still out.
#[derive(Default)]
struct FreshProbes {
    sent: Duration,
    unanswered: usize,
}

pub(crate) struct Coordination {
    key: Option<PublicKey>,
    passes: Passes,
    schedule: Schedule<PublicKey, Hash>,
    nonces: StdRng,
    /// Unanswered calls by guardian, oldest first.
    calls: BTreeMap<PublicKey, Vec<CallId>>,
    calls_made: u64,
    fresh_probes: FreshProbes,
    requests: Requests,
    prompts: Prompts,
    /// The request of each running turn. Every repeat of its offer must carry the same.
    offered: BTreeMap<PublicKey, Vec<u8>>,
    /// Events that wait for the progress that they report to be stored.
    unannounced: Vec<Event>,
    write: Write,
    last_stall: Duration,
    counts: Counts,
    store_error: StoreError,
    actions: VecDeque<Action>,
}

impl Coordination {
    /// Goes on from the stored `passes`, at time zero.
    pub fn new(key: Option<PublicKey>, passes: Passes, nonces: StdRng) -> Self {
        let last = key.and_then(|key| passes.get(&key).cloned());
        Self {
            key,
            passes,
            schedule: Schedule::resume(last, Duration::ZERO),
            nonces,
            calls: BTreeMap::new(),
            calls_made: 0,
            fresh_probes: FreshProbes::default(),
            requests: Requests::default(),
            prompts: Prompts::default(),
            offered: BTreeMap::new(),
            unannounced: Vec::new(),
            write: Write::Idle,
            last_stall: Duration::ZERO,
            counts: Counts::default(),
            store_error: StoreError::default(),
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Decides all that is due, and returns when to call again. Call it after each event too.
    ///
    /// While another key coordinates, nothing is due until the view changes.
    pub fn advance(&mut self, now: Duration, view: &View) -> Option<Duration> {
        if self.schedule.is_due(now) && self.leads(view) {
            self.begin_pass(now, view);
        }
        let wake = self.run_pass(now, view);
        if self.schedule.is_due(now) {
            self.requests = Requests::default();
            return None;
        }
        self.prompt(now, view);
        Some(self.prompts.next_wake().map_or(wake, |retry| retry.min(wake)))
    }

    /// A call has ended, with the guardian's verified response or with none.
    pub fn call_ended(
        &mut self,
        now: Duration,
        view: &View,
        id: CallId,
        responded: Option<(SignedCall, Response)>,
    ) {
        if let Some(calls) = self.calls.get_mut(&id.guardian) {
            calls.retain(|call| *call != id);
        }
        if id.kind == (CallKind::Probe { sent: self.fresh_probes.sent }) {
            self.fresh_probes.unanswered = self.fresh_probes.unanswered.saturating_sub(1);
        }
        let Some((signed, response)) = responded else {
            if id.kind == CallKind::Prompt {
                self.prompts.failed(now, &id.guardian);
            }
            return;
        };
        let pass = signed.call.pass;
        match id.kind {
            CallKind::Probe { sent } => return self.schedule.answer(now, pass, &id.guardian, sent),
            CallKind::Prompt => self.prompts.answered(&id.guardian),
            CallKind::Offer => {}
        }
        let Some(outcome) = response.outcome else { return };
        if id.kind == CallKind::Prompt || self.schedule.result(now, pass, &id.guardian) {
            let epoch = view.roster.record(signed.call.record).map(|record| record.epoch);
            let receipt = Receipt { offer: signed, outcome, signature: response.signature };
            self.requests.deliver(&receipt, epoch);
            self.requests.retire(&view.roster.head().guardians);
        }
    }

    /// The write that [`Action::Store`] asked for has ended.
    pub fn stored(&mut self, now: Duration, result: Result<(), Error>) {
        let failure = self.store_error.note(&result);
        self.actions.extend(failure.map(Action::Emit));
        if result.is_ok() {
            self.schedule.stored();
            self.write = Write::Idle;
        } else {
            self.write = Write::Failed { retry_at: now + DISK_INTERVAL };
        }
    }

    /// With an `epoch`, only the passes of that epoch offer the request.
    pub fn submit(
        &mut self,
        view: &View,
        request: Vec<u8>,
        epoch: Option<u64>,
    ) -> Result<Receipts, Error> {
        if !self.leads(view) {
            return Err(Rule::NotCoordinator.into());
        }
        if view.frozen {
            return Err(Rule::Frozen.into());
        }
        self.requests.add(request, epoch)
    }

    /// Closes the pass, as a restart of the process would. Requests keep their place.
    pub fn restart(&mut self, now: Duration) {
        self.schedule = Schedule::resume(self.schedule.progress().cloned(), now);
        self.calls.clear();
        self.prompts = Prompts::default();
        self.offered.clear();
        self.unannounced.clear();
        self.actions.clear();
        self.write = Write::Idle;
        self.fresh_probes.unanswered = 0;
    }

    /// Adds the coordinator's share to `status`.
    pub fn describe(&self, now: Duration, view: &View, status: &mut Status) {
        let running = self.schedule.is_running();
        let progress = self.schedule.progress().filter(|_| running || self.leads(view));
        status.pass = progress.map(|progress| PassStatus {
            id: progress.pass,
            running,
            timing: progress.terms.timing,
            seats: progress.seats.clone(),
            current: self.schedule.current().map(|(step, guardian)| (step, *guardian)),
            turns: if progress.terms.timing.overlap { self.schedule.turns() } else { Vec::new() },
            stall: self.schedule.stall(now).unwrap_or(self.last_stall),
        });
        status.requests = self.requests.count();
        status.counts = self.counts;
        if status.store_error.is_none() {
            status.store_error = self.store_error.message();
        }
    }

    fn leads(&self, view: &View) -> bool {
        self.key == Some(view.roster.head().coordinator)
    }

    /// The epoch of the running pass, which an unfreezing may have left behind.
    fn epoch(&self, view: &View) -> Option<u64> {
        let record = view.roster.record(self.schedule.progress()?.terms.record)?;
        Some(record.epoch)
    }

    fn prompt(&mut self, now: Duration, view: &View) {
        for call in self.prompts.due(now, view, &self.requests, &mut self.nonces) {
            self.calls_made += 1;
            let id =
                CallId { number: self.calls_made, guardian: call.guardian, kind: CallKind::Prompt };
            let limit = call.pace.turn_limit;
            self.actions.push_back(Action::Call { id, call: call.into(), limit });
        }
    }

    fn begin_pass(&mut self, now: Duration, view: &View) {
        let last_record = self.schedule.progress().map(|last| last.terms.record);
        let terms = view.roster.terms(last_record, view.frozen);
        self.actions.push_back(Action::BeginPass);
        self.requests.retire(&terms.guardians);
        let progress = self.schedule.begin(now, terms, view.frozen);
        self.unannounced.push(Event::PassStarted {
            pass: progress.pass,
            timing: progress.terms.timing,
            order: progress.seats.iter().map(|seat| seat.guardian).collect(),
        });
    }

    /// Returns when to run again.
    fn run_pass(&mut self, now: Duration, view: &View) -> Duration {
        let mut due = self.schedule.roll_call(now);
        loop {
            for action in due {
                self.follow(now, view, action);
            }
            if self.schedule.unstored().is_some() {
                return self.store(now);
            }
            let announced = self.unannounced.drain(..);
            self.actions.extend(announced.map(Action::Emit));
            if self.fresh_probes.unanswered > 0 && self.fresh_probes.sent == now {
                return now + TICK;
            }
            due = self.schedule.advance(now);
            if due.is_empty() {
                return self.schedule.deadline();
            }
        }
    }

    /// Asks for the schedule's progress to be written, and returns when to run again.
    fn store(&mut self, now: Duration) -> Duration {
        let wake = self.schedule.deadline().max(now + DISK_INTERVAL / 10);
        match self.write {
            Write::UnderWay => return wake,
            Write::Failed { retry_at } if now < retry_at => return wake.min(retry_at),
            Write::Failed { .. } | Write::Idle => {}
        }
        if let (Some(key), Some(progress)) = (self.key, self.schedule.unstored()) {
            self.write = Write::UnderWay;
            self.passes.insert(key, progress.clone());
            self.actions.push_back(Action::Store(self.passes.clone()));
        }
        wake
    }

    fn follow(&mut self, now: Duration, view: &View, action: machine::Action<PublicKey>) {
        match action {
            machine::Action::Probe(guardian) => self.call(now, view, guardian, None),
            machine::Action::Offer(guardian) => {
                let request = self.offered.get(&guardian).cloned().unwrap_or_default();
                self.call(now, view, guardian, Some(request));
            }
            machine::Action::Step(step, guardian) => self.step(view, step, guardian),
            machine::Action::End { stall } => self.end_pass(stall),
        }
    }

    fn step(&mut self, view: &View, step: Step, guardian: PublicKey) {
        let Some(progress) = self.schedule.progress() else { return };
        self.unannounced.push(Event::Step { pass: progress.pass, step, guardian });
        match step {
            Step::Turn if view.frozen => {}
            Step::Turn => {
                let may_sign = !view.roster.head().timing.overlap;
                let request = self.requests.next_for(&guardian, self.epoch(view), may_sign);
                self.offered.insert(guardian, request);
            }
            Step::Done => self.counts.done += 1,
            Step::Lapse => self.counts.lapses += 1,
            Step::Skip => self.counts.skips += 1,
            Step::Defer => self.counts.deferrals += 1,
            Step::Window => {}
        }
        if matches!(step, Step::Done | Step::Lapse) {
            self.offered.remove(&guardian);
            let unanswered = self.calls.remove(&guardian).unwrap_or_default();
            self.actions.extend(unanswered.into_iter().map(Action::Cancel));
        }
    }

    fn end_pass(&mut self, stall: Duration) {
        let Some(progress) = self.schedule.progress() else { return };
        let pass = progress.pass;
        self.unannounced.push(Event::PassEnded { pass, stall, queue: progress.queue() });
        if progress.nobody_served() {
            self.unannounced.push(Event::NobodyServed(pass));
        }
        let unanswered = std::mem::take(&mut self.calls);
        self.actions.extend(unanswered.into_values().flatten().map(Action::Cancel));
        self.counts.passes += 1;
        self.last_stall = stall;
    }

    /// With a request the call is an offer, and with none a probe.
    fn call(&mut self, now: Duration, view: &View, guardian: PublicKey, request: Option<Vec<u8>>) {
        let Some(progress) = self.schedule.progress() else { return };
        let timing = progress.terms.timing;
        let is_probe = request.is_none();
        let call = Box::new(Call {
            group: view.roster.group(),
            pass: progress.pass,
            nonce: Hash(self.nonces.random()),
            record: progress.terms.record,
            guardian,
            pace: timing.pace(),
            request: request.map(Payload),
        });
        let calls = self.calls.entry(guardian).or_default();
        if calls.len() >= MAX_CALLS {
            // The oldest stay for a slow link, and the newest for one that has just come back.
            let middle = calls.remove(MAX_CALLS / 2);
            self.actions.push_back(Action::Cancel(middle));
        }
        if is_probe {
            if self.fresh_probes.sent != now {
                self.fresh_probes = FreshProbes { sent: now, unanswered: 0 };
            }
            self.fresh_probes.unanswered += 1;
        }
        self.calls_made += 1;
        let kind = if is_probe { CallKind::Probe { sent: now } } else { CallKind::Offer };
        let id = CallId { number: self.calls_made, guardian, kind };
        calls.push(id);
        let limit = if is_probe { timing.grace_window } else { timing.turn_limit };
        self.actions.push_back(Action::Call { id, call, limit });
    }
}
