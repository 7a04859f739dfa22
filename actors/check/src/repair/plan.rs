//! One repair, from the check to the verdict.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_devp2p::{Chain, PeerTable};
use reknit_lsm::{DamageKind, Layer, LogGap, Replay, Rewrite};
use reknit_supervise::Scope;
use reknit_trie::B256;
use tokio::time::Instant;

use super::annexes::Annexes;
use super::discard::Discard;
use super::draft::Draft;
use super::exchange::NewFiles;
use super::genesis::StoredGenesis;
use super::harm::{self, Seen};
use super::held::Held;
use super::mending::{Mended, Mending, Rounds};
use super::patch::Patch;
use super::peers::Peers;
use super::sources::{Sources, Tried};
use super::spares::{Spares, Versions};
use super::stages::{self, Findings};
use super::summary::Summary;
use super::verdict::ReadBack;
use super::{losses, saved_blocks};
use crate::chain::{ChainFound, ChainSurvey, ConfigFlaw, Recheck};
use crate::counts::FaultCounts;
use crate::error::{Error, NoState};
use crate::files::{Files, GethFiles, Options};
use crate::note::{LostKeys, Note};
use crate::report::Report;
use crate::run::check_files;
use crate::session::Checked;
use crate::setup::Setup;
use crate::workspace::Workspace;

/// A repair that is worked out, and of which nothing is written yet.
pub struct Plan {
    held: Held,
    options: Options,
    worked: WorkedOut,
}

struct WorkedOut {
    summary: Summary,
    rounds: Rounds,
    files: GethFiles,
    /// None if there is nothing to write.
    writes: Option<Writes>,
}

struct Writes {
    new_files: NewFiles,
    note: Note,
    read_back: ReadBack,
}

/// What stays the same if a repair is worked out twice.
struct Planner {
    scope: Scope,
    setup: Setup,
    copies: Spares,
    peers: Peers,
    peer_table: Option<PeerTable>,
    restores_pruned: bool,
    discard: BTreeSet<Discard>,
    tried: Tried,
}

impl Held {
    pub(super) async fn plan_for_geth(
        self,
        scope: &Scope,
        setup: Setup,
        sources: Sources,
    ) -> Result<Plan, Error> {
        setup.config.check()?;
        let (tried, options) = (sources.tried(), setup.options());
        let Sources { folders, peer_table, restores_pruned, discard, .. } = sources;
        let opening = options.clone();
        // A mistyped folder is refused before the check, which may take long.
        let open = move || {
            if self.is_unfinished()? {
                return Err(Error::RepairUnfinished);
            }
            let copies = Spares::open(&folders, self.folder())?;
            let files = GethFiles::open_held(self.folder(), &opening, Replay::Everything)?;
            Ok((self, copies, files))
        };
        let (held, copies, files) = scope.blocking("open databases", open).await??;
        keep_to_chain(scope, &files, peer_table.as_ref(), sources.newer_root_genesis).await?;
        let peers =
            Peers::new(sources.peers, peer_table.clone(), sources.newer_root, sources.patience);
        let planner = Planner {
            scope: scope.clone(),
            setup,
            copies,
            peers,
            peer_table,
            restores_pruned,
            discard,
            tried,
        };

        // Writes that follow lost ones in a log are kept if the result proves whole.
        let gap = files.database.log_gap();
        let may_cut_log = gap == Some(LogGap::EngineStops)
            || gap.is_some() && planner.discard.contains(&Discard::Logs);
        let (planner, mut worked) = planner.work_out(files).await?;
        if !worked.summary.is_complete() && may_cut_log {
            drop(worked);
            let (folder, opening) = (held.folder().to_owned(), options.clone());
            let open = move || GethFiles::open_held(&folder, &opening, Replay::UpToFirstLoss);
            let files = scope.blocking("open database", open).await??;
            (_, worked) = planner.work_out(files).await?;
        } else if !worked.summary.is_complete() && gap.is_some() {
            worked.summary.needs_discard.insert(Discard::Logs);
        }
        // The file goes to reknit's own data directory, so that a sound node gets no write.
        let erases = worked
            .summary
            .start
            .as_ref()
            .map_or(0, |start| if start.hazards.is_empty() { start.erases() } else { 0 });
        worked.summary.saves_blocks = erases > 0 && worked.rounds.workspace.is_kept();
        Ok(Plan { held, options, worked })
    }
}

