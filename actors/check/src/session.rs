//! Keeps account of one check: what is done, what was found, and what that amounts to.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reknit_chain::{ChainConfig, Index, Profile};
use reknit_lsm::Damage;
use reknit_sweep::{CodeIndex, Scheme};
use tracing::info;
use xxhash_rust::xxh3::xxh3_64;

use crate::chain::{ChainFound, ChainSurvey, Inspection, inspect};
use crate::counts::{FaultCounts, FlatState, Unchecked};
use crate::error::{Error, NoState};
use crate::files::Files;
use crate::job::{Found, Job, Shared};
use crate::locate;
use crate::places::Places;
use crate::plan::Plan;
use crate::progress::{Progress, Work};
use crate::report::Report;
use crate::setup::{Only, Setup};
use crate::survey::Survey;
use crate::survey::records::Records;
use crate::task::Task;
use crate::workspace::{Checkpoint, Workspace};

/// How many unknown files are named.
const MAX_UNKNOWN_FILES: usize = 20;

/// A report, and what a repair needs besides.
pub struct Checked {
    pub report: Report,
    pub places: Places,
    pub chain: Option<(ChainSurvey, ChainFound)>,
}

/// The parts of a check are the plan's tasks, by their numbers, and then the healer's walk.
pub struct Session {
    pub shared: Arc<Shared>,
    survey: Survey,
    plan: Plan,
    fingerprint: u64,
    checkpoint: Checkpoint,
    resumed: bool,
    work: Work,
    nodes_read: u64,
    codes: CodeIndex,
}

impl Session {
    /// Surveys and plans, and takes over what an interrupted check of the same files found. Blocks.
    pub fn open(files: Arc<dyn Files>, setup: &Setup) -> Result<Self, Error> {
        let fingerprint = files.fingerprint();
        let Inspection { state: survey, chain } = inspect(&*files, setup.only)?;
        let folder = files.folder();
        match &survey {
            Ok(state) => info!(scheme = ?state.scheme, root = %state.root, "checking {folder:?}"),
            Err(reason) => info!("checking {folder:?}, but not its state: {reason}"),
        }
        let state = survey.clone().ok().filter(|_| setup.only != Some(Only::Chain));
        let mut plan = Plan::new(&*files, state.as_ref(), chain.is_some());
        chain.iter().try_for_each(|chain| plan.add_chain(&*files, chain))?;
        let claims = chain.as_ref().map(|chain| &chain.indexes);
        let replay = format!("{:?}", files.replay());
        let subject = (env!("CARGO_PKG_VERSION"), fingerprint, replay, &survey, claims, &plan);
        let subject = xxh3_64(&serde_json::to_vec(&subject).expect("these have only plain fields"));

        let workspace = Workspace::open(setup.datadir.as_deref(), &setup.dir, folder)?;
        let stored = if setup.rescan { None } else { workspace.resume(subject) };
        let resumed = stored.is_some();
        let checkpoint = stored.map_or_else(|| workspace.restart(subject), Ok)?;
        let shared = Shared {
            files,
            state,
            chain,
            workspace,
            codes: OnceLock::new(),
            holes: OnceLock::new(),
        };
        let mut session = Self {
            shared: Arc::new(shared),
            survey,
            plan,
            fingerprint,
            checkpoint,
            resumed,
            work: Work::default(),
            nodes_read: 0,
            codes: CodeIndex::default(),
        };
        session.work.total = (0..=session.walk_part()).map(|part| session.cost(part)).sum();
        session.work.done = session.checkpoint.done.iter().map(|part| session.cost(*part)).sum();
        session.work.inherited = session.work.done;
        if resumed {
            info!("resuming an interrupted check at {:.1}%", session.work.percent());
        }
        Ok(session)
    }

    /// The jobs that are left of those that read the state, or of those that come before them.
    pub fn jobs(&self, reads_state: bool) -> Vec<Job> {
        let is_left = |part: &usize| !self.checkpoint.done.contains(part);
        let tasks = self.plan.tasks.iter().map(|(task, _)| *task).enumerate();
        let needs_codes =
            tasks.clone().any(|(part, task)| is_left(&part) && matches!(task, Task::Sweep(_)));
        let job = |(part, task): (usize, Task)| {
            let part = Some(part).filter(is_left);
            let is_needed = part.is_some() || needs_codes && matches!(task, Task::Codes(_));
            is_needed.then(|| Job { shared: self.shared.clone(), task, part })
        };
        tasks.filter(|(_, task)| task.reads_state() == reads_state).filter_map(job).collect()
    }

