//! The tasks of a check.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use reknit_driver::{
    Check, Damage, Engine, Error, FaultCounts, FaultList, Focus, Only, Report, Setup, Stage, Task,
    TaskContext, TaskOutput,
};
use reknit_ethereum::{
    HashWalk, IsolatedNodes, LOST_BY_HASH, Recorder, SWEPT, Tally, has_root_node, outline_share,
    outline_shares,
};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::{Database, FileSpan};
use reknit_sweep::{CodeIndex, Column, Span, Sweep};
use serde::Serialize;

use crate::blocks::{SPAN, SpanChecker};
use crate::files::{Family, Files, as_hash};
use crate::findings::Findings;
use crate::forest::Forest;
use crate::inspect::{Inspection, State};
use crate::{quick, trie_log, verdict};

/// Costs are in bytes that are swept. A checksum takes a fraction of that.
const BYTES_PER_CHECKSUM_COST: u64 = 12;
const COST_OF_A_BLOCK: u64 = 32 << 10;

#[derive(Clone, Copy, Serialize)]
pub enum Work {
    Files(FileSpan),
    Codes(Span),
    Sweep(Span),
    /// Forest's nodes whose hashes begin with a byte from the first to the second.
    Outline(u8, u8),
    /// The span of blocks from this height on.
    Blocks(u64),
    /// The trie logs whose blocks' hashes begin with this nibble.
    TrieLogs(u8),
}

/// What is looked at.
#[derive(Clone, Serialize)]
pub enum Scope {
    All,
    /// The files, and one half of the rest.
    Half(Only),
    /// What a repair has touched outside the state, whose own repair has found `state`.
    Mended {
        spans: BTreeSet<u64>,
        state: Tally,
    },
}

pub struct BesuCheck {
    pub files: Files,
    pub inspection: Inspection,
    pub scope: Scope,
    pub focus: Option<Focus>,
    /// Grows while the first stage scans the codes. The first sweep moves it to `codes`.
    scanned_codes: Mutex<CodeIndex>,
    codes: OnceLock<CodeIndex>,
}

impl BesuCheck {
    /// The check that `setup` asks for.
    pub fn for_setup(files: Files, setup: &Setup) -> Result<Arc<Self>, Error> {
        let mut rest = setup.clone();
        let scope = rest.only.take().map_or(Scope::All, Scope::Half);
        rest.refuse_geths_flags("Besu")?;
        let inspection = Inspection::read(&files)?;
        let forest_root = inspection.root().filter(|_| setup.quick && inspection.state.is_none());
        // A state without its root node is not safe to start from, and takes a full check to mend.
        if let Some(root) = forest_root
            && !has_root_node(&Forest(files.clone()), root)?
        {
            return Ok(Self::new(files, inspection, scope, None));
        }
        let focus = Focus::find(setup, [&files.database])?;
        let forest_keys = files.range(Family::Forest, &KeyRange::ALL);
        if focus.as_ref().is_some_and(|focus| focus.lost(0).overlaps(&forest_keys)) {
            return Err(Error::needs_full_check(LOST_BY_HASH));
        }
        Ok(Self::new(files, inspection, scope, focus))
    }

    pub fn open(files: Files, scope: Scope, focus: Option<Focus>) -> Result<Arc<Self>, Error> {
        let inspection = Inspection::read(&files)?;
        Ok(Self::new(files, inspection, scope, focus))
    }

    fn new(files: Files, inspection: Inspection, scope: Scope, focus: Option<Focus>) -> Arc<Self> {
        let (scanned_codes, codes) = Default::default();
        Arc::new(Self { files, inspection, scope, focus, scanned_codes, codes })
    }

    fn reads_state(&self) -> bool {
        matches!(self.scope, Scope::All | Scope::Half(Only::State))
            && self.inspection.root().is_some()
    }

    /// The keys whose blocks the check of the state reads.
    fn swept_ranges(&self) -> Vec<KeyRange> {
        match &self.inspection.state {
            _ if !self.reads_state() => Vec::new(),
            Some(state) => state.bonsai.swept_ranges(),
            None => vec![self.files.range(Family::Forest, &KeyRange::ALL)],
        }
    }

