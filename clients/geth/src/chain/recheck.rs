//! Runs chosen tasks of the chain's again, on shards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use reknit_chain::{HistoryKind, IndexSums, Part};
use reknit_driver::{Error, Job, Session};
use reknit_freezer::{Numbers, Rewrite};
use reknit_kv::CancellationToken;
use reknit_sweep::Span;

use super::copied_items::CopiedItems;
use super::inspection::ChainInspection;
use super::report::ChainFound;
use super::tasks::ChainTaskContext;
use crate::files::Files;
use crate::task::{Task, shares};

/// Runs that are nearer than this make one task, so that scattered faults make few.
const JOINED_GAP: u64 = 256;

/// What to look at.
#[derive(Clone, Default)]
pub struct Recheck {
    pub blocks: Numbers,
    /// Only a read-back looks at these, since a preview reads them from the old files.
    pub copied: CopiedItems,
    pub histories: BTreeMap<HistoryKind, Numbers>,
    pub old_states: Numbers,
    /// Where to prove the journal.
    pub journal: Vec<Span>,
    pub others: Vec<Task>,
}

#[derive(Clone)]
struct RecheckJob {
    files: Arc<dyn Files>,
    inspection: Arc<ChainInspection>,
    summed: Arc<IndexSums>,
    task: Task,
}

impl Job for RecheckJob {
    type Output = ChainFound;

    fn run(&self, cancel: &CancellationToken) -> Result<ChainFound, Error> {
        let context = ChainTaskContext {
            files: &*self.files,
            summed: &self.summed,
            earlier: &ChainFound::default(),
            cancel,
            record: &mut drop,
        };
        self.inspection.check(self.task, context)
    }
}

impl Recheck {
    /// Adds what shows whether a table of the chain's freezer was written well.
    pub fn add_rewrite(&mut self, part: Part, rewrite: &Rewrite) {
        let copied = rewrite.copied();
        self.blocks.merge(&rewrite.to_read_back().without(&copied));
        self.copied.entry(part).or_default().merge(&copied);
    }

    pub fn merge(&mut self, other: &Self) {
        self.blocks.merge(&other.blocks);
        for (part, numbers) in &other.copied {
            self.copied.entry(*part).or_default().merge(numbers);
        }
        for (kind, numbers) in &other.histories {
            self.histories.entry(*kind).or_default().merge(numbers);
        }
        self.old_states.merge(&other.old_states);
        self.journal.extend(&other.journal);
        if self.journal.contains(&Span::ALL) {
            self.journal = vec![Span::ALL];
        }
        for task in &other.others {
            if !self.others.contains(task) {
                self.others.push(*task);
            }
        }
    }

    /// The sums of what it finds include `summed`.
    pub async fn run(
        &self,
        session: &Session,
        files: Arc<dyn Files>,
        inspection: &ChainInspection,
        summed: &IndexSums,
    ) -> Result<ChainFound, Error> {
        let mut tasks = self.others.clone();
        if let Some(chain) = &inspection.chain {
            let blocks = ranges(&self.blocks, chain.numbers());
            tasks.extend(blocks.map(|range| Task::Blocks(range.start, range.end)));
            let states = ranges(&self.old_states, chain.numbers());
            tasks.extend(states.map(|range| Task::OldStates(range.start, range.end)));
        }
        if let Some(journal) = inspection.path.as_ref().and_then(|path| path.journal.as_ref()) {
            let spans = self.journal.iter().flat_map(|span| journal.split(*span));
            tasks.extend(spans.map(|(span, _)| Task::Journal(span)));
        }
        for history in inspection.histories() {
            let Some(numbers) = self.histories.get(&history.kind) else { continue };
            let items = ranges(numbers, history.numbers());
            tasks.extend(items.map(|range| Task::History(history.kind, range.start, range.end)));
        }
        let mut found = ChainFound { sums: summed.clone(), ..ChainFound::default() };
        let (inspection, summed) =
            (Arc::new(inspection.clone()), Arc::new(IndexSums::besides(summed)));
        let job = |task| RecheckJob {
            files: files.clone(),
            inspection: inspection.clone(),
            summed: summed.clone(),
            task,
        };
        session.run_jobs(tasks.into_iter().map(job), async |own| found.merge(&own)).await?;
        Ok(found)
    }
}

fn ranges(numbers: &Numbers, within: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for run in numbers.within(within).runs() {
        match joined.last_mut() {
            Some(last) if run.start - last.end < JOINED_GAP => last.end = run.end,
            _ => joined.push(run),
        }
    }
    joined.into_iter().flat_map(shares)
}
