//! What a repair leaves, by a whole check of its result.

use futures::future::LocalBoxFuture;
use reknit_driver::{Action, Error, NextStep, ReadBack, Report, Session, Summary};
use reknit_exchange::Exchange;
use reknit_lsm::Replay;
use tempfile::TempDir;

use crate::check::{CosmosCheck, Purpose};
use crate::files::Files;
use crate::verdict::Diagnosis;

/// Takes what is left from `report`.
pub fn leave(summary: &mut Summary, report: Report, has_sources: bool) {
    summary.left = report.faults;
    summary.left_lines = report.fault_lines;
    summary.start = report.start;
    let other = if has_sources { "another" } else { "a" };
    let sources = format!(
        "run this again with --rpc and the URL of {other} node that keeps these heights, or with --from and a backup"
    );
    let text = format!(
        "Keep the node stopped, and {sources}. Failing that, restore a snapshot, and keep priv_validator_state.json as it is."
    );
    summary.remedy = Some(match report.beyond_repair {
        Some(text) => NextStep::new(Action::Restore, text),
        None => NextStep::new(Action::AddSource, text),
    });
}

pub struct CosmosReadBack {
    /// Of the last check.
    pub diagnosis: Diagnosis,
    pub has_sources: bool,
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
        // The files are in place, and an interruption must not hide their verdict.
        let mut session = session.clone();
        session.scope = session.scope.uncancellable();
        Box::pin(async move {
            if exchange.is_some() {
                let (location, setup) = (session.location.clone(), session.setup.clone());
                let open = session.blocking("open new files", move |_| {
                    CosmosCheck::open(
                        Files::open(&location, Replay::AsTheEngine)?,
                        &setup,
                        Purpose::Repair,
                    )
                });
                let report;
                (report, self.diagnosis) = session.check(open.await?).await?;
                leave(summary, report, self.has_sources);
            }
            if summary.is_complete() { self.diagnosis.ensure_proved() } else { Ok(()) }
        })
    }
}
