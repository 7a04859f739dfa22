//! One repair, from the check to the verdict.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reknit_heal::NodeSource;
use reknit_lsm::{DamageKind, Layer, LayerWriter, Rewrite, Swap};
use reknit_mend::Spare;
use reknit_supervise::Scope;
use reknit_sweep::Scheme;
use tokio::time::Instant;

use super::held::Held;
use super::losses::{self, LostKeys};
use super::mending::{Mending, Rounds};
use super::passes::Pass;
use super::peers::{NewerRoot, Peers};
use super::round::Swept;
use super::spares::{self, Versions};
use super::summary::Summary;
use crate::error::Error;
use crate::files::{Files, GethFiles};
use crate::report::{FaultCounts, Report, Unchecked};
use crate::run::{Checked, check_files};
use crate::setup::Setup;
use crate::survey::records::Records;
use crate::workspace::Workspace;

/// Where to look for what the database itself cannot give.
#[derive(Default)]
#[non_exhaustive]
pub struct Sources {
    /// Stopped geths or their backups, of any engine, scheme and age, or reknit's data directories.
    pub folders: Vec<PathBuf>,
    /// Asked last.
    pub peers: Vec<Arc<dyn NodeSource>>,
    /// For when the peers no longer serve the database's own roots.
    pub newer_root: Option<NewerRoot>,
    /// How long to keep trying a peer that does not answer.
    pub patience: Duration,
}

/// A repair that is worked out, and of which nothing is written yet.
pub struct Plan {
    summary: Summary,
    held: Held,
    rounds: Rounds,
    passes: Vec<Pass>,
    rewrite: Arc<Rewrite>,
}

impl Held {
    /// Checks the database, and works out what to write. It needs a running actix system, and
    /// fails with [`Error::Interrupted`] if `scope` is cancelled.
    pub async fn plan(self, scope: &Scope, setup: Setup, sources: Sources) -> Result<Plan, Error> {
        let began = Instant::now();
        setup.config.check()?;
        let Sources { folders, peers, newer_root, patience } = sources;
        let open = move || open_all(&self, &folders).map(|opened| (self, opened));
        let (held, (files, spares)) = scope.blocking("open databases", open).await??;

        let (datadir, dir) = (setup.datadir.clone(), setup.dir.clone());
        let workers = setup.config.worker_count();
        let Checked { mut report, state, places } =
            check_files(scope, files.clone(), setup, began).await?;
        report.fault_list = None;
        let folder = held.folder().to_owned();
        let open_workspace = move || {
            let workspace = Workspace::open(datadir.as_deref(), &dir, &folder)?;
            workspace.restart(0).map(|_| Arc::new(workspace))
        };
        let workspace = scope.blocking("open workspace", open_workspace).await??;

        let mut mending = Mending {
            patch: Arc::new(Mutex::new(LayerWriter::new(&files.database, &workspace.unfinished()))),
            files,
            spares,
            peers: Peers { sources: peers, newer_root, patience, trouble: Vec::new() },
            layer: Layer::default(),
            written: FaultCounts::default(),
        };
        let mut rounds =
            Rounds { scope: scope.clone(), workspace, workers, listed_parts: BTreeSet::new() };
        let (passes, swept) = match state {
            Some(state) => mending.mend_state(&mut rounds, state, &places).await?,
            None => Default::default(),
        };

        let summarise =
            move || summarise(&held, &mut mending, report).map(|summary| (held, summary));
        let (held, (summary, rewrite)) = scope.blocking("plan files", summarise).await??;
        let mut plan = Plan { summary, held, rounds, passes, rewrite: Arc::new(rewrite) };
        plan.judge(swept);
        Ok(plan)
    }
}

type Opened = (Arc<GethFiles>, Vec<Arc<dyn Spare>>);

/// A mistyped folder is refused before the check, which may take long.
fn open_all(held: &Held, folders: &[PathBuf]) -> Result<Opened, Error> {
    if held.is_unfinished()? {
        return Err(Error::RepairUnfinished);
    }
    let spares: Result<Vec<_>, _> =
        folders.iter().map(|dir| spares::open(dir, held.folder())).collect();
    let mut spares = spares?;
    let files = GethFiles::open_held(held.folder())?;
    spares.push(Arc::new(Versions(files.database.clone())));
    Ok((Arc::new(files), spares))
}

