//! One repair, from the check to the verdict.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reknit_devp2p::{Chain, PeerTable};
use reknit_heal::NodeSource;
use reknit_lsm::{DamageKind, Layer, Rewrite};
use reknit_supervise::Scope;
use reknit_trie::B256;
use tokio::time::Instant;

use super::chain::{BlockSources, ChainRepair, Remote};
use super::exchange::NewFiles;
use super::head::HeadRepair;
use super::held::Held;
use super::losses;
use super::mending::{Mended, Mending, Rounds};
use super::passes::Pass;
use super::patch::Patch;
use super::peers::{NewerRoot, Peers};
use super::spares::{Spares, Versions};
use super::summary::Summary;
use crate::chain::Recheck;
use crate::error::{Error, NoState};
use crate::files::GethFiles;
use crate::places::Places;
use crate::report::{FaultCounts, Report, Unchecked};
use crate::run::{Checked, check_files};
use crate::setup::{Only, Setup};
use crate::survey::{State, survey};
use crate::workspace::Workspace;

/// Where to look for what the database itself cannot give.
#[derive(Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stopped geths or their backups, of any engine, scheme and age, their folders `ancient`
    /// alone, or reknit's data directories.
    pub folders: Vec<PathBuf>,
    /// Asked last, for nodes and code.
    pub peers: Vec<Arc<dyn NodeSource>>,
    /// Ethereum clients, asked last for blocks too. The repair keeps them to the database's chain.
    pub peer_table: Option<PeerTable>,
    /// For when `peers` no longer serve the database's own roots. The table finds its own.
    pub newer_root: Option<NewerRoot>,
    /// The first block of the chain that gives `newer_root`. Another chain than the database's is
    /// an error.
    pub newer_root_genesis: Option<B256>,
    /// How long to keep trying a peer that does not answer.
    pub patience: Duration,
    /// Whether to take pruned bodies and receipts for lost ones. geth erases them all, and starts
    /// as if it were pruned, if it finds no index of them.
    pub restores_pruned: bool,
}

/// A repair that is worked out, and of which nothing is written yet.
pub struct Plan {
    summary: Summary,
    held: Held,
    ancient: Option<PathBuf>,
    rounds: Rounds,
    passes: Vec<Pass>,
    recheck: Option<Recheck>,
    restores_pruned: bool,
    new_files: Arc<NewFiles>,
}

impl Held {
    pub(super) async fn plan_for_geth(
        self,
        scope: &Scope,
        setup: Setup,
        sources: Sources,
    ) -> Result<Plan, Error> {
        let began = Instant::now();
        setup.config.check()?;
        let Sources { folders, peer_table, patience, restores_pruned, .. } = sources;
        let peers = Peers::new(sources.peers, peer_table.clone(), sources.newer_root, patience);
        let has_sources = !folders.is_empty() || peers.has_any();
        let (ancient, only) = (setup.ancient.clone(), setup.only);
        let named = ancient.clone();
        let open = move || open_all(&self, named.as_deref(), &folders).map(|all| (self, all));
        let (held, (files, spares)) = scope.blocking("open databases", open).await??;
        keep_to_chain(scope, &files, peer_table.as_ref(), sources.newer_root_genesis).await?;
        let (checked, mut rounds) = check(scope, &held, files.clone(), setup, began).await?;
        let Checked { mut report, mut state, mut places, chain } = checked;

        let mut mending = Mending {
            patch: Patch::new(&files.database, &rounds.workspace.unfinished()),
            files: files.clone(),
            spares: spares.states,
            peers,
            layer: Layer::default(),
            written: FaultCounts::default(),
        };
        let mut repair = None;
        if let Some(chain) = chain {
            let remote = Remote::new(scope, peer_table, patience);
            let sources = BlockSources { copies: spares.blocks, remote, restores_pruned };
            repair = Some(ChainRepair::new(&mut mending, &rounds, chain, sources).await?);
            if only != Some(Only::Chain) && state.is_none() {
                state = find_hidden_state(scope, &mending, &mut report).await?;
                places = Places::all();
            }
        }
        let mut mended = Mended::default();
        if let Some(state) = &state {
            mended = mending.mend_state(&mut rounds, state.clone(), &places).await?;
            if let Some(chain) = &mut repair {
                let head = HeadRepair { mending: &mut mending, rounds: &mut rounds, chain, state };
                mended = head.run(has_sources).await?.unwrap_or(mended);
            }
        }

        let Mended { passes, swept } = mended;
        let recheck = repair.as_ref().map(|repair| repair.recheck.clone());
        let summarise = move || {
            let mut summary = summarise(&held, &files, &mut mending, report, repair.as_ref())?;
            summary.judge(swept, repair.as_ref().map(|repair| (&repair.survey, &repair.left)));
            let engine =
                Rewrite::plan(&files.database, &mending.patch.flush()?, &summary.found.damage)?;
            let new_files = NewFiles { engine, annexes: repair.map(|repair| repair.annexes) };
            summary.bytes = new_files.bytes();
            Ok::<_, Error>((held, summary, Arc::new(new_files)))
        };
        let (held, summary, new_files) = scope.blocking("plan files", summarise).await??;
        Ok(Plan { summary, held, ancient, rounds, passes, recheck, restores_pruned, new_files })
    }
}

