//! The healer actor. It owns the gate, and carries messages between the ledger and the workers.

mod gate;
mod jobs;
mod messages;
mod pulse;
mod run;
mod workers;

use std::sync::Arc;

use actix::{Actor, Addr, Handler, Supervised};
use reknit_supervise::{Cause, Ctx, Scope};
use tokio::sync::{broadcast, oneshot};
use tokio::time::Instant;

use self::gate::{Gate, Ticket};
use self::jobs::Done;
pub use self::messages::{Abandon, AddSource, Cancel, GetStatus, ReportFault, Subscribe};
use self::run::{Fetched, Next, Run, Scanned, Tick};
use crate::config::Config;
use crate::error::Error;
use crate::fetch::Planner;
use crate::ledger::Opening;
use crate::report::{Counts, Event, Heal, Outcome, Report, Status};
use crate::source::NodeSource;
use crate::store::{Claim, NodeStore};

/// Falling back to a full walk this often in one request means that the store loses records.
const MAX_FALLBACKS: u32 = 3;

type Waiter<T> = oneshot::Sender<Result<T, Error>>;

/// Heals one store. Send it [`crate::Heal`].
pub struct Healer {
    store: Claim,
    config: Config,
    gate: Gate<Waiter<Report>>,
    sources: Vec<Arc<dyn NodeSource>>,
    planner: Planner,
    phase: Phase,
    /// Counts phases. A message from an earlier one is dropped, so no late result ends a new run.
    epoch: u64,
    opening: Opening,
    fallbacks: u32,
    /// What the running request did in ledgers that it no longer has open.
    request_counts: Counts,
    flow: Cause,
    /// Changes to the checkpoint that wait for the ledger to be free.
    abandoning: Vec<Option<Waiter<()>>>,
    faults_reported: usize,
    /// As of the last request that ended.
    status: Status,
    events: broadcast::Sender<Event>,
}

enum Phase {
    Idle,
    /// The ledger is being opened, closed or amended.
    Busy,
    Running(Box<Run>),
}

impl Healer {
    /// Starts a healer in `scope`. It fails if another healer has `store`.
    pub fn start(
        scope: &Scope,
        store: Arc<dyn NodeStore>,
        config: Config,
    ) -> Result<Addr<Self>, Error> {
        config.check()?;
        Ok(scope.supervise(Self {
            store: Claim::take(&store)?,
            planner: Planner::new(&config),
            config,
            gate: Gate::default(),
            sources: Vec::new(),
            phase: Phase::Idle,
            epoch: 0,
            opening: Opening::Load,
            fallbacks: 0,
            request_counts: Counts::default(),
            flow: Cause::default(),
            abandoning: Vec::new(),
            faults_reported: 0,
            status: Status::default(),
            events: broadcast::Sender::new(256),
        }))
    }

    /// Does whatever can be done now. Every handler ends here.
    fn advance(&mut self, ctx: &mut Ctx<Self>) {
        match &mut self.phase {
            Phase::Busy => {}
            Phase::Idle if self.faults_reported > 0 || !self.abandoning.is_empty() => {
                self.amend(ctx)
            }
            Phase::Idle => self.open(ctx),
            Phase::Running(run) => {
                let stopping = self.gate.stopping();
                if stopping.is_none() {
                    run.dispatch(&mut self.planner);
                }
                match run.next(stopping, &mut self.planner) {
                    None => {}
                    Some(Next::Step(mut ledger, input, readers)) => {
                        self.ledger_job(ctx, "step ledger", None, move |cancelled| {
                            let output = ledger.step(input, readers, cancelled);
                            Ok(Done::Stepped(ledger, output))
                        });
                    }
                    Some(Next::Close(ledger, input, outcome)) => {
                        let workers = self.enter(Phase::Busy);
                        self.ledger_job(ctx, "close ledger", workers, move |_| {
                            let (checkpoint, report) = ledger.close(input, outcome)?;
                            Ok(Done::Closed(checkpoint, report))
                        });
                    }
                }
            }
        }
    }

