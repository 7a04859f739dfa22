//! The hash scheme's trie and code, as one part of a check.

use std::sync::Arc;

use reknit_heal::{Report, Status};
use reknit_supervise::Scope;
use reknit_sweep::Span;
use reknit_trie::B256;

use crate::error::Error;
use crate::hash_reader::HashReader;
use crate::holes::{HoleFinder, for_each_fault};
use crate::job::{Found, Shared};
use crate::places::Places;

pub struct Walk {
    pub shared: Arc<Shared>,
    pub root: B256,
    pub readers: usize,
    /// Its number among the parts of the check.
    pub part: usize,
}

impl Walk {
    /// Walks, or carries on from the queue that an interrupted check has left.
    pub async fn run(self, scope: &Scope, observe: impl FnMut(&Status)) -> Result<Found, Error> {
        let shared = self.shared.clone();
        let datadir = move || shared.workspace.healer_datadir();
        let state = Arc::new(HashReader(self.shared.files.clone()));
        let finder = HoleFinder::open(scope, datadir, state, self.readers).await?;
        let report = finder.walk(self.root, observe).await;
        finder.close().await?;
        let report = report?;
        scope.blocking("list holes", move || self.record(&report)).await?
    }

    fn record(&self, report: &Report) -> Result<Found, Error> {
        let state = HashReader(self.shared.files.clone());
        let mut recorder = self.shared.workspace.recorder(self.part);
        let mut places = Places::default();
        let unnamed = for_each_fault(&state, report, |fault| {
            places.add(&fault);
            recorder.record(fault);
        })?;
        if unnamed > 0 {
            places.state.add(Span::ALL);
        } else {
            self.shared.holes.get_or_init(|| report.holes.iter().map(|hole| hole.hash).collect());
        }
        let mut tally = recorder.close();
        tally.add_unnamed_holes(unnamed);
        Ok(Found { tally, places, nodes_read: report.counts.nodes_read, ..Found::default() })
    }
}
