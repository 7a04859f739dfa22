//! What follows from the end of a job, or of a reader's chunk.

use tokio::time::Instant;

use super::action::{Action, Reading};
use super::job::{Done, Job};
use super::machine::{Phase, Scheduler, has_given_up};
use super::run::{GivenUp, Run};
use crate::checkpoint::Checkpoint;
use crate::error::Error;
use crate::journal::Cached;
use crate::report::{Event, Heal, Mode, Outcome, Report};
use crate::scan::Scan;
use crate::walker::{Closed, Walker};

/// Falling back to a full walk this often in one request means that the store loses records.
const MAX_FALLBACKS: u32 = 3;

impl<W, A> Scheduler<W, A> {
    pub(super) fn scanned(
        &mut self,
        reading: Reading,
        scan: Option<Result<Scan, Error>>,
        now: Instant,
    ) {
        let Phase::Running(run) = &mut self.phase else { return };
        match scan {
            Some(Ok(scan)) => run.scanned(reading, scan, &mut self.planner, now),
            Some(Err(error)) => self.fail(error),
            None => match run.retry(reading) {
                Ok(action) => self.actions.push_back(action),
                Err(error) => self.fail(error),
            },
        }
    }

    pub(super) fn job_done(&mut self, done: Done, now: Instant) {
        match (done, &mut self.phase) {
            (Done::Opened(walker), _) => self.opened(walker, now),
            (Done::Stepped(walker, output), Phase::Running(run)) => {
                run.progress.counts = walker.committed_counts;
                run.walker = Some(walker);
                match output {
                    Ok(output) => run.stepped(output, &mut self.planner, &mut self.actions, now),
                    Err(error) => self.fail(error),
                }
            }
            (Done::Reported(walker, report), Phase::Running(run)) => {
                run.walker = Some(walker);
                // If the others have given up meanwhile, the run ends for all.
                if self.given_up(now) == GivenUp::Some {
                    let leaving =
                        self.gate.release(|caller| has_given_up(caller, &self.planner, now));
                    self.answer(leaving, &Ok(report));
                }
            }
            (Done::Closed(closed), _) => self.closed(*closed),
            (Done::Amended(result), &mut Phase::Amending { abandons, faults }) => {
                self.amended(result, abandons, faults, now);
            }
            // The epoch has told these apart already.
            (Done::Stepped(..) | Done::Reported(..) | Done::Amended(_), _) => {}
        }
    }

    fn opened(&mut self, walker: Box<Walker>, now: Instant) {
        let Some(request) = self.gate.running() else { return };
        let mut run = Run::new(self.epoch + 1, request, walker, self.config.readers, now);
        run.input.fault_reported = self.faults > 0;
        self.cached = Cached::Unknown;
        self.planner.begin_run(matches!(request.mode, Mode::Below(_)));
        self.planner.resume(run.progress.healed_by_walk, run.progress.done);
        self.enter(Phase::Running(Box::new(run)));
        self.actions.push_back(Action::StartWorkers);
    }

    fn closed(&mut self, Closed { checkpoint, counts, report }: Closed) {
        self.cached = Cached::Known(Box::new(checkpoint));
        self.request_counts = counts;
        match report {
            Some(report) if !report.is_complete() || self.faults == 0 => self.finish(Ok(report)),
            // A fault came too late for this walk. The request stays at the gate, and walks again.
            _ => self.enter(Phase::Idle),
        }
    }

    fn amended(
        &mut self,
        result: Result<Box<Checkpoint>, Error>,
        abandons: usize,
        faults: usize,
        now: Instant,
    ) {
        for waiter in self.abandons.drain(..abandons).flatten() {
            let confirmation = result.as_ref().map(|_| ()).map_err(Error::clone);
            self.actions.push_back(Action::ConfirmAbandon(waiter, confirmation));
        }
        self.cached = match result {
            Ok(checkpoint) => Cached::Known(checkpoint),
            Err(error) => Cached::Untrusted(format!("a change to it was not stored ({error})")),
        };
        self.faults -= faults;
        if faults > 0 {
            self.withdraw_complete(now);
        }
        if self.faults == 0 {
            self.may_heal_unasked = false;
        }
        self.enter(Phase::Idle);
    }

    fn withdraw_complete(&mut self, now: Instant) {
        let (Some(root), Some(Outcome::Complete)) = (self.status.root, self.status.outcome) else {
            return;
        };
        self.status.outcome = None;
        if self.gate.upcoming().is_some() {
            return;
        }
        if !self.may_heal_unasked {
            tracing::warn!("the store is damaged, so no root counts as complete; heal it again");
            return;
        }
        tracing::warn!("the store is damaged, so no root counts as complete; walking {root} again");
        self.gate.submit(Heal { is_unasked: true, ..Heal::root(root) }, None, now);
    }

    pub(super) fn fail(&mut self, error: Error) {
        let interrupted = self.gate.stopping().zip(self.gate.running());
        match (&self.phase, error, interrupted) {
            // Its workers and any step in progress have to end first.
            (Phase::Running(_), error, _) => {
                self.enter(Phase::Closing);
                self.run_job(Job::Fail(error));
            }
            (
                Phase::Opening | Phase::Closing,
                Error::Stopped(_) | Error::RootReplaced(_),
                Some((outcome, request)),
            ) => {
                self.finish(Ok(Report::untouched(request.root, outcome)));
            }
            (_, Error::Untrusted(reason), _) if self.fallbacks < MAX_FALLBACKS => {
                self.cached = Cached::Untrusted(reason);
                self.fallbacks += 1;
                self.enter(Phase::Idle);
            }
            (_, error, _) => self.finish(Err(error)),
        }
    }

    fn finish(&mut self, result: Result<Report, Error>) {
        self.enter(Phase::Idle);
        self.status.counts += std::mem::take(&mut self.request_counts);
        self.completed = match &result {
            Ok(report) if report.is_complete() && self.faults == 0 => Some(report.root),
            _ => None,
        };
        let event = match &result {
            Ok(report) => {
                let Report { root, outcome, counts, .. } = report;
                tracing::info!(%root, ?outcome, ?counts, "the walk ended");
                self.status.outcome = Some(report.outcome);
                self.status.holes = report.holes_left;
                if report.is_complete() {
                    self.status.percent = 100.0;
                }
                Event::Finished(report.clone())
            }
            Err(error) => {
                tracing::error!(%error, "the walk failed");
                self.status.error = Some(error.to_string());
                Event::Failed(error.clone())
            }
        };
        self.actions.push_back(Action::Publish(event));
        let callers = self.gate.finish();
        self.answer(callers, &result);
    }
}
