//! What the scheduler says of itself.

use super::machine::{Phase, Scheduler};
use crate::report::Status;

impl<W, A> Scheduler<W, A> {
    pub fn status(&self) -> Status {
        let mut status = self.status.clone();
        status.peers = self.planner.peers().statuses();
        if let Some(request) = self.gate.upcoming() {
            status.running = true;
            status.root = Some(request.root);
            status.outcome = None;
            status.moved_from = self.completed;
            status.percent = status.percent.min(99.9);
        }
        if self.faults > 0 {
            status.outcome = None;
        }
        let Phase::Running(run) = &self.phase else {
            status.counts += self.request_counts;
            return status;
        };
        status.counts += run.progress.counts;
        status.percent = status.percent.max(run.progress.percent);
        status.rate = run.pulse.rate();
        status.seconds_left = run.pulse.seconds_left();
        status.queued = run.progress.queued;
        status.holes = run.progress.holes;
        status.healed_by_walk = run.progress.healed_by_walk;
        status
    }
}