    fn chain_tasks(&self) -> Result<Vec<Task<Work>>, Error> {
        let Ok(extent) = self.inspection.extent else { return Ok(Vec::new()) };
        let lost = self.focus.as_ref().map(|focus| focus.lost(0));
        let in_focus =
            lost.map(|lost| quick::block_spans(&self.files, extent, lost)).transpose()?;
        let is_wanted = |span: &u64| match &self.scope {
            Scope::Half(Only::State) => false,
            Scope::Mended { spans, .. } => spans.contains(span) || span + SPAN > extent.tip.number,
            _ => in_focus.as_ref().is_none_or(|spans| spans.contains(span)),
        };
        let task = |span| {
            Task::new(Work::Blocks(span), extent.heights(span).count() as u64 * COST_OF_A_BLOCK)
        };
        let mut tasks: Vec<Task<Work>> = extent.spans().filter(is_wanted).map(task).collect();
        let reads_logs = lost.is_none_or(|lost| quick::has_lost_trie_logs(&self.files, lost));
        if reads_logs && !tasks.is_empty() && self.inspection.state.is_some() {
            let cost = self.files.size(Family::TrieLogs, &KeyRange::ALL) / 16;
            tasks.extend((0..16).map(|nibble| Task::new(Work::TrieLogs(nibble), cost)));
        }
        Ok(tasks)
    }

    fn sweep(
        &self,
        state: &State,
        span: Span,
        list: FaultList,
        cancel: &CancellationToken,
    ) -> Result<TaskOutput<Findings>, Error> {
        let scanned = || {
            std::mem::take(&mut *self.scanned_codes.lock().unwrap_or_else(PoisonError::into_inner))
        };
        let codes = Some(self.codes.get_or_init(scanned));
        let sweep =
            Sweep { state: &state.bonsai, root: state.root, flat: Some(&state.flat), codes };
        let (mut findings, mut recorder) = (Findings::default(), Recorder::new(list));
        let mender = &mut IsolatedNodes {
            state: sweep.state,
            recorder: &mut recorder,
            ranges: &mut findings.ranges,
        };
        let counts = sweep.run_with(span, cancel, mender)?;
        findings.tally = recorder.close();
        findings.tally.hidden = counts.hidden;
        Ok(TaskOutput { findings, nodes_read: counts.nodes })
    }

    fn scan_codes(
        &self,
        state: &State,
        span: Span,
        list: FaultList,
        cancel: &CancellationToken,
    ) -> Result<Findings, Error> {
        let (mut findings, mut recorder) = (Findings::default(), Recorder::new(list));
        let sound = CodeIndex::scan(&state.bonsai, span, cancel, &mut |fault| {
            findings.ranges.add(&fault);
            recorder.record(fault);
        })?;
        self.scanned_codes.lock().unwrap_or_else(PoisonError::into_inner).merge(sound);
        Ok(Findings { tally: recorder.close(), ..findings })
    }

    fn check_blocks(&self, span: u64, cancel: &CancellationToken) -> Result<Findings, Error> {
        let (extent, mut findings) = (self.inspection.extent?, Findings::default());
        let mut checker = SpanChecker::new(&self.files, extent, span)?;
        for number in extent.heights(span).take_while(|_| !cancel.is_cancelled()) {
            if let Some(part) = checker.flaw(number)? {
                findings.add_block(span, number, part);
            }
        }
        Ok(findings)
    }

    fn check_trie_logs(&self, nibble: u8, cancel: &CancellationToken) -> Result<Findings, Error> {
        let keys = KeyRange { from: vec![nibble << 4], ..KeyRange::under(&[nibble << 4 | 0xf]) };
        let mut findings = Findings::default();
        self.files.scan(Family::TrieLogs, &keys, &mut |key, stored| {
            if let Some(block) =
                as_hash(key).filter(|block| trie_log::decode(stored, *block).is_none())
            {
                findings.add_log(block);
            }
            !cancel.is_cancelled()
        })?;
        Ok(findings)
    }
}

