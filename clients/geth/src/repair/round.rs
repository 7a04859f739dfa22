//! One sweep of the ranges where faults lie, which mends each fault as it meets it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reknit_chain::{GethState, state_keys};
use reknit_driver::{Error, FaultCounts, FaultList, Findings, Job, Session, Workspace};
use reknit_ethereum::{Recorder, Tally};
use reknit_kv::{CancellationToken, Overlay, ReadError};
use reknit_mend::{NodeRebuilder, RecoverySource};
use reknit_sweep::{CodeIndex, Column, Fault, Span, Sweep};
use reknit_trie::{B256, Item};

use super::passes::Pass;
use super::patch::{Patch, PatchWriter};
use crate::fault_ranges::FaultRanges;
use crate::files::{Files, GethFiles};

/// How many holes a round remembers by name. Later rounds get to the rest as these are filled.
const MAX_WANTED: usize = 16_384;
/// Most spans hold one fault, which is too little work for an actor, so small ones are grouped.
const SPANS_PER_JOB: usize = 32;
const MAX_JOB_BYTES: u64 = 64 << 20;

/// Where a round takes its values from, and where it puts them.
pub struct Supply {
    pub sources: Vec<Arc<dyn RecoverySource>>,
    /// What peers sent for the last round's `wanted`, by hash.
    pub fetched: HashMap<B256, Vec<u8>>,
    /// What the last round found in no source, and so is not searched for again.
    pub hopeless: HashSet<Item>,
    pub patch: Patch,
}

#[derive(Default)]
pub struct RoundResult {
    pub written: FaultCounts,
    /// The faults that were not mended.
    pub left: Tally,
    /// The nodes and codes among them, to ask peers for.
    pub wanted: Vec<Item>,
    /// Where those faults lie, and the mended nodes below which nothing has been checked yet.
    pub open: FaultRanges,
}

impl RoundResult {
    fn merge(&mut self, other: Self) {
        self.written += other.written;
        self.left.merge(other.left);
        self.wanted.extend(other.wanted);
        self.wanted.truncate(MAX_WANTED);
        self.open.merge(&other.open);
    }
}

/// Runs a round on `files`, which show all that earlier rounds have written. With no `supply` it
/// only checks. The faults that it leaves replace those that were listed before.
pub async fn run_round(
    session: &Session,
    files: GethFiles,
    pass: Pass,
    supply: Option<Supply>,
) -> Result<RoundResult, Error> {
    let round = Arc::new(Round { files, pass, workspace: session.workspace.clone(), supply });
    let cut_up = move |_: &CancellationToken| {
        round.workspace.drop_lists();
        Ok(round.jobs())
    };
    let jobs = session.blocking("plan round", cut_up).await?;
    let mut result = RoundResult::default();
    session.run_jobs(jobs, async |part| result.merge(part)).await?;
    Ok(result)
}

struct Round {
    files: GethFiles,
    pass: Pass,
    workspace: Arc<Workspace>,
    supply: Option<Supply>,
}

/// The part of a round that one actor does.
#[derive(Clone)]
struct RoundJob {
    round: Arc<Round>,
    number: usize,
    spans: Spans,
}

#[derive(Clone)]
enum Spans {
    OfState(Vec<Span>),
    /// Among the stored codes, which sort by their own hashes.
    OfCodes(Vec<Span>),
}

impl Round {
    fn jobs(self: Arc<Self>) -> Vec<RoundJob> {
        let columns = [Column::AccountNodes, Column::StorageNodes, Column::Accounts, Column::Slots];
        let size = |span: Span| {
            columns.iter().map(|column| self.files.size(&state_keys::range(*column, span))).sum()
        };
        let mut groups: Vec<Spans> = Vec::new();
        let mut small: Vec<Span> = Vec::new();
        for span in self.pass.ranges.state.spans() {
            if span.first == span.last {
                small.push(span);
                continue;
            }
            for (part, bytes) in span.split(MAX_JOB_BYTES, size) {
                if bytes > MAX_JOB_BYTES / SPANS_PER_JOB as u64 {
                    groups.push(Spans::OfState(vec![part]));
                } else {
                    small.push(part);
                }
            }
        }
        groups.extend(small.chunks(SPANS_PER_JOB).map(|spans| Spans::OfState(spans.to_vec())));
        let codes = self.pass.ranges.codes.spans();
        groups.extend(codes.chunks(SPANS_PER_JOB).map(|spans| Spans::OfCodes(spans.to_vec())));
        let job = |(number, spans)| RoundJob { round: self.clone(), number, spans };
        groups.into_iter().enumerate().map(job).collect()
    }

    /// Mends one fault if there is a supply, and counts what that writes in `written`.
    fn mend(
        &self,
        sweep: Sweep<'_>,
        (fault, leaf): (Fault, &[u8]),
        written: &mut FaultCounts,
        cancel: &CancellationToken,
    ) -> Result<bool, ReadError> {
        let Some(Supply { sources, fetched, hopeless, patch }) = &self.supply else {
            return Ok(false);
        };
        let mut writer = PatchWriter::new(patch, self.pass.scheme, &*self.pass.changes);
        let mut rebuilder =
            NodeRebuilder { sweep, sources, fetched, hopeless, cancel, writer: &mut writer };
        let is_rebuilt = rebuilder.mend(fault, leaf)?;
        *written += writer.written;
        Ok(is_rebuilt && !writer.has_met_journal)
    }
}

impl Job for RoundJob {
    type Output = RoundResult;

    fn run(&self, cancel: &CancellationToken) -> Result<RoundResult, Error> {
        let Round { files, pass, workspace, .. } = &*self.round;
        let snapshot = &Overlay { store: files, changes: &*pass.changes };
        let state = &GethState { snapshot, scheme: pass.scheme };
        let codes = &CodeIndex::default();
        let sweep = Sweep { state, root: pass.root, flat: pass.flat.as_ref(), codes: Some(codes) };
        let mut result = RoundResult::default();
        let mut recorder = Recorder::new(FaultList::new(workspace, self.number));

        // A sweep's callback cannot fail, so a failure to mend stops the sweep through this token.
        let stop = cancel.child_token();
        let mut failure: Option<ReadError> = None;
        let mut on_fault = |fault: Fault, leaf: &[u8]| {
            if failure.is_some() {
                return;
            }
            match self.round.mend(sweep, (fault, leaf), &mut result.written, cancel) {
                Ok(true) if matches!(fault, Fault::Node { .. }) => result.open.add(&fault),
                Ok(true) => {}
                Ok(false) => {
                    recorder.record(fault);
                    result.open.add(&fault);
                    if result.wanted.len() < MAX_WANTED {
                        result.wanted.extend(fault.item());
                    }
                }
                Err(error) => {
                    failure = Some(error);
                    stop.cancel();
                }
            }
        };
        let swept = match &self.spans {
            Spans::OfState(spans) => spans
                .iter()
                .try_for_each(|span| sweep.run_with_leaves(*span, &stop, &mut on_fault).map(drop)),
            Spans::OfCodes(spans) => spans.iter().try_for_each(|span| {
                CodeIndex::scan(state, *span, &stop, &mut |fault| on_fault(fault, &[])).map(drop)
            }),
        };
        failure.map_or(swept, Err)?;
        result.left = recorder.close();
        Ok(result)
    }
}
