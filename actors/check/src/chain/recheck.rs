//! Checks chosen blocks and items of history again, on shards.

use std::ops::Range;
use std::sync::Arc;

use reknit_freezer::Numbers;
use reknit_supervise::Scope;

use super::report::ChainFound;
use super::survey::ChainSurvey;
use crate::error::Error;
use crate::files::Files;
use crate::plan::{Task, shares};
use crate::shard::{self, Work};

/// Runs that are nearer than this make one task, so that scattered faults make few.
const JOINED_GAP: u64 = 256;

/// What to look at.
#[derive(Clone, Default)]
pub struct Recheck {
    pub blocks: Numbers,
    pub history: Numbers,
    pub journal: bool,
}

#[derive(Clone)]
struct Share {
    files: Arc<dyn Files>,
    survey: Arc<ChainSurvey>,
    task: Task,
}

impl Work for Share {
    type Output = ChainFound;

    fn run(&self, is_cancelled: &dyn Fn() -> bool) -> Result<ChainFound, Error> {
        self.survey.check(&*self.files, self.task, is_cancelled)
    }
}

impl Recheck {
    pub async fn run(
        &self,
        scope: &Scope,
        workers: usize,
        files: Arc<dyn Files>,
        survey: &ChainSurvey,
    ) -> Result<ChainFound, Error> {
        let mut tasks = Vec::from_iter(self.journal.then_some(Task::Journal));
        if let Some(chain) = &survey.chain {
            let ranges = ranges(&self.blocks, chain.numbers());
            tasks.extend(ranges.map(|range| Task::Blocks(range.start, range.end)));
        }
        if let Some(history) = &survey.history {
            let ranges = ranges(&self.history, history.numbers());
            tasks.extend(ranges.map(|range| Task::History(range.start, range.end)));
        }
        let survey = Arc::new(survey.clone());
        let share = |task| Share { files: files.clone(), survey: survey.clone(), task };
        let mut found = ChainFound::default();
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
