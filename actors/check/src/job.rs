//! Carries out one task. It blocks, and knows no actor.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use reknit_chain::IndexSums;
use reknit_sweep::{CodeIndex, Counts, Fault, Overlay, Span, Sweep};
use reknit_trie::B256;

use crate::chain::{ChainFound, ChainSurvey, ChainWork};
use crate::error::Error;
use crate::files::Files;
use crate::places::Places;
use crate::shard::Work;
use crate::survey::State;
use crate::tally::Tally;
use crate::task::Task;
use crate::workspace::{Recorder, Workspace};

/// What all the tasks of a check share.
pub struct Shared {
    pub files: Arc<dyn Files>,
    pub state: Option<State>,
    pub chain: Option<ChainSurvey>,
    pub workspace: Workspace,
    /// Set between the tasks that read the codes and those that read the state.
    pub codes: OnceLock<CodeIndex>,
    /// The hashes of the hash scheme's holes, once all of them are known.
    pub holes: OnceLock<HashSet<B256>>,
}

#[derive(Clone)]
pub struct Job {
    pub shared: Arc<Shared>,
    pub task: Task,
    /// Its number in the plan. None if it is repeated only for its codes, and its faults are known.
    pub part: Option<usize>,
}

#[derive(Default)]
pub struct Found {
    pub tally: Tally,
    pub places: Places,
    pub nodes_read: u64,
    pub codes: CodeIndex,
    pub chain: ChainFound,
}

impl Work for Job {
    type Output = Found;

    fn run(&self, is_cancelled: &dyn Fn() -> bool) -> Result<Found, Error> {
        let files = &*self.shared.files;
        let mut recorder = self.part.map(|part| self.shared.workspace.recorder(part));
        let mut places = Places::default();
        let record = &mut |fault: Fault| {
            places.add(&fault);
            // The healer reports the holes. One that it does not meet is in an older state alone.
            let is_healers = matches!((self.task, fault), (Task::Compare(_), Fault::Node { .. }));
            if let Some(recorder) = recorder.as_mut().filter(|_| !is_healers) {
                recorder.record(fault);
            }
        };
        let mut codes = CodeIndex::default();
        let mut counts = Counts::default();
        let mut chain = ChainFound::default();
        match self.task {
            Task::Metadata => files.verify_metadata(is_cancelled)?,
            Task::Checksums(span) => files.verify(&span.keys_under(&[]), is_cancelled)?,
            Task::Codes(span) => codes = CodeIndex::scan(files, span, is_cancelled, record)?,
            Task::Sweep(span) => counts = self.sweep().run(span, is_cancelled, record)?,
            Task::Compare(span) => counts.hidden = self.compare(span, is_cancelled, record)?,
            task => {
                let survey = self.shared.chain.as_ref().expect("only a surveyed chain is planned");
                let summed = &IndexSums::default();
                chain = survey.check(task, ChainWork { files, summed, is_cancelled, record })?;
            }
        }
        // A verification that was cut short does not say so itself.
        if is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        let mut tally = recorder.map(Recorder::close).unwrap_or_default();
        tally.hidden = counts.hidden;
        Ok(Found { tally, places, nodes_read: counts.nodes, codes, chain })
    }
}

impl Job {
    /// Under the flat state's root, if there is one to compare. In the path scheme both are one.
    fn sweep(&self) -> Sweep<'_> {
        let state = self.shared.state.as_ref().expect("only a state is planned to be swept");
        Sweep {
            store: &*self.shared.files,
            scheme: state.scheme,
            root: state.flat.as_ref().map_or(state.root, |flat| flat.root),
            flat: state.flat.as_ref().map(|flat| &flat.extent),
            codes: self.shared.codes.get(),
        }
    }

    /// Gives the number of flat entries below holes.
    fn compare(
        &self,
        span: Span,
        is_cancelled: &dyn Fn() -> bool,
        record: &mut dyn FnMut(Fault),
    ) -> Result<u64, Error> {
        let state = self.shared.state.as_ref().expect("only a state is planned to be compared");
        let changes = &state.flat.as_ref().expect("and only one with a flat state").changes;
        let store = &Overlay { store: &*self.shared.files, changes };
        let sweep = Sweep { store, codes: None, ..self.sweep() };
        let spans = match self.shared.holes.get().filter(|_| state.can_rehash()) {
            Some(holes) => sweep.unproven(span, holes, is_cancelled)?,
            None => vec![span],
        };
        spans.into_iter().map(|span| Ok(sweep.run(span, is_cancelled, record)?.hidden)).sum()
    }
}
