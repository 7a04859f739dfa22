//! One check of Fukuii's database: the checksums of every family, then a walk of the state.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, stream};
use reknit_heal::Status;
use reknit_lsm::{Damage, Engine, KeyRange};
use reknit_supervise::Scope;
use reknit_sweep::Scheme;
use tokio::time::Instant;
use tracing::{info, warn};
use xxhash_rust::xxh3::xxh3_64;

use super::database::{Database, NODES};
use super::reader::Reader;
use super::survey::{State, survey};
use crate::counts::{FaultCounts, FlatState, Unchecked};
use crate::error::{Error, NoState};
use crate::holes::{HoleFinder, for_each_fault};
use crate::locate;
use crate::progress::{Progress, Work};
use crate::report::Report;
use crate::setup::{Only, Setup};
use crate::workspace::{Checkpoint, Workspace};

/// The number of the walk among the parts of a check. The scans follow.
pub const WALK_PART: usize = 0;
/// A family is scanned in parts of about this size, by the first byte of the keys.
const SCAN_BYTES: u64 = 256 << 20;
/// The walk costs about this many scans of the nodes.
const WALK_PASSES: u64 = 8;

/// Checks the database in `folder`, unless it is in use.
pub async fn check(scope: &Scope, folder: PathBuf, setup: &Setup) -> Result<Report, Error> {
    locate::ensure_stopped(&folder)?;
    if locate::has_unfinished_repair(&folder)? {
        return Err(Error::RepairUnfinished);
    }
    let report = Check::open(scope, &folder, setup, setup.rescan).await?.conclude().await;
    locate::ensure_stopped(&folder)?;
    report
}

struct Scan {
    family: String,
    range: KeyRange,
    cost: f64,
}

pub struct Check<'a> {
    scope: &'a Scope,
    setup: &'a Setup,
    folder: PathBuf,
    pub fingerprint: u64,
    /// None if RocksDB cannot open it.
    database: Option<Arc<Database>>,
    pub state: Result<State, NoState>,
    pub workspace: Arc<Workspace>,
    checkpoint: Checkpoint,
    resumed: bool,
    began: Instant,
    work: Work,
}

impl<'a> Check<'a> {
    /// Takes over what an interrupted check of the same files found, unless `rescan`.
    pub async fn open(
        scope: &'a Scope,
        folder: &Path,
        setup: &'a Setup,
        rescan: bool,
    ) -> Result<Self, Error> {
        if setup.ancient.is_some() {
            return Err(Error::OnlyForGeth("--ancient"));
        }
        if setup.only == Some(Only::Chain) {
            return Err(Error::OnlyForGeth("--only chain"));
        }
        let began = Instant::now();
        let (folder, datadir, dir) = (folder.to_owned(), setup.datadir.clone(), setup.dir.clone());
        let path = folder.clone();
        let open = move || {
            let fingerprint = reknit_lsm::fingerprint(&path)?;
            let database = Database::open(&path)?;
            let state = database.as_ref().map_or(Ok(Err(NoState::Unopened)), survey)?;
            let workspace = Workspace::open(datadir.as_deref(), &dir, &path)?;
            let subject = format!("{} {fingerprint} {state:?}", env!("CARGO_PKG_VERSION"));
            let subject = xxh3_64(subject.as_bytes());
            let stored = if rescan { None } else { workspace.resume(subject) };
            let resumed = stored.is_some();
            let checkpoint = stored.map_or_else(|| workspace.restart(subject), Ok)?;
            Ok::<_, Error>((fingerprint, database, state, workspace, checkpoint, resumed))
        };
        let (fingerprint, database, state, workspace, mut checkpoint, resumed) =
            scope.blocking("open database", open).await??;
        match &state {
            Ok(state) => info!(mode = ?state.wrapper, root = %state.root, "checking {folder:?}"),
            Err(reason) => info!("checking only the files of {folder:?}, not its state: {reason}"),
        }
        checkpoint.damage.extend(database.as_ref().err().cloned());
        Ok(Self {
            scope,
            setup,
            folder,
            fingerprint,
            database: database.ok().map(Arc::new),
            state,
            workspace: Arc::new(workspace),
            checkpoint,
            resumed,
            began,
            work: Work::default(),
        })
    }