impl Planner {
    async fn work_out(mut self, files: GethFiles) -> Result<(Self, WorkedOut), Error> {
        let (checked, rounds) = self.check(&files).await?;
        let Checked { report, places, chain, .. } = checked;
        let Some((survey, found)) = chain else {
            return self.mend_engine_alone(files, report, rounds).map(|worked| (self, worked));
        };
        let is_pruned = survey.chain.as_ref().is_some_and(|chain| chain.tail > chain.first);
        if report.is_complete() && !(self.restores_pruned && is_pruned) {
            let summary = Summary::unchanged(report, self.tried);
            return Ok((self, WorkedOut { summary, rounds, files, writes: None }));
        }

        let peers = std::mem::replace(&mut self.peers, Peers::none());
        let mut draft = self.begin_draft(&files, rounds, peers, (&survey, &found))?;
        let is_state_whole = places.is_empty();
        let findings = Findings { report: &report, survey: &survey, places };
        let mended =
            stages::run(&mut draft, findings, self.peer_table.clone(), self.restores_pruned)
                .await?;

        let before = Seen { survey: &survey, found: &found, is_state_whole };
        let after =
            Seen { survey: &draft.survey, found: &draft.left, is_state_whole: mended.is_whole() };
        let harm = harm::find(before, after, &self.discard);
        let mut summary = Summary::unchanged(report, self.tried);
        summary.note_peers(&draft.mending.peers);
        summary.needs_discard = draft.needs_discard.clone();
        summary.needs_discard.extend(harm.and_then(|harm| harm.allowed_by()));
        summary.withheld = harm;
        summary.is_unpruned =
            is_pruned && draft.survey.chain.as_ref().is_some_and(|chain| chain.tail == chain.first);
        self.peers = std::mem::replace(&mut draft.mending.peers, Peers::none());
        if harm.is_some() {
            return Ok((self, WorkedOut { summary, rounds: draft.rounds, files, writes: None }));
        }
        let finish = move || finish(summary, draft, mended, files);
        let worked = self.scope.blocking("plan files", finish).await??;
        Ok((self, worked))
    }

    /// The repair then takes over the check's workspace.
    async fn check(&self, files: &GethFiles) -> Result<(Checked, Rounds), Error> {
        let mut checked =
            check_files(&self.scope, Arc::new(files.clone()), self.setup.clone(), Instant::now())
                .await?;
        checked.report.fault_list = None;
        let (setup, folder) = (self.setup.clone(), files.folder().to_owned());
        let open_workspace = move || {
            let workspace = Workspace::open(setup.datadir.as_deref(), &setup.dir, &folder)?;
            workspace.restart(0).map(|_| Arc::new(workspace))
        };
        let workspace = self.scope.blocking("open workspace", open_workspace).await??;
        let workers = self.setup.config.worker_count();
        Ok((
            checked,
            Rounds { scope: self.scope.clone(), workspace, workers, listed_parts: BTreeSet::new() },
        ))
    }

    /// Where the contents cannot be checked, only damage that has lost nothing is mended. Anything
    /// else would turn an error that the engine reports into a hole that nobody sees.
    fn mend_engine_alone(
        &self,
        files: GethFiles,
        report: Report,
        rounds: Rounds,
    ) -> Result<WorkedOut, Error> {
        let mut summary = Summary::unchanged(report, self.tried);
        let is_lossless = summary.found.damage.iter().all(|damage| damage.lost.is_none());
        if !is_lossless || summary.found.no_state == Some(NoState::NewerLayout) {
            return Ok(WorkedOut { summary, rounds, files, writes: None });
        }
        let engine = Rewrite::plan(&files.database, &Layer::default(), &summary.found.damage)?;
        let new_files = NewFiles { engine, annexes: None };
        summary.written.files = summary.found.faults.files;
        summary.bytes = new_files.bytes();
        (summary.left, summary.unmendable) = Default::default();
        let writes = Writes { new_files, note: Note::default(), read_back: ReadBack::default() };
        Ok(WorkedOut { summary, rounds, files, writes: Some(writes) })
    }