/// A mistyped folder is refused before the check, which may take long.
fn open_all(
    held: &Held,
    ancient: Option<&Path>,
    folders: &[PathBuf],
) -> Result<(Arc<GethFiles>, Spares), Error> {
    if held.is_unfinished()? {
        return Err(Error::RepairUnfinished);
    }
    let mut spares = Spares::open(folders, held.folder())?;
    let files = GethFiles::open_held(held.folder(), ancient)?;
    spares.states.push(Arc::new(Versions(files.database.clone())));
    Ok((Arc::new(files), spares))
}

/// Tells the table the database's chain, and refuses an endpoint of another.
async fn keep_to_chain(
    scope: &Scope,
    files: &Arc<GethFiles>,
    table: Option<&PeerTable>,
    endpoint: Option<B256>,
) -> Result<(), Error> {
    if table.is_none() && endpoint.is_none() {
        return Ok(());
    }
    let files = files.clone();
    let read = move || Chain::of_geth(&files.database);
    let Some(chain) = scope.blocking("read chain", read).await?? else { return Ok(()) };
    if let Some(endpoint) = endpoint.filter(|endpoint| *endpoint != chain.genesis()) {
        return Err(Error::OtherChain { endpoint, database: chain.genesis() });
    }
    if let Some(table) = table {
        table.keep_to(chain);
    }
    Ok(())
}

/// The repair then takes over the check's workspace.
async fn check(
    scope: &Scope,
    held: &Held,
    files: Arc<GethFiles>,
    setup: Setup,
    began: Instant,
) -> Result<(Checked, Rounds), Error> {
    let (datadir, dir) = (setup.datadir.clone(), setup.dir.clone());
    let workers = setup.config.worker_count();
    let mut checked = check_files(scope, files, setup, began).await?;
    checked.report.fault_list = None;
    let folder = held.folder().to_owned();
    let open_workspace = move || {
        let workspace = Workspace::open(datadir.as_deref(), &dir, &folder)?;
        workspace.restart(0).map(|_| Arc::new(workspace))
    };
    let workspace = scope.blocking("open workspace", open_workspace).await??;
    let rounds = Rounds { scope: scope.clone(), workspace, workers, listed_parts: BTreeSet::new() };
    Ok((checked, rounds))
}