    /// The result of the walk, if there is a state to walk.
    pub async fn run(&mut self) -> Result<Option<reknit_heal::Report>, Error> {
        let result = self.scan_and_walk().await;
        let is_saved = self.save().await && self.workspace.is_kept();
        self.ensure_unchanged()?;
        result.map_err(|error| match error {
            Error::Interrupted { .. } => Error::Interrupted { is_saved },
            other => other,
        })
    }

    async fn scan_and_walk(&mut self) -> Result<Option<reknit_heal::Report>, Error> {
        let Some(database) = self.database.clone() else { return Ok(None) };
        let walk_cost = database.size(NODES).saturating_mul(WALK_PASSES).max(1) as f64;
        self.work.total = walk_cost;
        self.scan(database).await?;
        let Ok(State { root, .. }) = self.state else { return Ok(None) };

        // The healer saves its own queue, which counts only beside a checkpoint.
        self.save().await;
        let finder = self.hole_finder().await?;
        let mut inherited = (!self.resumed).then_some(0.0);
        let observe = |status: &Status| {
            let mut work = self.work;
            work.done += walk_cost * status.percent / 100.0;
            work.inherited += walk_cost * *inherited.get_or_insert(status.percent) / 100.0;
            self.publish(work, status.counts.nodes_read);
        };
        let holes = finder.walk(root, observe).await;
        finder.close().await?;
        holes.map(Some)
    }

    async fn scan(&mut self, database: Arc<Database>) -> Result<(), Error> {
        let scans = (WALK_PART + 1..).zip(plan_scans(&database));
        let (done, left): (Vec<_>, Vec<_>) =
            scans.partition(|(part, _)| self.checkpoint.done.contains(part));
        self.work.inherited = done.iter().map(|(_, scan)| scan.cost).sum();
        self.work.done = self.work.inherited;
        self.work.total += self.work.done + left.iter().map(|(_, scan)| scan.cost).sum::<f64>();

        let scope = self.scope;
        let run = async |(part, Scan { family, range, cost }): (usize, Scan)| {
            let (database, watcher) = (database.clone(), scope.clone());
            let scan = move || database.scan(&family, &range, &mut |_, _| !watcher.is_cancelled());
            scope.blocking("verify checksums", scan).await??;
            if scope.is_cancelled() { Err(Error::INTERRUPTED) } else { Ok((part, cost)) }
        };
        let mut ended =
            stream::iter(left).map(run).buffer_unordered(self.setup.config.worker_count());
        let mut saved = Instant::now();
        while let Some(result) = ended.next().await {
            let (part, cost) = result?;
            self.checkpoint.done.insert(part);
            self.work.done += cost;
            self.publish(self.work, 0);
            if saved.elapsed() >= self.setup.config.save_interval {
                self.save().await;
                saved = Instant::now();
            }
        }
        Ok(())
    }

    /// A finder that carries on from where the check's walk ended.
    pub async fn hole_finder(&self) -> Result<HoleFinder, Error> {
        let workspace = self.workspace.clone();
        let datadir = move || workspace.healer_datadir();
        let reader = Arc::new(self.reader()?);
        HoleFinder::open(self.scope, datadir, reader, self.setup.config.worker_count()).await
    }

    fn reader(&self) -> Result<Reader, Error> {
        let wrapper = self.state.map_err(Error::NoState)?.wrapper;
        let database = self.database.clone().ok_or(Error::NoState(NoState::Unopened))?;
        Ok(Reader { database, wrapper })
    }

