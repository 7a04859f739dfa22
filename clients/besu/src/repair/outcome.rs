//! What a repair leaves, by a check of every place that had a fault, and what to do about that.

use std::collections::BTreeSet;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Action, Disk, Error, FaultCounts, Focus, NextStep, ReadBack, Report, Session, Summary,
};
use reknit_ethereum::{FROM, FaultRanges, SourcesTried, Tally, keep_stopped, suggest};
use reknit_exchange::Exchange;
use reknit_kv::CancellationToken;
use reknit_lsm::Replay;
use tempfile::TempDir;

use super::state::round_on;
use crate::check::{BesuCheck, Scope};
use crate::files::Files;
use crate::inspect::Inspection;

/// The ways on from a repair that leaves faults.
#[derive(Clone, Default)]
pub struct Options {
    pub tried: SourcesTried,
    /// Each continues "Run this again", and gives up something.
    pub discards: Vec<String>,
}

/// Takes what is left from `report`.
pub fn leave(summary: &mut Summary, report: Report, options: &Options) {
    let (left, tried) = (report.faults, options.tried);
    let mut suggestions = Vec::new();
    if report.start.is_none() {
        suggestions.push(
            "with --from and another Besu of this chain, since nothing here names a block".into(),
        );
    } else if left.blocks > 0 {
        suggestions.push(tried.suggest_for_blocks());
    } else if left.nodes + left.codes + left.flat + left.metadata > 0
        || report.hazards().next().is_some()
    {
        suggestions.extend(tried.suggest_for_state(left.nodes > 0));
    }
    let is_usable = report.start.is_some() && report.hazards().next().is_none() && left.files == 0;
    if is_usable && left.history > 0 {
        suggestions.push(format!("with {FROM}, which must be a Besu; or with --discard history, which gives up the older trie logs"));
    }
    suggestions.extend(options.discards.iter().cloned());
    let situation =
        if is_usable && left == (FaultCounts { history: left.history, ..FaultCounts::default() }) {
            "Besu can start, but a reorg below a lost trie log would stop it.".to_owned()
        } else {
            keep_stopped("Besu")
        };
    summary.remedy = Some(match report.beyond_repair {
        Some(text) => NextStep::new(Action::Restore, text),
        None => suggest(&situation, &suggestions),
    });
    (summary.left, summary.left_lines, summary.start) = (left, report.fault_lines, report.start);
    (summary.not_checked, summary.details) = (report.not_checked, report.details);
}

/// Checks the notes, the trie logs and the blocks of `spans`. `state` is what the state has left.
pub async fn check_mended(
    session: &Session,
    files: Files,
    spans: BTreeSet<u64>,
    state: Tally,
    focus: Option<Focus>,
) -> Result<Report, Error> {
    let open =
        move |_: &CancellationToken| BesuCheck::open(files, Scope::Mended { spans, state }, focus);
    Ok(session.check(session.blocking("inspect database", open).await?).await?.0)
}

#[derive(Default)]
pub struct BesuReadBack {
    pub spans: BTreeSet<u64>,
    pub touched: FaultRanges,
    /// That of the check before the repair.
    pub focus: Option<Focus>,
    pub options: Options,
    /// Holds the staged tables until they are copied into place.
    pub _patch: Option<TempDir>,
}

impl BesuReadBack {
    async fn check(&self, session: &Session, exchange: Exchange) -> Result<Report, Error> {
        let folder = session.location.database.clone();
        let open = move |_: &CancellationToken| {
            let files = Files::open(&Disk::default(), &folder, Replay::AsTheEngine)?;
            files.database.verify_tables(|name| exchange.brings(name))?;
            Ok((Inspection::read(&files)?, files))
        };
        let (inspection, files) = session.blocking("open new files", open).await?;
        let Some(state) = &inspection.state else {
            // A descent cannot be narrowed to the places that had a fault.
            let focus = self.focus.clone();
            let check =
                session.blocking("inspect database", |_| BesuCheck::open(files, Scope::All, focus));
            return Ok(session.check(check.await?).await?.0);
        };
        let left = round_on(state, &files, self.touched.clone()).run(session, None).await?.left;
        check_mended(session, files, self.spans.clone(), left, self.focus.clone()).await
    }
}

impl ReadBack for BesuReadBack {
    fn run<'a>(
        self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if let Some(exchange) = exchange {
                leave(summary, self.check(session, exchange).await?, &self.options);
            }
            Ok(())
        })
    }
}
