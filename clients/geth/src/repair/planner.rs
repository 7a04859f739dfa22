//! Leads a repair from the check, through the stages, to a proposal that does no harm.

use std::sync::Arc;

use reknit_driver::{
    Action, Discard, Error, NamedCopy, NextStep, Proposal, Report, Session, Sources, Summary,
};
use reknit_ethereum::{Peers, SourcesTried};
use reknit_exchange::ChangeSet;
use reknit_kv::CancellationToken;
use reknit_lsm::{Layer, LogGap, Replay, Rewrite};

use super::copies::Copies;
use super::draft::Draft;
use super::finish::finish;
use super::harm::{self, Seen};
use super::read_back::{GethReadBack, Touched};
use super::verdict::Verdict;
use super::{stages, summary};
use crate::check::diagnosis::{CheckedContents, Diagnosis};
use crate::check::geth_check::GethCheck;
use crate::error::{Mismatch, NoState};
use crate::files::{GethFiles, Options};
use crate::note::Note;
use crate::peering;

/// What stays the same if a repair is worked out twice.
struct Planner<'a> {
    session: &'a Session,
    /// Without its peers, which are in `peers`.
    sources: Sources,
    copies: Copies,
    peers: Peers,
    tried: SourcesTried,
}

/// A repair that is worked out.
struct Attempt {
    summary: Summary,
    changes: Option<ChangeSet>,
    read_back: GethReadBack,
}

pub async fn plan(
    session: &Session,
    mut sources: Sources,
    copies: Vec<NamedCopy>,
) -> Result<Proposal, Error> {
    // A mistyped folder or endpoint is refused before the check, which may take long.
    let copies = session.blocking("open copies", |_| Copies::open(copies)).await?;
    let options = Options::of(&session.setup);
    let files = open(session, &options, Replay::Everything).await?;
    keep_peers_to_chain(session, &files, &sources).await?;
    let tried = SourcesTried::of(&sources);
    let peers = Peers::take_from(&mut sources);
    let mut planner = Planner { session, sources, copies, peers, tried };

    // The writes that follow lost ones in a WAL are kept if the result proves whole. If it does
    // not, the repair is worked out again without them, where that loses nothing or is allowed.
    let gap = files.database.log_gap();
    let mut attempt = planner.work_out(files).await?;
    if gap.is_some() && !attempt.read_back.verdict.left.is_zero() {
        if gap == Some(LogGap::EngineStops) || planner.sources.discard.contains(&Discard::Logs) {
            drop(attempt);
            attempt =
                planner.work_out(open(session, &options, Replay::UpToFirstLoss).await?).await?;
        } else {
            attempt.read_back.verdict.details.needs_discard.insert(Discard::Logs);
        }
    }

    let Attempt { mut summary, changes, read_back } = attempt;
    let start = read_back.verdict.start.as_ref();
    let erases_blocks = start.is_some_and(|start| start.hazards.is_empty() && start.erases() > 0);
    summary.saves_blocks = erases_blocks && session.workspace.is_kept();
    summary::fill(&mut summary, &read_back.verdict, read_back.tried);
    if read_back.no_state == Some(NoState::NewerLayout) {
        let text = "This database is newer than this reknit, which leaves it as it is. Upgrade \
                    reknit and run this again, or restore a backup.";
        summary.remedy = Some(NextStep::new(Action::Restore, text));
    }
    let changes = if summary.has_writes() { changes } else { None };
    Ok(Proposal { summary, changes, read_back: Box::new(read_back) })
}

async fn open(session: &Session, options: &Options, replay: Replay) -> Result<GethFiles, Error> {
    let (location, options) = (session.location.clone(), options.clone());
    session.blocking("open database", move |_| GethFiles::open(&location, &options, replay)).await
}

/// Tells the table of peers the database's chain, and refuses an endpoint of another.
async fn keep_peers_to_chain(
    session: &Session,
    files: &GethFiles,
    sources: &Sources,
) -> Result<(), Error> {
    if sources.peer_table.is_none() && sources.newer_root_genesis.is_none() {
        return Ok(());
    }
    let database = files.database.clone();
    let read = move |_: &CancellationToken| peering::chain_of(&database);
    let Some(chain) = session.blocking("read chain", read).await? else { return Ok(()) };
    if let Some(endpoint) = sources.newer_root_genesis
        && endpoint != chain.genesis()
    {
        return Err(Mismatch::Endpoint { endpoint, database: chain.genesis() }.into());
    }
    if let Some(table) = &sources.peer_table {
        table.keep_to(chain);
    }
    Ok(())
}