    /// The number of the healer's walk, if that is still to do.
    pub fn walk_left(&self) -> Option<usize> {
        let part = self.walk_part();
        (self.plan.walk_cost > 0 && !self.checkpoint.done.contains(&part)).then_some(part)
    }

    pub fn record(&mut self, part: Option<usize>, found: Found) {
        self.codes.merge(found.codes);
        let Some(part) = part else { return };
        self.checkpoint.done.insert(part);
        self.checkpoint.tally.merge(found.tally);
        self.checkpoint.places.merge(&found.places);
        self.checkpoint.chain.merge(&found.chain);
        self.work.done += self.cost(part);
        self.nodes_read += found.nodes_read;
    }

    /// Hands the codes that have been read to the jobs that read the state.
    pub fn share_codes(&mut self) {
        self.shared.codes.get_or_init(|| std::mem::take(&mut self.codes));
    }

    /// The walk shares the holes that it names. Of an earlier run's, only their number is known.
    pub fn share_lack_of_holes(&self) {
        if self.checkpoint.tally.counts().nodes == 0 {
            self.shared.holes.get_or_init(Default::default);
        }
    }

    /// With the damage to the files that reads have met so far.
    pub fn checkpoint(&mut self) -> &Checkpoint {
        let known = &mut self.checkpoint.damage;
        // The reader's entry comes first, and so stays: its range may have widened.
        known.splice(..0, self.shared.files.damage());
        let place = |damage: &Damage| (damage.file.clone(), damage.offset, damage.kind);
        known.sort_by_cached_key(place);
        known.dedup_by_key(|damage| place(damage));
        self.checkpoint.unknown_keys.extend(self.shared.files.unknown_keys());
        &self.checkpoint
    }

    pub fn progress(&self, elapsed: Duration) -> Progress {
        self.progress_of(self.work, elapsed)
    }

    /// While the healer walks. `percent` is its own estimate, which was `inherited` at its start.
    pub fn walk_progress(&self, percent: f64, inherited: f64, elapsed: Duration) -> Progress {
        let mut work = self.work;
        work.done += self.plan.walk_cost as f64 * percent / 100.0;
        work.inherited += self.plan.walk_cost as f64 * inherited / 100.0;
        self.progress_of(work, elapsed)
    }

    pub fn is_resumed(&self) -> bool {
        self.resumed
    }

    /// Fails if the database is in use or has been written to, which voids all that was found.
    pub fn ensure_unchanged(&self) -> Result<(), Error> {
        let files = &self.shared.files;
        if files.replay().is_none() {
            locate::ensure_stopped(files.folder())?;
        }
        if files.fingerprint() == self.fingerprint { Ok(()) } else { Err(Error::Changed) }
    }