    fn begin_draft(
        &self,
        files: &GethFiles,
        rounds: Rounds,
        peers: Peers,
        (survey, found): (&ChainSurvey, &ChainFound),
    ) -> Result<Draft, Error> {
        let mut spares = self.copies.states.clone();
        spares.push(Arc::new(Versions(files.database.clone())));
        spares.push(Arc::new(Versions(files.database.leftovers()?)));
        spares.push(Arc::new(StoredGenesis::new(files.database.clone())));
        let mut preview = files.clone();
        // The check has settled these. A doubt must outlast the damaged file that raised it.
        let surroundings = preview.surroundings_mut();
        (surroundings.is_ancient_named, surroundings.has_instance_folder) = (true, true);
        surroundings.is_config_doubted |= survey.config_flaw == Some(ConfigFlaw::Doubted);
        let mending = Mending {
            patch: Patch::new(&files.database, &rounds.workspace.unfinished()),
            files: Arc::new(preview),
            spares,
            peers,
            layer: Layer::default(),
            written: FaultCounts::default(),
        };
        let mut to_read_back =
            Recheck { old_states: found.old_states.clone(), ..Recheck::default() };
        for (kind, faults) in &found.histories {
            to_read_back.histories.insert(*kind, faults.items());
        }
        Ok(Draft {
            rounds,
            mending,
            copies: self.copies.clone(),
            only: self.setup.only,
            may_discard: self.discard.clone(),
            needs_discard: BTreeSet::new(),
            survey: survey.clone(),
            left: found.clone(),
            annexes: Annexes::new(files),
            steps: Vec::new(),
            reset: BTreeSet::new(),
            to_read_back,
            unrestored: 0,
        })
    }
}

/// Sums up a finished draft, and plans the engine's new files. Blocks.
fn finish(
    mut summary: Summary,
    draft: Draft,
    mended: Mended,
    files: GethFiles,
) -> Result<WorkedOut, Error> {
    let mut lost = losses::lost_keys(&files, &summary.found)?;
    let earlier = Note::of_last_repair(files.folder())?.lost;
    let is_settled = |kind: &LostKeys| match kind {
        LostKeys::Head | LostKeys::Blocks | LostKeys::History => draft.survey.checks_chain,
        LostKeys::State => draft.survey.checks_state,
        other => *other == LostKeys::ChainConfig,
    };
    lost.extend(earlier.into_iter().filter(|kind| !is_settled(kind)));
    if draft.survey.config_flaw == Some(ConfigFlaw::Doubted) {
        lost.insert(LostKeys::ChainConfig);
    }
    summary.lost = lost.into_iter().collect();
    summary.unrestored = draft.unrestored;
    summary.judge(&draft.files(), &mended.swept, Some((&draft.survey, &draft.left)));

    let (found, left) = (summary.found.faults, summary.left);
    summary.written = FaultCounts {
        files: found.files,
        blocks: found.blocks.saturating_sub(left.blocks),
        history: found.history.saturating_sub(left.history),
        metadata: found.metadata.saturating_sub(left.metadata),
        indexes: found.indexes.saturating_sub(left.indexes),
        ..draft.mending.written
    };
    let has_lost_writes = summary.found.damage.iter().any(|damage| {
        matches!(damage.kind, DamageKind::BadLog | DamageKind::LostLog) && damage.lost.is_some()
    });
    summary.is_log_cut = has_lost_writes
        && (files.replay() == Some(Replay::UpToFirstLoss) || files.database.log_gap().is_none());
    let Draft { rounds, mending, steps, reset, annexes, to_read_back, left, only, .. } = draft;
    (summary.steps, summary.reset) = (steps, reset.into_iter().collect());

    let engine = Rewrite::plan(&files.database, &mending.patch.flush()?, &summary.found.damage)?;
    let new_files = NewFiles { engine, annexes: Some(annexes) };
    summary.bytes = new_files.bytes();
    let note = Note {
        lost: summary.lost.clone(),
        has_last_run_written: files.surroundings().has_last_run_written,
        uses_own_ancient: files.ancient().folder == files.folder().join("ancient"),
    };
    let read_back = ReadBack { passes: mended.passes, recheck: to_read_back, planned: left, only };
    let writes = summary.has_writes().then_some(Writes { new_files, note, read_back });
    Ok(WorkedOut { summary, rounds, files, writes })
}

