//! The tasks of a check.

use std::sync::Arc;

use reknit_driver::{
    Check, Damage, Engine, Error, FaultCounts, FaultList, Focus, Report, Setup, Stage, Task,
    TaskContext, TaskOutput,
};
use reknit_iavl::{Breach, Limits, NodeId, Root, Sweep, compare_index};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::{Database, FileSpan};
use reknit_supervise::text::printable;
use serde::Serialize;
use serde_json::json;

use crate::error::Refusal;
use crate::files::{APP, Files};
use crate::findings::{Findings, StoreFaults};
use crate::heights::{self, SPAN, SetChecker};
use crate::inspect::Inspection;
use crate::old_versions::OldVersions;
use crate::quick;
use crate::trees::{self, CheckedTree, Top};
use crate::verdict::{self, Diagnosis};

/// Costs are in tree nodes.
const BYTES_PER_COST: u64 = 2000;
const COST_OF_A_HEIGHT: u64 = 100;

#[derive(Clone, Copy, Serialize)]
pub enum Work {
    Files { database: usize, span: FileSpan },
    Top { tree: usize },
    Piece { tree: usize, piece: usize },
    OldVersions { group: usize },
    Heights { first: u64 },
}

/// Why the files are checked.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Purpose {
    Verdict,
    /// A store that can't be proved does not end the check, since the rest can still be mended.
    Repair,
    /// The same, for files with a repair's writes over them.
    Preview,
}

pub struct CosmosCheck {
    pub files: Files,
    pub inspection: Inspection,
    pub trees: Vec<CheckedTree>,
    pub old_versions: OldVersions,
    pub piece_size: u64,
    pub focus: Option<Focus>,
    /// The first height that must have its validators and parameters.
    first_record: u64,
    purpose: Purpose,
}

impl CosmosCheck {
    /// A quick check of a repair's result has the focus of the `earlier` one that found the damage.
    pub fn open(
        files: Files,
        setup: &Setup,
        purpose: Purpose,
        earlier: Option<Focus>,
    ) -> Result<Arc<Self>, Error> {
        let flags = [
            ("--only", setup.only.is_some()),
            ("--ancient", setup.ancient.is_some()),
            ("--pruned-before", setup.pruned_before > 0),
        ];
        if let Some((flag, _)) = flags.into_iter().find(|(_, is_set)| *is_set) {
            return Err(Refusal::EthereumFlag(flag).into());
        }
        let piece_size = trees::piece_size(setup.config.worker_count());
        let mut inspection = Inspection::read(&files)?;
        let trees = trees::plan(&files, &mut inspection, piece_size)?;
        let newest = inspection.version;
        let loaded = trees.iter().filter(|tree| tree.version == newest);
        let stores: Vec<&str> = loaded.map(|tree| tree.store.as_str()).collect();
        let first_record = heights::first_record(&files, inspection.extent, newest)?;
        // Finding a focus also reads the suspect tables, which after a repair are the new ones.
        let focus = earlier.or(Focus::find(setup, files.databases.iter())?);
        let mut old_versions = OldVersions::default();
        if focus.as_ref().is_none_or(|focus| !focus.lost(APP).is_empty()) {
            old_versions = OldVersions::plan(&files, &stores, newest, setup.versions, piece_size)?;
        }
        Ok(Arc::new(Self {
            files,
            inspection,
            trees,
            old_versions,
            piece_size,
            focus,
            first_record,
            purpose,
        }))
    }

    /// The oldest version that is checked.
    pub fn first_version(&self) -> u64 {
        let firsts = self.old_versions.groups.iter().map(|group| *group.versions.start());
        firsts.min().unwrap_or(self.inspection.version)
    }
}

/// One task at work.
struct Run<'a> {
    check: &'a CosmosCheck,
    cancel: &'a CancellationToken,
    list: FaultList,
    findings: Findings,
    nodes_read: u64,
}