    /// What is wrong, given the result of a walk. Its faults replace those that were listed.
    pub async fn report(&mut self, walk: Option<&reknit_heal::Report>) -> Result<Report, Error> {
        if let Some(walk) = walk.cloned() {
            let (reader, workspace) = (self.reader()?, self.workspace.clone());
            let list = move || {
                let mut recorder = workspace.recorder(WALK_PART);
                let unnamed = for_each_fault(&reader, &walk, |fault| recorder.record(fault))?;
                let mut tally = recorder.close();
                tally.add_unnamed_holes(unnamed);
                Ok::<_, Error>(tally)
            };
            self.checkpoint.tally = self.scope.blocking("list holes", list).await??;
        }
        let damage = self.damage().to_vec();
        if let Some(reason) = self.state.err().filter(|_| damage.is_empty()) {
            return Err(Error::NoState(reason));
        }
        let faults = self.faults();
        let mut not_checked = vec![Unchecked::Flat, Unchecked::Blocks, Unchecked::OldStates];
        if self.state.is_err() {
            not_checked[0] = Unchecked::State;
        } else if faults.nodes > 0 {
            not_checked.insert(0, Unchecked::BelowHoles);
        }
        let state = self.state.ok();
        let nodes_read = walk.map_or(0, |walk| walk.counts.nodes_read);
        let progress = Progress { percent: 100.0, seconds_left: Some(0), nodes_read, faults };
        self.setup.progress.send_replace(progress);
        Ok(Report {
            database: self.folder.clone(),
            client: "fukuii",
            start: None,
            side_files: Vec::new(),
            unknown: Vec::new(),
            engine: Engine::RocksDb,
            scheme: state.map(|_| Scheme::Hash),
            root: state.map(|state| state.root),
            no_state: self.state.err(),
            rewind: None,
            chain: None,
            flat_state: state.map(|_| FlatState::Absent),
            resumed: self.resumed,
            nodes_read,
            seconds: self.began.elapsed().as_secs_f64(),
            faults,
            findings: self.checkpoint.tally.findings.clone(),
            damage,
            fault_list: None,
            unlisted: self.checkpoint.tally.unlisted,
            out_of_reach: 0,
            not_checked,
        })
    }

    /// Runs it to its verdict. The next check starts afresh.
    pub async fn conclude(mut self) -> Result<Report, Error> {
        let walk = self.run().await?;
        let report = self.report(walk.as_ref()).await;
        let workspace = self.workspace.clone();
        let finish = move || workspace.finish(&[WALK_PART].into());
        let fault_list = self.scope.blocking("close check", finish).await?;
        Ok(Report { fault_list, ..report? })
    }

    fn ensure_unchanged(&self) -> Result<(), Error> {
        let is_same = reknit_lsm::fingerprint(&self.folder)? == self.fingerprint;
        if is_same { Ok(()) } else { Err(Error::Changed) }
    }

    /// One entry for each file, with what reads have met so far.
    fn damage(&mut self) -> &[Damage] {
        let known = &mut self.checkpoint.damage;
        known.splice(..0, self.database.iter().flat_map(|database| database.damage()));
        known.sort_by(|a, b| a.file.cmp(&b.file));
        known.dedup_by(|a, b| a.file == b.file);
        known
    }

    fn faults(&self) -> FaultCounts {
        FaultCounts { files: self.checkpoint.damage.len() as u64, ..self.checkpoint.tally.counts() }
    }

    fn publish(&self, work: Work, nodes_read: u64) {
        self.setup.progress.send_replace(Progress {
            percent: work.percent(),
            seconds_left: work.seconds_left(self.began.elapsed()),
            nodes_read,
            faults: self.faults(),
        });
    }

    /// Whether it worked. If not, the check goes on.
    async fn save(&mut self) -> bool {
        self.damage();
        let (workspace, checkpoint) = (self.workspace.clone(), self.checkpoint.clone());
        let save = move || workspace.save(&checkpoint).map_err(Error::from);
        let result = self.scope.blocking("save check", save).await.map_err(Error::from).flatten();
        result.inspect_err(|error| warn!(%error, "the check's progress is not saved")).is_ok()
    }
}

fn plan_scans(database: &Database) -> Vec<Scan> {
    let mut scans = Vec::new();
    for family in &database.families {
        let size = database.size(family);
        let parts = size.div_ceil(SCAN_BYTES).clamp(1, 256);
        // An empty key leaves its end of the range open.
        let bound = |part: u64| match part % parts {
            0 => Vec::new(),
            part => vec![(part * 256 / parts) as u8],
        };
        scans.extend((0..parts).map(|part| Scan {
            family: family.clone(),
            range: KeyRange { from: bound(part), to: bound(part + 1) },
            cost: (size / parts) as f64,
        }));
    }
    scans
}
