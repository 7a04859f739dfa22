//! The scheduler's phases, and what it does next after each event.

use std::collections::VecDeque;
use std::time::Duration;

use reknit_trie::B256;
use tokio::time::Instant;

use super::action::{Action, Epoch, Event, Fault};
use super::gate::{Caller, Gate, Ticket};
use super::job::Job;
use super::run::{GivenUp, Run};
use crate::checkpoint;
use crate::config::Config;
use crate::error::Error;
use crate::fetch::{PeerTable, Planner};
use crate::journal::Cached;
use crate::report::{self, Counts, Outcome, Report, Status};

/// The least time between two progress events.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Scheduler<W, A> {
    pub(super) config: Config,
    store_has_other_writers: bool,
    pub(super) gate: Gate<W>,
    pub(super) planner: Planner,
    pub(super) phase: Phase,
    pub(super) epoch: Epoch,
    pub(super) cached: Cached,
    /// How often the running request has fallen back to a full walk.
    pub(super) fallbacks: u32,
    /// What the running request did in walks that are no longer open.
    pub(super) request_counts: Counts,
    /// Changes to the checkpoint that wait for the running request to end.
    pub(super) abandons: Vec<Option<A>>,
    pub(super) faults: usize,
    /// Whether one of those faults may start a heal.
    pub(super) may_heal_unasked: bool,
    /// The root of the last request that ended, if that was complete and no fault has come since.
    pub(super) completed: Option<B256>,
    /// As of the last request that ended.
    pub(super) status: Status,
    next_progress_event: Option<Instant>,
    pub(super) actions: VecDeque<Action<W, A>>,
}

pub(super) enum Phase {
    Idle,
    Opening,
    Running(Box<Run>),
    Closing,
    /// This many of the oldest abandons and faults are being stored.
    Amending {
        abandons: usize,
        faults: usize,
    },
}

impl<W, A> Scheduler<W, A> {
    pub fn new(config: Config, store_has_other_writers: bool) -> Self {
        Self {
            planner: Planner::new(&config),
            config,
            store_has_other_writers,
            gate: Gate::default(),
            phase: Phase::Idle,
            epoch: 0,
            cached: Cached::Unknown,
            fallbacks: 0,
            request_counts: Counts::default(),
            abandons: Vec::new(),
            faults: 0,
            may_heal_unasked: false,
            completed: None,
            status: Status::default(),
            next_progress_event: None,
            actions: VecDeque::new(),
        }
    }

    pub fn handle(&mut self, now: Instant, event: Event<W, A>) {
        match event {
            Event::Heal(request, waiter) => {
                let displaced = self.gate.submit(request, waiter, now);
                self.turn_away(displaced, Outcome::Superseded);
            }
            Event::Cancel => self.stop(Outcome::Cancelled),
            Event::Abandon(waiter) => {
                self.stop(Outcome::Abandoned);
                self.abandons.push(waiter);
            }
            Event::Fault(fault) => self.note_fault(fault),
            Event::Scanned(epoch, ..) | Event::Fetched(epoch, ..) | Event::JobEnded(epoch, _)
                if epoch != self.epoch => {}
            Event::Scanned(_, reading, scan) => self.scanned(reading, scan, now),
            Event::Fetched(_, assignment, answer) => {
                if let Phase::Running(run) = &mut self.phase {
                    run.fetched(assignment, answer, &mut self.planner, now);
                }
            }
            Event::JobEnded(_, Ok(done)) => self.job_done(done, now),
            Event::JobEnded(_, Err(error)) => self.fail(error),
            Event::Tick => self.tick(now),
        }
        self.advance(now);
    }

    pub fn next_action(&mut self) -> Option<Action<W, A>> {
        self.actions.pop_front()
    }