impl Run<'_> {
    fn note(&mut self, kind: &str, line: String) {
        self.list.add(&json!({"kind": kind, "fault": line}));
        self.findings.add_line(line);
    }

    fn note_nodes(&mut self, store: &str, breaches: &[Breach], wrong_keys: &[NodeId]) {
        let store = printable(store.chars());
        for Breach { piece, suspect } in breaches {
            let flaw = if *suspect == piece.id {
                "or a child of it is lost or altered"
            } else {
                "is lost"
            };
            self.note("nodes", format!("store {store}: {suspect} {flaw}"));
        }
        for id in wrong_keys {
            self.note("nodes", format!("store {store}: {id} has a wrong key"));
        }
    }

    fn count(&mut self, store: &str, faults: StoreFaults) {
        if faults.nodes + faults.flat + faults.old_nodes > 0 {
            self.findings.stores.insert(store.into(), faults);
        }
    }

    fn top(&mut self, index: usize) -> Result<(), Error> {
        let CheckedTree { store, version, top, is_indexed } = &self.check.trees[index];
        self.nodes_read += top.nodes_read;
        self.note_nodes(store, &top.breaches, &top.wrong_keys);
        let mut flat = 0;
        if *is_indexed && self.check.files.app().tree(store).root(*version)? == Root::Empty {
            flat = self.index(store, &Sweep::default(), &KeyRange::ALL)?;
        }
        self.count(store, StoreFaults { nodes: top.faults, flat, old_nodes: 0 });
        Ok(())
    }

    fn piece(&mut self, tree: usize, number: usize) -> Result<(), Error> {
        let CheckedTree { store, top, is_indexed, .. } = &self.check.trees[tree];
        let (own, piece) = (self.check.files.app().tree(store), &top.pieces[number]);
        let sweep = Sweep::run(&own, std::slice::from_ref(piece), Limits::default(), self.cancel)?;
        self.nodes_read += sweep.nodes_read;
        self.note_nodes(store, &sweep.breaches, &sweep.wrong_keys);
        let (nodes, mut flat) = (sweep.faults(), 0);
        if *is_indexed && nodes + top.faults == 0 {
            flat = self.index(store, &sweep, &piece.keys)?;
        }
        if nodes + flat > 0 {
            self.findings.faulty_pieces.insert((tree, number));
        }
        self.count(store, StoreFaults { nodes, flat, old_nodes: 0 });
        Ok(())
    }

    fn index(&mut self, store: &str, sweep: &Sweep, keys: &KeyRange) -> Result<u64, Error> {
        let (tree, mut faults) = (self.check.files.app().tree(store), 0);
        compare_index(&tree, sweep, keys, &mut |write| {
            faults += 1;
            let flaw = if write.value.is_some() { "is lost or wrong" } else { "has no leaf" };
            let key = write.key[..write.key.len().min(100)].escape_ascii();
            self.note("flat", format!("the fast index's entry {key} {flaw}"));
            Ok(())
        })?;
        Ok(faults)
    }

    fn old_versions(&mut self, number: usize) -> Result<(), Error> {
        let (files, group) = (&self.check.files, &self.check.old_versions.groups[number]);
        let (tree, roots) = (files.app().tree(&group.store), group.roots(files)?);
        let top = Top::sweep(&tree, &roots, group.limits(self.check.piece_size), self.cancel)?;
        self.nodes_read += top.nodes_read;
        self.note_nodes(&group.store, &top.breaches, &top.wrong_keys);
        let mut old_nodes = top.faults;
        let limits = Limits { piece_size: 0, oldest_version: group.oldest_version };
        for piece in top.pieces.chunks(1) {
            let sweep = Sweep::run(&tree, piece, limits, self.cancel)?;
            self.nodes_read += sweep.nodes_read;
            self.note_nodes(&group.store, &sweep.breaches, &sweep.wrong_keys);
            old_nodes += sweep.faults();
        }
        if old_nodes > 0 {
            self.findings.faulty_groups.insert(number);
        }
        self.count(&group.store, StoreFaults { nodes: 0, flat: 0, old_nodes });
        Ok(())
    }

    fn heights(&mut self, first: u64) -> Result<(), Error> {
        let CosmosCheck { files, inspection, .. } = self.check;
        let kept_versions = self.check.first_version()..inspection.version;
        let mut sets = SetChecker::default();
        for height in heights::span_from(first, inspection.extent) {
            if self.cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            if let Some(line) = heights::block_flaw(files, height, inspection.extent.base)? {
                self.findings.blocks += 1;
                self.note("blocks", line);
            }
            let has_info =
                !kept_versions.contains(&height) || heights::commit_info(files, height)?.is_some();
            let is_pruned = height < self.check.first_record;
            for (record, is_sound) in [
                ("validator set", is_pruned || sets.is_sound(files, height)?),
                (
                    "record of consensus parameters",
                    is_pruned || heights::has_sound_params(files, height)?,
                ),
                ("app's commit record", has_info),
            ] {
                if !is_sound {
                    self.findings.records += 1;
                    self.note(
                        "metadata",
                        format!("the {record} of height {height} is lost or altered"),
                    );
                }
            }
        }
        if self.findings.blocks + self.findings.records > 0 {
            self.findings.faulty_spans.insert(first);
        }
        Ok(())
    }
}