    /// Gives the verdict, once every part is done. Blocks.
    pub fn close(
        mut self,
        elapsed: Duration,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Checked, Error> {
        let shared = self.shared.clone();
        let (files, chain) = (&*shared.files, shared.chain.as_ref());
        if let Some(chain) = chain {
            chain.conclude(files, &mut self.checkpoint.chain, is_cancelled)?;
        }
        // Flat values that are known to be wrong also keep the flat state from hashing to its root.
        if self.checkpoint.tally.counts().flat > 0 {
            self.checkpoint.chain.indexes.remove(&Index::FlatState);
        }
        let mut findings = std::mem::take(&mut self.checkpoint.tally.findings);
        Records(files).add_addresses(&mut findings)?;
        let damage = self.checkpoint().damage.clone();
        let fault_list = shared.workspace.finish(&self.checkpoint.done);
        self.ensure_unchanged()?;

        let mut faults = self.faults();
        let start = chain.map(|chain| chain.start.clone());
        start.iter().for_each(|start| faults.account_for(start));
        let no_state = self.survey.as_ref().err().copied();
        if let Some(reason) = no_state.filter(|_| faults.is_zero()) {
            return Err(Error::NoState(reason));
        }
        // Under the flag of a snap sync, only a state that proves whole is known not to be one.
        let has_holes = !self.checkpoint.tally.counts().is_zero() || shared.state.is_none();
        if chain.is_some_and(|chain| chain.has_sync_flag) && has_holes && damage.is_empty() {
            return Err(Error::NoState(NoState::FirstSync));
        }

        let state = self.survey.as_ref().ok();
        let unknown = self.unknown()?;
        let report = Report {
            database: files.folder().to_owned(),
            client: files.ancient().profile.name,
            engine: files.engine(),
            scheme: state.map(|state| state.scheme),
            root: state.map(|state| state.root),
            no_state,
            rewind: start.as_ref().map(|start| start.rewind).filter(|blocks| *blocks > 0),
            start,
            flat_state: self.flat_state(),
            resumed: self.resumed,
            nodes_read: self.nodes_read,
            seconds: elapsed.as_secs_f64(),
            faults,
            findings,
            damage,
            fault_list,
            unlisted: self.checkpoint.tally.unlisted,
            out_of_reach: if faults.nodes > 0 { self.checkpoint.tally.hidden } else { 0 },
            chain: chain.map(|chain| chain.report(&self.checkpoint.chain)),
            side_files: files.surroundings().side_files.clone(),
            not_checked: self.not_checked(!unknown.is_empty()),
            unknown,
        };
        let Checkpoint { places, chain: found, .. } = self.checkpoint;
        Ok(Checked { report, places, chain: chain.cloned().zip(Some(found)) })
    }

    /// The keys, files and settings that no known client has.
    fn unknown(&self) -> Result<Vec<String>, Error> {
        let files = &*self.shared.files;
        let paths = files.surroundings().unknown_files.iter().take(MAX_UNKNOWN_FILES);
        let mut unknown: Vec<String> = paths.map(|path| format!("{path:?}")).collect();
        unknown.extend(self.checkpoint.unknown_keys.iter().cloned());
        if let Some(config) =
            ChainConfig::first_in(files)?.filter(|own| Profile::of_config(own).is_none())
        {
            let sections = config.unknown_sections().into_iter();
            unknown.extend(sections.map(|name| format!("the configuration's section {name:?}")));
        }
        Ok(unknown)
    }

    fn flat_state(&self) -> Option<FlatState> {
        let state = self.shared.state.as_ref()?;
        let has_holes_of_its_own =
            self.checkpoint.tally.hidden > 0 && self.checkpoint.tally.counts().nodes == 0;
        Some(match state.scheme {
            Scheme::Hash if has_holes_of_its_own => FlatState::OtherRoot,
            _ => state.flat_state,
        })
    }

    fn not_checked(&self, has_unknown: bool) -> Vec<Unchecked> {
        let mut unchecked = Vec::new();
        if self.checkpoint.tally.counts().nodes > 0 {
            unchecked.push(Unchecked::BelowHoles);
        }
        match self.flat_state() {
            None => unchecked.push(Unchecked::State),
            Some(FlatState::Checked) => {}
            Some(_) => unchecked.push(Unchecked::Flat),
        }
        match &self.shared.chain {
            Some(chain) => unchecked.extend(chain.not_checked(&self.checkpoint.chain)),
            None => unchecked.extend([
                Unchecked::Journal,
                Unchecked::Blocks,
                Unchecked::History,
                Unchecked::Indexes,
            ]),
        }
        if has_unknown {
            unchecked.push(Unchecked::Unknown);
        }
        unchecked
    }

    fn faults(&self) -> FaultCounts {
        let files: BTreeSet<_> = self.checkpoint.damage.iter().map(|damage| &damage.file).collect();
        let mut faults =
            FaultCounts { files: files.len() as u64, ..self.checkpoint.tally.counts() };
        if let Some(chain) = &self.shared.chain {
            faults.add(chain.list(&self.checkpoint.chain).counts);
            faults.metadata += self.shared.files.surroundings().side_files.len() as u64;
        }
        faults
    }

    fn progress_of(&self, work: Work, elapsed: Duration) -> Progress {
        Progress {
            percent: work.percent(),
            seconds_left: work.seconds_left(elapsed),
            nodes_read: self.nodes_read,
            faults: self.faults(),
        }
    }

    fn walk_part(&self) -> usize {
        self.plan.tasks.len()
    }

    fn cost(&self, part: usize) -> f64 {
        self.plan.tasks.get(part).map_or(self.plan.walk_cost, |(_, cost)| *cost) as f64
    }
}