/// Tells the table the database's chain, and refuses an endpoint of another.
async fn keep_to_chain(
    scope: &Scope,
    files: &GethFiles,
    table: Option<&PeerTable>,
    endpoint: Option<B256>,
) -> Result<(), Error> {
    if table.is_none() && endpoint.is_none() {
        return Ok(());
    }
    let database = files.database.clone();
    let read = move || Chain::of_geth(&database);
    let Some(chain) = scope.blocking("read chain", read).await?? else { return Ok(()) };
    if let Some(endpoint) = endpoint.filter(|endpoint| *endpoint != chain.genesis()) {
        return Err(Error::OtherChain { endpoint, database: chain.genesis() });
    }
    if let Some(table) = table {
        table.keep_to(chain);
    }
    Ok(())
}

impl Plan {
    pub fn summary(&self) -> &Summary {
        &self.worked.summary
    }

    pub async fn discard(self) -> Result<Summary, Error> {
        let WorkedOut { mut summary, rounds, .. } = self.worked;
        let Rounds { scope, workspace, listed_parts, .. } = rounds;
        summary.left_list =
            scope.blocking("close repair", move || workspace.finish(&listed_parts)).await?;
        summary.decline();
        drop(self.held);
        Ok(summary)
    }

    pub async fn apply(mut self) -> Result<Summary, Error> {
        let scope = self.worked.rounds.scope.clone();
        if let Some(Writes { new_files, note, read_back }) = self.worked.writes.take() {
            let (mut held, options, watcher) = (self.held, self.options.clone(), scope.clone());
            let exchange = move || {
                let swap = new_files
                    .exchange(&mut held, serde_json::json!(note), &|| watcher.is_cancelled())?;
                // The files have new contents, and what was known of their sectors is void.
                let options = Options { disk: Default::default(), ..options };
                let mut files = GethFiles::open_held(held.folder(), &options, Replay::AsTheEngine)?;
                let surroundings = files.surroundings_mut();
                (surroundings.is_ancient_named, surroundings.has_instance_folder) = (true, true);
                files.database.verify_tables(|name| swap.brings(name))?;
                Ok::<_, Error>((held, files, swap))
            };
            let swap;
            (self.held, self.worked.files, swap) =
                scope.blocking("exchange files", exchange).await??;
            let WorkedOut { summary, rounds, files, .. } = &mut self.worked;
            summary.kept = Some(swap.folder().to_owned());
            summary.kept_beside = swap.shelves();
            // The repair is done, and an interruption must not hide its verdict.
            rounds.scope = scope.uncancellable();
            summary.read_back(rounds, files.clone(), read_back).await?;
        }
        let WorkedOut { summary, rounds, files, .. } = &mut self.worked;
        if let Some(start) =
            summary.start.clone().filter(|start| summary.saves_blocks && start.erases() > 0)
        {
            let (files, workspace) = (files.clone(), rounds.workspace.clone());
            let erased = start.block + 1..start.block + 1 + start.erased;
            let save = move || saved_blocks::save(&files, erased, workspace.path());
            summary.saved_blocks = Some(rounds.scope.blocking("save blocks", save).await??);
        }
        let no_state =
            summary.found.no_state.filter(|_| summary.start.is_none() && summary.is_complete());
        let summary = self.discard().await?;
        no_state.map_or(Ok(summary), |reason| Err(Error::NoState(reason)))
    }
}
