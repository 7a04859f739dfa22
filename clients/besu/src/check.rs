//! The tasks of a check.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use reknit_driver::{
    Check, Damage, Engine, Error, FaultCounts, FaultList, Only, Report, Stage, Task, TaskContext,
    TaskOutput,
};
use reknit_ethereum::{HashWalk, IsolatedNodes, Recorder, Tally, outline_share, outline_shares};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::FileSpan;
use reknit_sweep::{CodeIndex, Column, Span, Sweep};
use serde::Serialize;

use crate::blocks::{SPAN, SpanChecker};
use crate::files::{Family, Files, as_hash};
use crate::findings::Findings;
use crate::forest::Forest;
use crate::inspect::{Inspection, State};
use crate::{trie_log, verdict};

/// Enough that no core idles for long at the end.
const SWEEP_TASKS: u64 = 64;
const MIN_TASK_BYTES: u64 = 256 << 10;
/// About a second of work.
const MAX_TASK_BYTES: u64 = 256 << 20;
/// Costs are in bytes that are swept. A checksum takes a fraction of that.
const BYTES_PER_CHECKSUM_COST: u64 = 12;
const COST_OF_A_BLOCK: u64 = 32 << 10;
const SWEPT: [Column; 4] =
    [Column::AccountNodes, Column::StorageNodes, Column::Accounts, Column::Slots];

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
    /// Grows while the first stage scans the codes. The first sweep moves it to `codes`.
    scanned_codes: Mutex<CodeIndex>,
    codes: OnceLock<CodeIndex>,
}

impl BesuCheck {
    pub fn open(files: Files, scope: Scope) -> Result<Arc<Self>, Error> {
        let (inspection, (scanned_codes, codes)) = (Inspection::read(&files)?, Default::default());
        Ok(Arc::new(Self { files, inspection, scope, scanned_codes, codes }))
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

    fn chain_tasks(&self) -> Vec<Task<Work>> {
        let Ok(extent) = self.inspection.extent else { return Vec::new() };
        let is_wanted = |span: &u64| match &self.scope {
            Scope::Half(Only::State) => false,
            Scope::Mended { spans, .. } => spans.contains(span) || span + SPAN > extent.tip.number,
            _ => true,
        };
        let task = |span| {
            Task::new(Work::Blocks(span), extent.heights(span).count() as u64 * COST_OF_A_BLOCK)
        };
        let mut tasks: Vec<Task<Work>> = extent.spans().filter(is_wanted).map(task).collect();
        if !tasks.is_empty() && self.inspection.state.is_some() {
            let cost = self.files.size(Family::TrieLogs, &KeyRange::ALL) / 16;
            tasks.extend((0..16).map(|nibble| Task::new(Work::TrieLogs(nibble), cost)));
        }
        tasks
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

/// Spans of about equal size in `columns`, each with that size.
fn cut(state: &State, columns: &[Column]) -> Vec<(Span, u64)> {
    let size = |span| state.bonsai.size_of_span(columns, span);
    Span::ALL.split((size(Span::ALL) / SWEEP_TASKS).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES), size)
}

impl Check for BesuCheck {
    type Task = Work;
    type Findings = Findings;
    type Diagnosis = Findings;

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        let mut first = Vec::new();
        if !matches!(self.scope, Scope::Mended { .. }) {
            let task =
                |(span, bytes)| Task::new(Work::Files(span), bytes / BYTES_PER_CHECKSUM_COST);
            first
                .extend(self.files.database.file_spans(&self.swept_ranges()).into_iter().map(task));
        }
        first.extend(self.chain_tasks());
        let Some(root) = self.inspection.root().filter(|_| self.reads_state()) else {
            return Ok(vec![Stage::Tasks(first)]);
        };
        let second = match &self.inspection.state {
            Some(state) => {
                let task = |(span, bytes)| Task {
                    fills_cache: true,
                    ..Task::new(Work::Codes(span), bytes)
                };
                first.extend(cut(state, &[Column::Codes]).into_iter().map(task));
                let task = |(span, bytes)| Task::new(Work::Sweep(span), bytes);
                Stage::Tasks(cut(state, &SWEPT).into_iter().map(task).collect())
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
        verdict::judge(&self.files, &self.inspection, only, &findings, report)?;
        Ok(findings)
    }
}