/// All of the summary but what is left, and the plan for the files. Blocks.
fn summarise(
    held: &Held,
    mending: &mut Mending,
    found: Report,
) -> Result<(Summary, Rewrite), Error> {
    let files = mending.files.clone();
    let mut lost = losses::lost_keys(&*files, &found)?;
    lost.extend(held.earlier_losses()?);
    let mut reset = Vec::new();
    let layer = {
        let mut patch = mending.patch.lock().unwrap_or_else(PoisonError::into_inner);
        for (index, marker, value) in losses::resets(&*files, &found)? {
            patch.put(marker, value).map_err(Error::write)?;
            reset.push(index);
        }
        patch.flush().map_err(Error::write)?.clone()
    };
    reset.dedup();
    let rewrite = Rewrite::plan(&files.database, &layer, &found.damage)?;
    let is_log_cut = found.damage.iter().any(|damage| {
        matches!(damage.kind, DamageKind::BadLog | DamageKind::LostLog) && damage.lost.is_some()
    });
    let summary = Summary {
        written: FaultCounts { files: found.faults.files, ..mending.written },
        reset,
        is_log_cut,
        bytes: rewrite.bytes(),
        left: FaultCounts::default(),
        left_findings: Vec::new(),
        left_list: None,
        harmless: 0,
        lost: lost.into_iter().collect(),
        peer_trouble: std::mem::take(&mut mending.peers.trouble),
        not_checked: found.not_checked.clone(),
        kept: None,
        found,
    };
    Ok((summary, rewrite))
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
        let (mut held, rewrite) = (self.held, self.rewrite.clone());
        let note = serde_json::json!(self.summary.lost);
        let watcher = scope.clone();
        let exchange = move || {
            let swap = exchange(&mut held, &rewrite, note, &|| watcher.is_cancelled())?;
            let files = GethFiles::open_held(held.folder())?;
            files.database.verify_tables(|name| swap.brings(name))?;
            Ok::<_, Error>((held, files, swap.folder().to_owned()))
        };
        let (held, files, kept) = scope.blocking("exchange files", exchange).await??;
        self.held = held;
        self.summary.kept = Some(kept);

        let mut swept = Vec::new();
        for pass in self.passes.clone() {
            swept.push(self.rounds.run(files.clone(), pass, None).await?);
        }
        self.judge(swept);
        let damaged: BTreeSet<String> =
            files.damage().into_iter().map(|damage| damage.file).collect();
        self.summary.left.files = damaged.len() as u64;
        for finding in &mut self.summary.left_findings {
            if let Some(account) = finding.fault.account() {
                finding.address = Records(&files).address(account)?;
            }
        }
        self.discard().await
    }

    /// Takes what each pass has left. The last is about the state that geth will start from.
    fn judge(&mut self, mut swept: Vec<Swept>) {
        let last = swept.pop().unwrap_or_default().left;
        let earlier = swept.pop().unwrap_or_default().left.counts();
        let summary = &mut self.summary;
        let mut left = last.counts();
        if summary.found.scheme == Some(Scheme::Path) {
            summary.harmless =
                (earlier.nodes + earlier.codes).saturating_sub(left.nodes + left.codes);
        }
        left.flat += earlier.flat;
        summary.not_checked.retain(|what| *what != Unchecked::BelowHoles);
        if left.nodes > 0 {
            summary.not_checked.insert(0, Unchecked::BelowHoles);
        }
        for kind in &summary.lost {
            match kind {
                LostKeys::Head | LostKeys::Blocks | LostKeys::ChainConfig => left.blocks += 1,
                LostKeys::History => left.history += 1,
                LostKeys::State => left.nodes += 1,
                LostKeys::OldStates | LostKeys::Preimages | LostKeys::Other => {}
            }
        }
        summary.left = left;
        summary.left_findings = last.findings;
    }
}

fn exchange(
    held: &mut Held,
    rewrite: &Rewrite,
    note: serde_json::Value,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Swap, Error> {
    held.lock_for_writing()?;
    Swap::clear_scratch(held.folder()).map_err(Error::write)?;
    if rewrite.is_outdated() {
        return Err(Error::Changed);
    }
    let (needed, free) = (rewrite.bytes(), rewrite.free_bytes()?);
    if needed > free {
        return Err(Error::NoSpace { needed: needed.div_ceil(1_000_000), free: free / 1_000_000 });
    }
    let mut swap = Swap::prepare(rewrite, note, is_cancelled).map_err(Error::write)?;
    swap.finish().map_err(Error::write)?;
    Ok(swap)
}
