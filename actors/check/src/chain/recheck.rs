//! Runs chosen tasks of the chain's again, on shards.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use reknit_chain::{HistoryKind, IndexSums};
use reknit_freezer::Numbers;
use reknit_supervise::Scope;

use super::report::ChainFound;
use super::survey::ChainSurvey;
use super::tasks::Work as ChainWork;
use crate::error::Error;
use crate::files::Files;
use crate::shard::{self, Work};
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
struct Share {
    files: Arc<dyn Files>,
    survey: Arc<ChainSurvey>,
    summed: Arc<IndexSums>,
    task: Task,
}

impl Work for Share {
    type Output = ChainFound;

    fn run(&self, is_cancelled: &dyn Fn() -> bool) -> Result<ChainFound, Error> {
        let work = ChainWork {
            files: &*self.files,
            summed: &self.summed,
            is_cancelled,
            record: &mut drop,
        };
        self.survey.check(self.task, work)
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
        (scope, workers): (&Scope, usize),
        files: Arc<dyn Files>,
        survey: &ChainSurvey,
        summed: &IndexSums,
    ) -> Result<ChainFound, Error> {
        let mut tasks = self.others.clone();
        if let Some(chain) = &survey.chain {
            let blocks = ranges(&self.blocks, chain.numbers());
            tasks.extend(blocks.map(|range| Task::Blocks(range.start, range.end)));
            let states = ranges(&self.old_states, chain.numbers());
            tasks.extend(states.map(|range| Task::OldStates(range.start, range.end)));
        }
        for history in survey.histories() {
            let Some(numbers) = self.histories.get(&history.kind) else { continue };
            let items = ranges(numbers, history.numbers());
            tasks.extend(items.map(|range| Task::History(history.kind, range.start, range.end)));
        }
        let mut found = ChainFound { sums: summed.clone(), ..ChainFound::default() };
        let (survey, summed) = (Arc::new(survey.clone()), Arc::new(IndexSums::besides(summed)));
        let share = |task| Share {
            files: files.clone(),
            survey: survey.clone(),
            summed: summed.clone(),
            task,
        };
        shard::run_all(scope, workers, tasks.into_iter().map(share), |own| found.merge(&own))
            .await?;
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
