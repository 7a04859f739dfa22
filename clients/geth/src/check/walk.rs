//! The hash scheme's trie and code, which the healer walks as one stage of a check.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{Error, TaskOutput, Walk, WalkContext};
use reknit_ethereum::{record_holes, walk_for_check};
use reknit_kv::CancellationToken;
use reknit_sweep::Span;
use reknit_trie::B256;

use super::found::Found;
use super::hash_reader::HashReader;
use super::tasks::TaskRunner;

pub struct HashWalk {
    pub runner: Arc<TaskRunner>,
    pub root: B256,
    pub cost: u64,
}

impl Walk<Found> for HashWalk {
    fn cost(&self) -> u64 {
        self.cost
    }

    fn run<'a>(
        &'a self,
        context: WalkContext<'a>,
    ) -> LocalBoxFuture<'a, Result<TaskOutput<Found>, Error>> {
        let WalkContext { session, fault_list, report_progress } = context;
        let runner = self.runner.clone();
        let reader = Arc::new(HashReader(runner.files.clone()));
        Box::pin(async move {
            let walk = walk_for_check(session, reader.clone(), self.root, report_progress).await?;
            let record = move |_: &CancellationToken| {
                let mut found = Found::default();
                found.tally =
                    record_holes(&*reader, &walk, fault_list, |fault| found.ranges.add(fault))?;
                let has_unnamed_holes = walk.holes_left > walk.holes.len() as u64;
                if has_unnamed_holes {
                    found.ranges.state.add(Span::ALL);
                } else {
                    runner.holes.get_or_init(|| walk.holes.iter().map(|hole| hole.hash).collect());
                }
                Ok(TaskOutput { findings: found, nodes_read: walk.counts.nodes_read })
            };
            session.blocking("list holes", record).await
        })
    }
}
