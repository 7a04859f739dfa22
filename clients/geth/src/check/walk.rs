//! The hash scheme's trie and code, which a descent walks as one stage of a check.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{Error, TaskOutput, Walk, WalkContext};
use reknit_ethereum::{Descended, find_holes, record_holes};
use reknit_kv::CancellationToken;
use reknit_sweep::Span;
use reknit_trie::{B256, Item};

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
            let tops = vec![Item::root(self.root)];
            let Descended { holes, nodes_read } =
                find_holes(session, reader, tops, report_progress).await?;
            let record = move |_: &CancellationToken| {
                let mut found =
                    Found { tally: record_holes(&holes, fault_list), ..Found::default() };
                holes.named.iter().for_each(|hole| found.ranges.add(hole));
                if holes.unnamed > 0 {
                    found.ranges.state.add(Span::ALL);
                } else {
                    let hashes = holes.named.iter().filter_map(|hole| Some(hole.item()?.hash));
                    runner.holes.get_or_init(|| hashes.collect());
                }
                Ok(TaskOutput { findings: found, nodes_read })
            };
            session.blocking("list holes", record).await
        })
    }
}