    /// Follow a change with [`Event::Tick`].
    pub fn peers_mut(&mut self) -> &mut PeerTable {
        self.planner.peers_mut()
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Forgets all work in progress, which has died. The gate keeps its requests and callers, and
    /// the run resumes from the store, as after a crash.
    pub fn restart(&mut self) {
        self.enter(Phase::Idle);
        self.cached.take();
    }

    fn tick(&mut self, now: Instant) {
        let Phase::Running(run) = &mut self.phase else { return };
        run.pulse.sample(&run.progress, now);
        run.pulse.log_if_due(&run.progress, self.config.pulse_interval, now);
        if now >= self.next_progress_event.unwrap_or(now) {
            self.next_progress_event = Some(now + PROGRESS_INTERVAL);
            self.actions.push_back(Action::Publish(report::Event::Progress(self.status())));
        }
    }

    fn stop(&mut self, outcome: Outcome) {
        let waiting = self.gate.stop(outcome);
        self.turn_away(waiting, outcome);
        if matches!(self.phase, Phase::Opening | Phase::Closing) {
            self.actions.push_back(Action::Interrupt);
        }
    }

    /// A peer's request never starts a write to a store that the host writes too.
    fn note_fault(&mut self, fault: Fault) {
        let is_ours_alone = !self.store_has_other_writers;
        if let Fault::HoleForPeer(root) = fault {
            let was_called_complete =
                self.status.root == Some(root) && self.status.outcome == Some(Outcome::Complete);
            if !is_ours_alone || !was_called_complete {
                return;
            }
        }
        self.faults += 1;
        self.completed = None;
        self.may_heal_unasked |= is_ours_alone || fault == Fault::MetByHost;
        if let Phase::Running(run) = &mut self.phase {
            run.input.fault_reported = true;
        }
    }

    /// Does whatever can be done now.
    fn advance(&mut self, now: Instant) {
        match self.phase {
            Phase::Idle if self.faults > 0 || !self.abandons.is_empty() => self.amend(),
            Phase::Idle => self.open(),
            Phase::Running(_) => self.advance_run(now),
            Phase::Opening | Phase::Closing | Phase::Amending { .. } => {}
        }
    }

    fn amend(&mut self) {
        let abandons = self.abandons.len();
        let mut events = Vec::new();
        if abandons > 0 {
            events.push(checkpoint::Event::Abandoned);
        }
        if self.faults > 0 {
            events.push(checkpoint::Event::FaultReported);
        }
        let cached = self.cached.take();
        self.enter(Phase::Amending { abandons, faults: self.faults });
        self.run_job(Job::Amend { cached, events });
    }

    /// Opens a walk for the running request, or for the next one.
    fn open(&mut self) {
        if let Some(request) = self.gate.admit() {
            let root = request.root;
            self.fallbacks = 0;
            self.status =
                Status { root: Some(root), counts: self.status.counts, ..Status::default() };
            self.actions.push_back(Action::Publish(report::Event::Started(root)));
        }
        let Some(request) = self.gate.running().cloned() else { return };
        let cached = self.cached.take();
        self.enter(Phase::Opening);
        self.run_job(Job::Open { request, cached, counts: self.request_counts });
    }

    fn advance_run(&mut self, now: Instant) {
        let given_up = self.given_up(now);
        let stopping = self.gate.stopping();
        let Phase::Running(run) = &mut self.phase else { return };
        if stopping.is_none() {
            run.dispatch(&mut self.planner, &mut self.actions, now);
            run.make_room(&mut self.planner, now);
        }
        if stopping == Some(Outcome::Superseded) {
            // The next root inherits the walk, so what the readers hold is worth waiting for.
            let are_all_back = run.recall_readers(&mut self.actions);
            if !are_all_back {
                return;
            }
        }
        let Some(job) = run.next_job(stopping, given_up) else { return };
        if matches!(job, Job::Close { .. }) {
            self.enter(Phase::Closing);
        }
        self.run_job(job);
    }

    pub(super) fn given_up(&self, now: Instant) -> GivenUp {
        let callers = self.gate.callers();
        match callers.iter().filter(|caller| has_given_up(caller, &self.planner, now)).count() {
            0 => GivenUp::None,
            count if count < callers.len() => GivenUp::Some,
            _ => GivenUp::All,
        }
    }

    /// Changes phase, and stops the workers if that ends a run.
    pub(super) fn enter(&mut self, phase: Phase) {
        self.epoch += 1;
        let Phase::Running(run) = std::mem::replace(&mut self.phase, phase) else { return };
        self.status.percent = self.status.percent.max(run.progress.percent);
        self.status.healed_by_walk = run.progress.healed_by_walk;
        self.request_counts = run.progress.counts;
        self.actions.push_back(Action::StopWorkers);
    }

    pub(super) fn run_job(&mut self, job: Job) {
        self.actions.push_back(Action::Run(self.epoch, job));
    }

    fn turn_away(&mut self, tickets: Vec<Ticket<W>>, outcome: Outcome) {
        for Ticket { request, callers } in tickets {
            self.answer(callers, &Ok(Report::untouched(request.root, outcome)));
        }
    }

    pub(super) fn answer(&mut self, callers: Vec<Caller<W>>, result: &Result<Report, Error>) {
        for waiter in callers.into_iter().filter_map(|caller| caller.waiter) {
            self.actions.push_back(Action::Answer(waiter, result.clone()));
        }
    }
}

pub(super) fn has_given_up<W>(caller: &Caller<W>, planner: &Planner, now: Instant) -> bool {
    caller.patience.is_some_and(|patience| planner.is_starved(caller.joined, patience, now))
}
