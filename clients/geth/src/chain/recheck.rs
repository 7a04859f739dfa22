//! Runs chosen tasks of the chain's again, on shards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use reknit_chain::{HistoryKind, IndexSums};
use reknit_driver::{Error, Job, Session};
use reknit_freezer::Numbers;
use reknit_kv::CancellationToken;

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
    pub histories: BTreeMap<HistoryKind, Numbers>,
    pub old_states: Numbers,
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
            cancel,
            record: &mut drop,
        };
        self.inspection.check(self.task, context)
    }
}

impl Recheck {
    pub fn merge(&mut self, other: &Self) {
        self.blocks.merge(&other.blocks);
        for (kind, numbers) in &other.histories {
            self.histories.entry(*kind).or_default().merge(numbers);
        }
        self.old_states.merge(&other.old_states);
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
