//! What a repair leaves, by the same check of its result as found the damage.

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Action, Error, FaultCounts, Focus, NextStep, ReadBack, Report, Session, Summary,
};
use reknit_exchange::Exchange;
use reknit_lsm::Replay;
use tempfile::TempDir;

use crate::check::{CosmosCheck, Purpose};
use crate::files::Files;
use crate::verdict::{Diagnosis, PRUNES_LIVE_NODES};

/// Takes what is left from `report`.
pub fn leave(summary: &mut Summary, report: Report, has_sources: bool) {
    summary.left = report.faults;
    let is_pruning_unsafe = report.hazards().any(|hazard| hazard.word == PRUNES_LIVE_NODES);
    let has_only_history =
        summary.left == FaultCounts { history: report.faults.history, ..FaultCounts::default() };
    summary.left_lines = report.fault_lines;
    summary.start = report.start;
    let other = if has_sources { "another" } else { "a" };
    let sources = format!(
        "run this again with --rpc and the URL of {other} node that keeps these heights, or with --from and a backup"
    );
    let text = if !has_only_history {
        format!(
            "Keep the node stopped, and {sources}. Failing that, restore a snapshot, and keep priv_validator_state.json as it is."
        )
    } else if is_pruning_unsafe {
        format!(
            "Keep the node stopped: it would prune wrongly. Run this again with --discard history, which gives up the damaged old versions and those before them. To keep them, {sources}."
        )
    } else {
        format!(
            "Only old versions are damaged, so the node can start as long as it does not prune. To mend them, {sources}."
        )
    };
    summary.remedy = Some(match report.beyond_repair {
        Some(text) => NextStep::new(Action::Restore, text),
        None => NextStep::new(Action::AddSource, text),
    });
}

pub struct CosmosReadBack {
    /// Of the last check.
    pub diagnosis: Diagnosis,
    pub has_sources: bool,
    /// That of the check before the repair.
    pub focus: Option<Focus>,
    /// Holds the staged tables until they are copied into place.
    pub _patches: Option<TempDir>,
}

impl ReadBack for CosmosReadBack {
    fn run<'a>(
        mut self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if exchange.is_some() {
                let focus = self.focus.take();
                let (location, setup) = (session.location.clone(), session.setup.clone());
                let open = session.blocking("open new files", move |_| {
                    let files = Files::open(&setup.disk(), &location, Replay::AsTheEngine)?;
                    CosmosCheck::open(files, &setup, Purpose::Repair, focus)
                });
                let report;
                (report, self.diagnosis) = session.check(open.await?).await?;
                leave(summary, report, self.has_sources);
            }
            if summary.is_complete() { self.diagnosis.ensure_proved() } else { Ok(()) }
        })
    }
}
