//! Carries out one task of a check. It blocks, and knows no actor.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use reknit_chain::{GethState, IndexSums};
use reknit_driver::{Error, TaskContext, TaskOutput, Workspace};
use reknit_ethereum::{FaultRanges, IsolatedNodes, Recorder, outline_folder};
use reknit_kv::{CancellationToken, Overlay};
use reknit_outline::OutlineWriter;
use reknit_sweep::{CodeIndex, Counts, Fault, Span, Sweep};
use reknit_trie::B256;

use super::found::Found;
use crate::chain::inspection::ChainInspection;
use crate::chain::report::ChainFound;
use crate::chain::tasks::ChainTaskContext;
use crate::files::{Files, code_of};
use crate::inspect::state::State;
use crate::task::Task;

/// What all the tasks of a check share.
pub struct TaskRunner {
    pub files: Arc<dyn Files>,
    /// None if there is no state, or if it is left out on request.
    pub state: Option<State>,
    pub chain: Option<ChainInspection>,
    /// The hashes of the hash scheme's holes, once the walk has named all of them.
    pub holes: OnceLock<HashSet<B256>>,
    /// Grows while the first stage scans the codes. The first sweep moves it to `codes`.
    scanned_codes: Mutex<CodeIndex>,
    codes: OnceLock<CodeIndex>,
    all_bytes: OnceLock<u64>,
}

impl TaskRunner {
    pub fn new(
        files: Arc<dyn Files>,
        state: Option<State>,
        chain: Option<ChainInspection>,
    ) -> Self {
        let (holes, scanned_codes, codes, all_bytes) = Default::default();
        Self { files, state, chain, holes, scanned_codes, codes, all_bytes }
    }

    pub fn run(
        &self,
        task: Task,
        context: TaskContext<'_, Found>,
    ) -> Result<TaskOutput<Found>, Error> {
        let TaskContext { earlier, fault_list, workspace, proofs, are_tables_proved, cancel } =
            context;
        let files = &*self.files;
        let mut recorder = Recorder::new(fault_list);
        let mut ranges = FaultRanges::default();
        let record = &mut |fault: Fault| {
            ranges.add(&fault);
            // The walk reports the holes. One that it does not meet is in an older state alone.
            let is_left_to_walk = matches!((task, fault), (Task::Compare(_), Fault::Node { .. }));
            if !is_left_to_walk {
                recorder.record(fault);
            }
        };
        let mut counts = Counts::default();
        let mut chain = ChainFound::default();
        match task {
            Task::Metadata => files.verify_metadata(cancel)?,
            Task::Checksums(span) => files.verify(&span.keys(), cancel)?,
            Task::Codes(span) => {
                let codes = CodeIndex::scan(&code_of(files), span, cancel, record)?;
                self.scanned_codes.lock().merge(codes);
            }
            Task::Sweep(span) => counts = self.sweep(span, cancel, &mut recorder, &mut ranges)?,
            Task::Outline(span) => self.outline(span, workspace, &mut chain.sums, cancel)?,
            Task::Compare(span) => counts.hidden = self.compare(span, earlier, cancel, record)?,
            task => {
                let inspection = self.chain.as_ref().expect("only a chain that is found has tasks");
                let (summed, earlier) = (&IndexSums::default(), &earlier.chain);
                let context = ChainTaskContext { files, summed, earlier, cancel, record };
                chain = match task {
                    Task::Blocks(start, end) => {
                        inspection.check_blocks(start..end, (proofs, are_tables_proved), context)?
                    }
                    _ => inspection.check(task, context)?,
                };
            }
        }
        let mut tally = recorder.close();
        tally.hidden = counts.hidden;
        Ok(TaskOutput { findings: Found { tally, ranges, chain }, nodes_read: counts.nodes })
    }

    /// Checks the path scheme's trie, flat state and references to code in one pass.
    fn sweep(
        &self,
        span: Span,
        cancel: &CancellationToken,
        recorder: &mut Recorder,
        ranges: &mut FaultRanges,
    ) -> Result<Counts, Error> {
        let state = self.state.as_ref().expect("only a state that is found is swept");
        let codes = self.codes.get_or_init(|| std::mem::take(&mut self.scanned_codes.lock()));
        let sweep = Sweep {
            state: &GethState { snapshot: &*self.files, scheme: state.scheme },
            root: state.root,
            flat: state.flat.as_ref().map(|flat| &flat.extent),
            codes: Some(codes),
        };
        let mender = &mut IsolatedNodes { state: sweep.state, recorder, ranges };
        Ok(sweep.run_with(span, cancel, mender)?)
    }

    /// Reads every key of `span` in the hash scheme, for the indexes and for the outline.
    fn outline(
        &self,
        span: Span,
        workspace: &Workspace,
        sums: &mut IndexSums,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let inspection = self.chain.as_ref().expect("only a chain names a state by hash");
        let all_bytes = *self.all_bytes.get_or_init(|| self.files.size(&Span::ALL.keys()));
        let mut outline = OutlineWriter::new(&outline_folder(workspace), all_bytes);
        inspection.sum_keys(&*self.files, &span.keys(), sums, cancel, |key, value| {
            if let Ok(hash) = B256::try_from(key) {
                outline.add(hash, value);
            }
        })?;
        outline.finish();
        Ok(())
    }

    /// Compares the hash scheme's flat state with its trie. Gives the number of flat entries below
    /// holes.
    fn compare(
        &self,
        span: Span,
        earlier: &Found,
        cancel: &CancellationToken,
        record: &mut dyn FnMut(Fault),
    ) -> Result<u64, Error> {
        let state = self.state.as_ref().expect("only a state that is found is compared");
        let flat = state.flat.as_ref().expect("and only one with a flat state");
        let snapshot = &Overlay { store: &*self.files, changes: &*flat.changes };
        let sweep = Sweep {
            state: &GethState { snapshot, scheme: state.scheme },
            root: flat.root,
            flat: Some(&flat.extent),
            codes: None,
        };
        // Of the holes that an interrupted check's walk met, only the number is known.
        if earlier.tally.counts().nodes == 0 {
            self.holes.get_or_init(HashSet::new);
        }
        let spans = match self.holes.get() {
            Some(holes) if state.can_rehash() => sweep.unproven(span, holes, cancel)?,
            _ => vec![span],
        };
        let mut hidden = 0;
        for span in spans {
            hidden += sweep.run(span, cancel, record)?.hidden;
        }
        Ok(hidden)
    }
}