impl Planner<'_> {
    async fn work_out(&mut self, files: GethFiles) -> Result<Attempt, Error> {
        let (to_check, setup) = (Arc::new(files.clone()), self.session.setup.clone());
        let open = move |_: &CancellationToken| GethCheck::open(to_check, &setup);
        let check = self.session.blocking("inspect database", open).await?;
        let (report, diagnosis) = self.session.check(Arc::new(check)).await?;
        match diagnosis {
            Diagnosis::EngineOnly(reason) => self.mend_engine_alone(files, report, reason),
            Diagnosis::Contents(checked) => self.mend_contents(files, report, *checked).await,
        }
    }

    /// An attempt that writes nothing, for the callers to add to.
    fn idle(&self, files: GethFiles, report: Report, verdict: Verdict) -> Attempt {
        let (touched, tried) = (Touched::default(), self.tried);
        let read_back = GethReadBack { files, touched, verdict, tried, no_state: None };
        Attempt { summary: Summary::unchanged(report), changes: None, read_back }
    }

    /// Where the contents cannot be checked, only damage that has lost nothing is mended. Anything
    /// else would turn an error that the engine reports into a hole that nobody sees.
    fn mend_engine_alone(
        &self,
        files: GethFiles,
        report: Report,
        reason: NoState,
    ) -> Result<Attempt, Error> {
        let verdict = Verdict { left: report.faults, ..Verdict::default() };
        let mut attempt = self.idle(files, report, verdict);
        attempt.read_back.no_state = Some(reason);
        let damage = &attempt.summary.found.damage;
        let is_lossless = damage.iter().all(|damage| damage.lost.is_none());
        if is_lossless && reason != NoState::NewerLayout {
            let engine =
                Rewrite::plan(&attempt.read_back.files.database, &Layer::default(), damage)?;
            attempt.changes = Some(ChangeSet {
                databases: vec![Box::new(engine)],
                folders: Vec::new(),
                note: serde_json::json!(Note::default()),
            });
            attempt.summary.written.files = attempt.summary.found.faults.files;
            attempt.read_back.verdict = Verdict::default();
        }
        Ok(attempt)
    }

    async fn mend_contents(
        &mut self,
        files: GethFiles,
        report: Report,
        checked: CheckedContents,
    ) -> Result<Attempt, Error> {
        let verdict = Verdict::unchanged(&files, &checked);
        let was_pruned = checked.inspection.is_pruned();
        if checked.faults.is_zero() && !(self.sources.restores_pruned && was_pruned) {
            return Ok(self.idle(files, report, verdict));
        }

        let peers = std::mem::take(&mut self.peers);
        let discard = self.sources.discard.clone();
        let mut draft = Draft::new(self.session, &files, &checked, &self.copies, peers, discard)?;
        let table = self.sources.peer_table.clone();
        let outcome =
            stages::run(&mut draft, &checked, table, self.sources.restores_pruned).await?;
        self.peers = std::mem::take(&mut draft.state.suppliers.peers);
        self.tried.note_peers(&self.peers);

        let before = Seen {
            inspection: &checked.inspection,
            found: &checked.found.chain,
            is_state_whole: checked.found.ranges.is_empty(),
        };
        let after = Seen {
            inspection: &draft.inspection,
            found: &draft.left,
            is_state_whole: outcome.is_whole(),
        };
        let harm = harm::find(before, after, &self.sources.discard);
        let mut attempt = self.idle(files, report, verdict);
        self.peers.describe_in(&mut attempt.summary);
        let verdict = &mut attempt.read_back.verdict;
        verdict.details.needs_discard = draft.needs_discard.clone();
        if let Some(harm) = harm {
            verdict.details.needs_discard.extend(harm.allowed_by());
            verdict.details.withheld = Some(harm);
            return Ok(attempt);
        }
        verdict.is_unpruned =
            was_pruned && draft.inspection.chain.is_some() && !draft.inspection.is_pruned();
        let plan_files = move |_: &CancellationToken| {
            let Attempt { summary, changes, read_back } = &mut attempt;
            *changes = Some(finish(draft, outcome, &checked, summary, read_back)?);
            Ok(attempt)
        };
        self.session.blocking("plan files", plan_files).await
    }
}
