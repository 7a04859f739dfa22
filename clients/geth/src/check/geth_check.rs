//! The check of a geth's files, as the driver runs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_chain::Index;
use reknit_driver::{
    Check, Damage, Engine, Error, FaultCounts, Focus, Only, Report, Setup, Stage, TaskContext,
    TaskOutput,
};
use reknit_kv::CancellationToken;
use reknit_lsm::Database;
use reknit_sweep::Scheme;
use serde::Serialize;
use tracing::info;

use super::diagnosis::Diagnosis;
use super::found::Found;
use super::quick;
use super::task_list::TaskList;
use super::tasks::TaskRunner;
use super::verdict;
use super::walk::HashWalk;
use crate::chain::inspection::{Contents, inspect};
use crate::files::Files;
use crate::inspect::records::Records;
use crate::inspect::state::InspectedState;
use crate::task::Task;

pub struct GethCheck {
    /// The state on disk, even if it is left out on request.
    state: InspectedState,
    runner: Arc<TaskRunner>,
    focus: Option<Focus>,
}

impl GethCheck {
    /// Works out what the files should hold. Blocks.
    pub fn open(files: Arc<dyn Files>, setup: &Setup) -> Result<Self, Error> {
        let only = setup.only;
        let Contents { state, chain } = inspect(&*files, only)?;
        let focus = quick::find_focus(&*files, setup, chain.as_ref())?;
        let folder = files.folder();
        match &state {
            // A live check opens its tree of links several times.
            _ if setup.live => {}
            Ok(state) => info!(scheme = ?state.scheme, root = %state.root, "checking {folder:?}"),
            Err(reason) => info!("checking {folder:?}, but not its state: {reason}"),
        }
        let to_read = if only == Some(Only::Chain) { None } else { state.clone().ok() };
        Ok(Self { state, runner: Arc::new(TaskRunner::new(files, to_read, chain)), focus })
    }
}

impl Check for GethCheck {
    type Task = Task;
    type Findings = Found;
    type Diagnosis = Diagnosis;

    /// The codes, the chain and the outlines come first, then the hash scheme's descent, and then the sweeps, which
    /// use the codes and the holes.
    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        let TaskRunner { files, state, chain, .. } = &*self.runner;
        if let Some(focus) = &self.focus {
            let Some(chain) = chain else { return Ok(Vec::new()) };
            let tasks = quick::tasks(&**files, state.as_ref(), chain, focus)?.into_iter();
            let tasks = tasks.map(|what| reknit_driver::Task::new(what, 1));
            let (sweeps, others) = tasks.partition(|task| task.what.reads_state());
            return Ok(vec![Stage::Tasks(others), Stage::Tasks(sweeps)]);
        }
        let mut list = TaskList::new(&**files, state.as_ref(), chain.is_some());
        if let Some(chain) = chain {
            list.add_chain(&**files, chain)?;
        }
        let is_path_scheme = state.as_ref().is_some_and(|state| state.scheme == Scheme::Path);
        let tasks = list.tasks.into_iter().map(|(what, cost)| {
            let fills_cache = is_path_scheme && matches!(what, Task::Codes(_));
            reknit_driver::Task { what, cost, fills_cache }
        });
        let (sweeps, others) = tasks.partition(|task| task.what.reads_state());
        let mut stages = vec![Stage::Tasks(others)];
        if let Some(state) = state
            && state.scheme == Scheme::Hash
        {
            let (runner, root, cost) = (self.runner.clone(), state.root, list.walk_cost);
            stages.push(Stage::Walk(Box::new(HashWalk { runner, root, cost })));
        }
        stages.push(Stage::Tasks(sweeps));
        Ok(stages)
    }

    fn subject(&self) -> impl Serialize {
        let indexes = self.runner.chain.as_ref().map(|chain| &chain.indexes);
        (format!("{:?}", self.runner.files.replay()), &self.state, indexes)
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.runner.files.fingerprint())
    }

    fn engine(&self) -> Engine {
        self.runner.files.engine()
    }

    fn focus(&self) -> Option<&Focus> {
        self.focus.as_ref()
    }

    fn databases(&self) -> Vec<&Database> {
        Vec::from_iter(self.runner.files.database())
    }

    fn reads_other_files(&self, task: Task) -> bool {
        let chain = self.runner.chain.as_ref().and_then(|inspection| inspection.chain.as_ref());
        match task {
            Task::Blocks(start, _) => chain.is_some_and(|chain| start < chain.frozen),
            Task::History(..) | Task::Journal(_) | Task::JournalId | Task::Rollback => true,
            _ => false,
        }
    }

    fn run_task(
        &self,
        task: Task,
        context: TaskContext<'_, Found>,
    ) -> Result<TaskOutput<Found>, Error> {
        self.runner.run(task, context)
    }

    fn damage(&self) -> Vec<Damage> {
        self.runner.files.damage()
    }

    fn recall(&self, damage: &[Damage]) {
        self.runner.files.recall(damage);
    }

    fn unknown_keys(&self) -> BTreeSet<String> {
        self.runner.files.unknown_keys()
    }

    fn count_faults(&self, found: &Found) -> FaultCounts {
        let mut faults = found.tally.counts();
        if let Some(chain) = &self.runner.chain {
            faults += chain.list(&found.chain).counts;
            faults.metadata += self.runner.files.surroundings().side_files.len() as u64;
        }
        faults
    }

    fn finish_reading(&self, found: &mut Found, cancel: &CancellationToken) -> Result<(), Error> {
        let files = &*self.runner.files;
        if let Some(chain) = &self.runner.chain {
            chain.conclude(files, &mut found.chain, cancel)?;
        }
        // Flat values that are known to be wrong also keep the flat state from hashing to its root.
        if found.tally.counts().flat > 0 {
            found.chain.indexes.remove(&Index::FlatState);
        }
        Records(files).add_addresses(&mut found.tally.findings)
    }

    fn judge(&self, found: Found, report: &mut Report) -> Result<Diagnosis, Error> {
        verdict::judge(&self.runner, &self.state, found, report)
    }
}
