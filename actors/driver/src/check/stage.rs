//! How a client cuts a check into stages and tasks, and judges what they find.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_kv::CancellationToken;
use reknit_lsm::{Damage, Database, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::focus::Focus;
use super::proofs::Proofs;
use crate::counts::FaultCounts;
use crate::error::Error;
use crate::fault_list::FaultList;
use crate::report::Report;
use crate::session::Session;
use crate::workspace::Workspace;

/// The check of one node's files, which are open. Its methods may block, but for `count_faults`,
/// `damage` and `unknown_keys`.
pub trait Check: Send + Sync + Sized + 'static {
    /// Says what one task is to read.
    type Task: Copy + Serialize + Send + Unpin + 'static;
    /// What tasks find.
    type Findings: Findings;
    /// What a repair needs to know besides the report.
    type Diagnosis: Send + 'static;

    /// The stages, in order. They must follow from the files alone, so that a resumed check gets
    /// the same ones.
    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error>;

    /// Whatever else decides what the tasks find. A checkpoint is void once this has changed.
    fn subject(&self) -> impl Serialize;

    /// A digest that changes whenever the client writes to its files.
    fn fingerprint(&self) -> Result<u64, Error>;

    /// The engine that wrote the files.
    fn engine(&self) -> Engine;

    /// What it reads besides what a start depends on, if it is quick. A check that gives none must
    /// read everything.
    fn focus(&self) -> Option<&Focus> {
        None
    }

    /// Its databases. If they are unchanged since they were proved, the driver verifies only their
    /// checksums. With none, everything is proved again.
    fn databases(&self) -> Vec<&Database> {
        Vec::new()
    }

    /// Whether a task reads files that are no engine's, so that no checksum can stand in for it.
    fn reads_other_files(&self, _task: Self::Task) -> bool {
        false
    }

    /// Carries out one task. It is run again if it panics.
    fn run_task(
        &self,
        task: Self::Task,
        context: TaskContext<'_, Self::Findings>,
    ) -> Result<TaskOutput<Self::Findings>, Error>;

    /// What reads have found wrong with the engine's files so far.
    fn damage(&self) -> Vec<Damage>;

    /// Takes the damage that an earlier run met in the parts that this one will not read.
    fn recall(&self, _damage: &[Damage]) {}

    /// The kinds of keys that reads have met so far, and that no known client writes.
    fn unknown_keys(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Counts the faults outside the engine's files.
    fn count_faults(&self, findings: &Self::Findings) -> FaultCounts;

    /// Makes any reads that need the findings of all tasks.
    fn finish_reading(
        &self,
        _findings: &mut Self::Findings,
        _cancel: &CancellationToken,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Gives the verdict. The driver has filled in `report` as far as it can: the counts, the
    /// damage, the unknown keys and the figures of the run. A start that is not safe must count as
    /// a fault.
    fn judge(
        &self,
        findings: Self::Findings,
        report: &mut Report,
    ) -> Result<Self::Diagnosis, Error>;
}

/// What tasks find, in bounded memory. It is saved in the checkpoint.
pub trait Findings:
    Default + Clone + Serialize + DeserializeOwned + Send + Sync + Unpin + 'static
{
    /// Adds what another task found. The order of merging must change nothing.
    fn merge(&mut self, other: Self);
}

/// For a check that finds nothing but damage to the engine's files.
impl Findings for () {
    fn merge(&mut self, (): Self) {}
}

/// A part of a check that begins when the one before it has ended.
pub enum Stage<C: Check> {
    /// Tasks that block. Each runs in a supervised actor, and several run at once.
    Tasks(Vec<Task<C::Task>>),
    /// One long task that runs actors of its own.
    Walk(Box<dyn Walk<C::Findings>>),
}

/// About a second of work, since an interruption wastes the tasks that are running.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Task<T> {
    /// What to read.
    pub what: T,
    /// Its share of the progress, in any unit that all stages use.
    pub cost: u64,
    /// Whether it leaves something in memory for a later stage, so that a resumed check must run it
    /// again. Its findings then count only once.
    pub fills_cache: bool,
}

impl<T> Task<T> {
    /// A task that fills no cache.
    pub fn new(what: T, cost: u64) -> Self {
        Self { what, cost, fills_cache: false }
    }
}

/// What a task runs with.
pub struct TaskContext<'a, F> {
    /// What the earlier stages found.
    pub earlier: &'a F,
    /// Takes the faults that the operator should get one by one. The task closes it.
    pub fault_list: FaultList,
    /// For scratch files.
    pub workspace: &'a Workspace,
    /// What earlier checks have proved.
    pub proofs: &'a Proofs,
    /// Whether the engines' files are known to be as an earlier check proved them.
    pub are_tables_proved: bool,
    /// Poll it often.
    pub cancel: &'a CancellationToken,
}

/// What a task gives back.
pub struct TaskOutput<F> {
    /// What it found.
    pub findings: F,
    /// The trie nodes that it read.
    pub nodes_read: u64,
}

/// A task that cannot be cut up beforehand. To resume, it keeps its own progress in
/// `Workspace::unfinished`.
pub trait Walk<F>: Send {
    /// As [`Task::cost`].
    fn cost(&self) -> u64;

    /// Walks, or carries on from where an interrupted check stopped.
    fn run<'a>(
        &'a self,
        context: WalkContext<'a>,
    ) -> LocalBoxFuture<'a, Result<TaskOutput<F>, Error>>;
}

/// What a walk runs with.
pub struct WalkContext<'a> {
    /// The check's session.
    pub session: &'a Session,
    /// As [`TaskContext::fault_list`].
    pub fault_list: FaultList,
    /// Takes the walk's own estimate in percent, and the nodes that it has read.
    pub report_progress: &'a mut dyn FnMut(f64, u64),
}