impl Check for CosmosCheck {
    type Task = Work;
    type Findings = Findings;
    type Diagnosis = Diagnosis;

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        let mut tasks = Vec::new();
        // These come first: on a cold disk, they read ahead for the sweeps. A preview has the same tables.
        if self.purpose != Purpose::Preview && self.focus.is_none() {
            let task = |((database, span), bytes)| {
                Task::new(Work::Files { database, span }, bytes / BYTES_PER_COST)
            };
            tasks.extend(self.files.databases.file_spans().map(task));
        }
        let extent = self.inspection.extent;
        let spans = match &self.focus {
            Some(focus) => quick::spans(&self.inspection, focus),
            None => (extent.base.max(1)..=extent.height).step_by(SPAN as usize).collect(),
        };
        for first in spans {
            let count = heights::span_from(first, extent).count() as u64;
            tasks.push(Task::new(Work::Heights { first }, count * COST_OF_A_HEIGHT));
        }
        for (tree, checked) in self.trees.iter().enumerate() {
            tasks.push(Task::new(Work::Top { tree }, 1));
            let store = self.files.app().tree(&checked.store);
            for (piece, subtree) in checked.top.pieces.iter().enumerate() {
                if self.focus.as_ref().is_none_or(|focus| quick::has_piece(focus, &store, subtree))
                {
                    tasks.push(Task::new(Work::Piece { tree, piece }, 2 * subtree.size));
                }
            }
        }
        for (group, versions) in self.old_versions.groups.iter().enumerate() {
            let store = self.files.app().tree(&versions.store);
            if self.focus.as_ref().is_none_or(|focus| quick::has_group(focus, &store, versions)) {
                tasks.push(Task::new(Work::OldVersions { group }, self.piece_size));
            }
        }
        Ok(vec![Stage::Tasks(tasks)])
    }

    fn subject(&self) -> impl Serialize {
        let has_gap = self.files.databases.iter().any(|database| database.log_gap().is_some());
        // Only a repair reads on past lost writes.
        let reads_past_gap = has_gap && self.purpose != Purpose::Verdict;
        (self.purpose == Purpose::Preview, reads_past_gap, self.piece_size, self.first_version())
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.files.databases.fingerprint())
    }

    fn engine(&self) -> Engine {
        self.files.databases[APP].engine()
    }

    fn focus(&self) -> Option<&Focus> {
        self.focus.as_ref()
    }

    fn databases(&self) -> Vec<&Database> {
        self.files.databases.iter().collect()
    }

    fn run_task(
        &self,
        work: Work,
        context: TaskContext<'_, Findings>,
    ) -> Result<TaskOutput<Findings>, Error> {
        let TaskContext { fault_list: list, cancel, .. } = context;
        let mut run =
            Run { check: self, cancel, list, findings: Findings::default(), nodes_read: 0 };
        match work {
            Work::Files { database, span } => {
                self.files.databases[database].verify_files(span, &[], cancel)?
            }
            Work::Top { tree } => run.top(tree)?,
            Work::Piece { tree, piece } => run.piece(tree, piece)?,
            Work::OldVersions { group } => run.old_versions(group)?,
            Work::Heights { first } => run.heights(first)?,
        }
        run.findings.unlisted = run.list.close();
        Ok(TaskOutput { findings: run.findings, nodes_read: run.nodes_read })
    }

    fn damage(&self) -> Vec<Damage> {
        self.files.databases.damage()
    }

    fn count_faults(&self, findings: &Findings) -> FaultCounts {
        findings.counts()
    }

    fn judge(&self, findings: Findings, report: &mut Report) -> Result<Diagnosis, Error> {
        let OldVersions { is_checked, is_pruning, .. } = self.old_versions;
        let first_version =
            if is_checked && self.focus.is_none() { Some(self.first_version()) } else { None };
        let diagnosis = verdict::judge(
            &self.files,
            &self.inspection,
            first_version,
            is_pruning,
            findings,
            report,
        )?;
        if self.purpose == Purpose::Verdict && report.is_complete() {
            diagnosis.ensure_proved()?;
        }
        Ok(diagnosis)
    }
}