/// The state that a lost pointer or header kept the check from finding.
async fn find_hidden_state(
    scope: &Scope,
    mending: &Mending,
    report: &mut Report,
) -> Result<Option<State>, Error> {
    if !matches!(report.no_state, Some(NoState::NoChain | NoState::NoHeader)) {
        return Ok(None);
    }
    let files = mending.files.with(&mending.layer);
    let Ok(state) = scope.blocking("survey state", move || survey(&files)).await?? else {
        return Ok(None);
    };
    (report.scheme, report.root) = (Some(state.scheme), Some(state.root));
    (report.no_state, report.flat_state) = (None, Some(state.flat_state));
    report.not_checked.retain(|what| *what != Unchecked::State);
    report.not_checked.splice(..0, state.flat.is_none().then_some(Unchecked::Flat));
    Ok(Some(state))
}

/// All of the summary but its size and what is left. Blocks.
fn summarise(
    held: &Held,
    files: &GethFiles,
    mending: &mut Mending,
    found: Report,
    chain: Option<&ChainRepair>,
) -> Result<Summary, Error> {
    let mut lost = losses::lost_keys(files, &found)?;
    lost.extend(held.earlier_losses()?);
    if found.chain.is_some() {
        lost = lost.into_iter().filter_map(losses::once_chain_is_checked).collect();
    }
    let mut reset = Vec::new();
    for (index, marker, value) in losses::resets(files, &found)? {
        mending.patch.put(marker, value)?;
        reset.push(index);
    }
    reset.dedup();
    let is_log_cut = found.damage.iter().any(|damage| {
        matches!(damage.kind, DamageKind::BadLog | DamageKind::LostLog) && damage.lost.is_some()
    });
    let mut written = FaultCounts { files: found.faults.files, ..mending.written };
    if let Some(chain) = chain {
        let left = chain.survey.counts(&chain.left);
        written.blocks = found.faults.blocks.saturating_sub(left.blocks);
        written.history = found.faults.history.saturating_sub(left.history);
    }
    Ok(Summary {
        written,
        steps: chain.map(|chain| chain.steps.clone()).unwrap_or_default(),
        reset,
        is_log_cut,
        bytes: 0,
        left: FaultCounts::default(),
        left_findings: Vec::new(),
        left_chain: Vec::new(),
        left_list: None,
        unrestored: chain.map_or(0, |chain| chain.unrestored),
        rewind: found.rewind,
        harmless: 0,
        lost: lost.into_iter().collect(),
        peer_trouble: mending.peers.troubles(),
        has_useful_peer: mending.peers.has_any(),
        discovery: mending.peers.census(),
        not_checked: found.not_checked.clone(),
        kept: None,
        kept_beside: Vec::new(),
        found,
    })
}

impl Plan {
    /// What it will write, and what will be left.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Writes nothing, and releases the database.
    pub async fn discard(self) -> Result<Summary, Error> {
        let Self { mut summary, rounds, held, .. } = self;
        let Rounds { scope, workspace, listed_parts, .. } = rounds;
        summary.left_list =
            scope.blocking("close repair", move || workspace.finish(&listed_parts)).await?;
        drop(held);
        Ok(summary)
    }

    /// Exchanges the files, and checks the new ones and every place that had a fault.
    pub async fn apply(mut self) -> Result<Summary, Error> {
        let scope = self.rounds.scope.clone();
        let (mut held, new_files) = (self.held, self.new_files.clone());
        let (note, ancient) = (serde_json::json!(self.summary.lost), self.ancient.clone());
        let watcher = scope.clone();
        let exchange = move || {
            let swap = new_files.exchange(&mut held, note, &|| watcher.is_cancelled())?;
            let files = GethFiles::open_held(held.folder(), ancient.as_deref())?;
            files.database.verify_tables(|name| swap.brings(name))?;
            Ok::<_, Error>((held, files, swap))
        };
        let (held, files, swap) = scope.blocking("exchange files", exchange).await??;
        self.held = held;
        self.summary.kept = Some(swap.folder().to_owned());
        self.summary.kept_beside = swap.shelves();

        let (passes, recheck) = (std::mem::take(&mut self.passes), self.recheck.take());
        self.summary
            .read_back(&mut self.rounds, files, passes, recheck, self.restores_pruned)
            .await?;
        self.discard().await
    }
}
