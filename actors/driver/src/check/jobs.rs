//! The blocking jobs of a check, as shards run them.

use std::sync::Arc;

use reknit_kv::CancellationToken;
use reknit_lsm::{Database, FileSpan};

use super::proofs::Proofs;
use super::stage::{Check, TaskContext, TaskOutput};
use crate::error::Error;
use crate::fault_list::FaultList;
use crate::shard::Job;
use crate::workspace::Workspace;

/// What the tasks of one stage share.
pub struct Shared<C: Check> {
    pub check: Arc<C>,
    pub workspace: Arc<Workspace>,
    pub proofs: Arc<Proofs>,
    pub earlier: C::Findings,
    pub are_tables_proved: bool,
}

/// One task of the client's.
pub struct TaskJob<C: Check> {
    pub shared: Arc<Shared<C>>,
    pub task: C::Task,
    pub number: usize,
    /// False if its faults are listed already, or will be by another run.
    pub lists_faults: bool,
}

impl<C: Check> Clone for TaskJob<C> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), ..*self }
    }
}

impl<C: Check> Job for TaskJob<C> {
    type Output = (usize, TaskOutput<C::Findings>);

    fn run(&self, cancel: &CancellationToken) -> Result<Self::Output, Error> {
        let Shared { check, workspace, proofs, earlier, are_tables_proved } = &*self.shared;
        let fault_list = if self.lists_faults {
            FaultList::new(workspace, self.number)
        } else {
            FaultList::counting_only(workspace)
        };
        let are_tables_proved = *are_tables_proved;
        let context =
            TaskContext { earlier, fault_list, workspace, proofs, are_tables_proved, cancel };
        let output = check.run_task(self.task, context)?;
        ensure_not_cut_short(cancel)?;
        Ok((self.number, output))
    }
}

/// Verifies the checksums of some of an engine's files.
#[derive(Clone)]
pub struct ChecksumJob {
    pub database: Database,
    pub span: FileSpan,
}

impl Job for ChecksumJob {
    type Output = ();

    fn run(&self, cancel: &CancellationToken) -> Result<(), Error> {
        self.database.verify_files(self.span, &[], cancel)?;
        ensure_not_cut_short(cancel)
    }
}

/// A scan that was cut short need not say so itself, and must not count as done.
fn ensure_not_cut_short(cancel: &CancellationToken) -> Result<(), Error> {
    if cancel.is_cancelled() { Err(Error::INTERRUPTED) } else { Ok(()) }
}