impl Check for BesuCheck {
    type Task = Work;
    type Findings = Findings;
    type Diagnosis = Findings;

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        let mut first = Vec::new();
        if self.focus.is_none() && !matches!(self.scope, Scope::Mended { .. }) {
            let task =
                |(span, bytes)| Task::new(Work::Files(span), bytes / BYTES_PER_CHECKSUM_COST);
            first
                .extend(self.files.database.file_spans(&self.swept_ranges()).into_iter().map(task));
        }
        first.extend(self.chain_tasks()?);
        let Some(root) = self.inspection.root().filter(|_| self.reads_state()) else {
            return Ok(vec![Stage::Tasks(first)]);
        };
        if let Some(focus) = &self.focus {
            if let Some(state) = &self.inspection.state {
                let task = |(span, bytes)| Task::new(Work::Sweep(span), bytes);
                first.extend(quick::sweeps(state, focus.lost(0))?.into_iter().map(task));
            }
            return Ok(vec![Stage::Tasks(first)]);
        }
        let second = match &self.inspection.state {
            Some(state) => {
                let task = |(span, bytes)| Task {
                    fills_cache: true,
                    ..Task::new(Work::Codes(span), bytes)
                };
                first.extend(state.bonsai.cut(Span::ALL, &[Column::Codes]).into_iter().map(task));
                let task = |(span, bytes)| Task::new(Work::Sweep(span), bytes);
                Stage::Tasks(state.bonsai.cut(Span::ALL, &SWEPT).into_iter().map(task).collect())
            }
            None => {
                let store = Arc::new(Forest(self.files.clone()));
                let task = |((first, last), bytes)| Task::new(Work::Outline(first, last), bytes);
                first.extend(outline_shares(&*store).map(task));
                Stage::Walk(Box::new(HashWalk { store, root }))
            }
        };
        Ok(vec![Stage::Tasks(first), second])
    }

    fn subject(&self) -> impl Serialize {
        let Inspection { extent, flaws, .. } = &self.inspection;
        // Only a repair reads on past lost writes.
        let replayed =
            self.files.database.log_gap().map(|_| self.files.database.unflushed_entries());
        (self.scope.clone(), *extent, flaws.clone(), self.inspection.root(), replayed)
    }

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.files.database.fingerprint())
    }

    fn engine(&self) -> Engine {
        Engine::RocksDb
    }

    fn focus(&self) -> Option<&Focus> {
        self.focus.as_ref()
    }

    fn databases(&self) -> Vec<&Database> {
        vec![&self.files.database]
    }

    fn run_task(
        &self,
        work: Work,
        context: TaskContext<'_, Findings>,
    ) -> Result<TaskOutput<Findings>, Error> {
        let TaskContext { fault_list, workspace, cancel, .. } = context;
        let state = || self.inspection.state.as_ref().expect("only Bonsai is swept");
        let mut findings = Findings::default();
        match work {
            Work::Files(span) => {
                self.files.database.verify_files(span, &self.swept_ranges(), cancel)?
            }
            Work::Codes(span) => findings = self.scan_codes(state(), span, fault_list, cancel)?,
            Work::Sweep(span) => return self.sweep(state(), span, fault_list, cancel),
            Work::Outline(first, last) => {
                outline_share(&Forest(self.files.clone()), (first, last), workspace, cancel)?
            }
            Work::Blocks(span) => findings = self.check_blocks(span, cancel)?,
            Work::TrieLogs(nibble) => findings = self.check_trie_logs(nibble, cancel)?,
        }
        if cancel.is_cancelled() {
            Err(Error::INTERRUPTED)
        } else {
            Ok(TaskOutput { findings, nodes_read: 0 })
        }
    }

    fn damage(&self) -> Vec<Damage> {
        self.files.database.damage()
    }

    fn recall(&self, damage: &[Damage]) {
        self.files.database.recall(damage);
    }

    fn count_faults(&self, findings: &Findings) -> FaultCounts {
        findings.counts()
    }

    fn judge(&self, mut findings: Findings, report: &mut Report) -> Result<Findings, Error> {
        let mut only = None;
        match &self.scope {
            Scope::All => {}
            Scope::Half(half) => only = Some(*half),
            Scope::Mended { state, .. } => findings.tally = state.clone(),
        }
        // A node that has yet to sync loses nothing by a start.
        report.is_engine_only = self.focus.is_some() && self.inspection.extent.is_err();
        verdict::judge(&self.files, &self.inspection, only, &findings, report)?;
        Ok(findings)
    }
}