    /// Changes phase. If that ends a run, its workers are cancelled, and returned for joining.
    fn enter(&mut self, phase: Phase) -> Option<Scope> {
        self.epoch += 1;
        let Phase::Running(run) = std::mem::replace(&mut self.phase, phase) else { return None };
        self.status.percent = self.status.percent.max(run.standing.percent);
        self.status.healed_by_walk = run.standing.healed_by_walk;
        self.request_counts = run.standing.counts;
        run.scope.cancel();
        Some(run.scope)
    }

    fn walk_again_if_complete(&mut self) {
        if self.status.outcome.take_if(|outcome| *outcome == Outcome::Complete).is_some()
            && let Some(root) = self.status.root.filter(|_| self.gate.upcoming().is_none())
        {
            tracing::warn!(
                "the store is damaged, so no root counts as complete; walking {root} again"
            );
            self.gate.submit(Heal::root(root), None);
        }
    }

    /// Ends the run once its workers and any step in progress have.
    fn fail(&mut self, error: Error, ctx: &mut Ctx<Self>) {
        let Some(workers) = self.enter(Phase::Busy) else {
            match error {
                Error::Untrusted(reason) if self.fallbacks < MAX_FALLBACKS => {
                    (self.opening, self.fallbacks) =
                        (Opening::Distrust(reason), self.fallbacks + 1);
                    self.enter(Phase::Idle);
                }
                error => self.finish(Err(error)),
            }
            return;
        };
        self.ledger_job(ctx, "fail run", Some(workers), |_| Err(error));
    }

    fn finish(&mut self, result: Result<Report, Error>) {
        self.enter(Phase::Idle);
        let counted = std::mem::take(&mut self.request_counts);
        self.status.counts += result.as_ref().map_or(counted, |report| report.counts);
        match &result {
            Ok(report) => {
                tracing::info!(root = %report.root, outcome = ?report.outcome, counts = ?report.counts, "the walk ended");
                (self.status.outcome, self.status.holes) =
                    (Some(report.outcome), report.holes_left);
                if report.is_complete() {
                    self.status.percent = 100.0;
                }
            }
            Err(error) => {
                tracing::error!(%error, "the walk failed");
                self.status.error = Some(error.to_string());
            }
        }
        drop(self.events.send(result.clone().map_or_else(Event::Failed, Event::Finished)));
        for waiter in self.gate.finish().into_iter().flat_map(|ticket| ticket.waiters) {
            drop(waiter.send(result.clone()));
        }
    }

    fn current_run(&mut self, epoch: u64) -> Option<(&mut Run, &mut Planner)> {
        match &mut self.phase {
            Phase::Running(run) if epoch == self.epoch => Some((run, &mut self.planner)),
            _ => None,
        }
    }
}

fn turn_away(tickets: Vec<Ticket<Waiter<Report>>>, outcome: Outcome) {
    for Ticket { request, waiters } in tickets {
        for waiter in waiters {
            drop(waiter.send(Ok(Report::untouched(request.root, outcome))));
        }
    }
}

impl Actor for Healer {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.advance(ctx);
    }
}

impl Supervised for Healer {
    /// The gate keeps its request and waiters. The run resumes from the store, as after a crash.
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.enter(Phase::Idle);
        self.opening.take();
    }
}

impl Handler<Scanned> for Healer {
    type Result = ();

    fn handle(&mut self, scanned: Scanned, ctx: &mut Ctx<Self>) {
        let Some((run, planner)) = self.current_run(scanned.epoch) else { return };
        if let Err(error) = run.scanned(scanned, planner) {
            self.fail(error, ctx);
        }
        self.advance(ctx);
    }
}

impl Handler<Fetched> for Healer {
    type Result = ();

    fn handle(&mut self, fetched: Fetched, ctx: &mut Ctx<Self>) {
        let Some((run, planner)) = self.current_run(fetched.epoch) else { return };
        run.fetched(fetched, planner);
        self.advance(ctx);
    }
}

impl Handler<Tick> for Healer {
    type Result = ();

    fn handle(&mut self, _: Tick, ctx: &mut Ctx<Self>) {
        if let Phase::Running(run) = &mut self.phase {
            run.pulse.sample(&run.standing, Instant::now());
            run.pulse.log_if_due(&run.standing, self.config.pulse_interval, Instant::now());
        }
        self.advance(ctx);
    }
}
