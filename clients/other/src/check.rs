//! Verifies every checksum of every database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_driver::{
    Check, Damage, Databases, Engine, Error, FaultCounts, Focus, Location, Report, Setup, Stage,
    Task, TaskContext, TaskOutput, Term, count,
};
use reknit_lsm::{FileSpan, Replay};
use serde::Serialize;

use crate::locate::NETHERMIND;

/// Nethermind writes this at any damage. At its next start it then has RocksDB drop each table
/// that is not whole.
pub const CORRUPT_MARKER: &str = "corrupt.marker";

pub struct FilesCheck {
    pub databases: Databases,
    focus: Option<Focus>,
}

impl FilesCheck {
    pub fn open(location: &Location, setup: &Setup) -> Result<Arc<Self>, Error> {
        setup.refuse_geths_flags(location.client_name)?;
        let folders = location.databases().cloned().collect();
        let databases = Databases::open(&setup.disk(), folders, Replay::AsTheEngine)?;
        let focus = Focus::find(setup, databases.iter())?;
        // The marker stands for damage in a file that it does not name.
        if focus.as_ref().is_some_and(|focus| focus.is_repair)
            && databases.folders.iter().any(|folder| has_marker(folder))
        {
            return Err(Error::needs_full_check("Nethermind has marked a database as damaged"));
        }
        Ok(Arc::new(Self { databases, focus }))
    }

    fn markers(&self) -> impl Iterator<Item = PathBuf> {
        self.databases
            .folders
            .iter()
            .filter(|folder| has_marker(folder))
            .map(|folder| folder.join(CORRUPT_MARKER))
    }
}

pub fn has_marker(folder: &Path) -> bool {
    folder.join(CORRUPT_MARKER).exists()
}

impl Check for FilesCheck {
    /// A database's place among all, and some of its files.
    type Task = (usize, FileSpan);
    type Findings = ();
    type Diagnosis = ();

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        if self.focus.is_some() {
            return Ok(Vec::new());
        }
        let spans = self.databases.file_spans();
        Ok(vec![Stage::Tasks(spans.map(|(span, bytes)| Task::new(span, bytes)).collect())])
    }

    fn subject(&self) -> impl Serialize {}

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.databases.fingerprint())
    }

    fn engine(&self) -> Engine {
        self.databases[0].engine()
    }

    fn focus(&self) -> Option<&Focus> {
        self.focus.as_ref()
    }

    fn run_task(
        &self,
        (database, span): Self::Task,
        context: TaskContext<'_, ()>,
    ) -> Result<TaskOutput<()>, Error> {
        self.databases[database].verify_files(span, &[], context.cancel)?;
        Ok(TaskOutput { findings: (), nodes_read: 0 })
    }

    fn damage(&self) -> Vec<Damage> {
        self.databases.damage()
    }

    fn count_faults(&self, (): &()) -> FaultCounts {
        FaultCounts::default()
    }

    fn judge(&self, (): (), report: &mut Report) -> Result<(), Error> {
        let client = report.client_name;
        report.client = if client == NETHERMIND { "nethermind" } else { "unknown" };
        report.is_engine_only = true;
        let databases = count(self.databases.folders.len() as u64, "database");
        let verb = if self.focus.is_some() { "Opened" } else { "Read" };
        let line = format!("{verb} the engine's files of {databases}, but not their contents.");
        report.overview.push(line);
        report.not_checked =
            vec![Term::new("contents", "the keys and values, which reknit does not know")];
        for marker in self.markers() {
            report.faults.metadata += 1;
            report
                .fault_lines
                .push(format!("{marker:?} would have Nethermind drop whole tables when it starts"));
        }
        let mut folders = 0..self.databases.folders.len();
        let has_losses = |index| loses_keys(&self.databases.damage_in(index, &report.damage));
        let is_mendable = |index: usize| {
            let has_faults = !self.databases.damage_in(index, &report.damage).is_empty()
                || has_marker(&self.databases.folders[index]);
            has_faults && !has_losses(index)
        };
        if !report.is_complete() && !folders.any(is_mendable) {
            report.beyond_repair = Some(restore_advice(client));
        }
        Ok(())
    }
}

pub fn loses_keys(damage: &[Damage]) -> bool {
    damage.iter().any(|damage| damage.lost.is_some())
}

pub fn restore_advice(client: &str) -> String {
    format!(
        "Keys may be lost with these files, and reknit cannot tell what {client} keeps in them, so it \
         leaves them as they are. Test the disk and the RAM, then restore a backup or sync again."
    )
}
