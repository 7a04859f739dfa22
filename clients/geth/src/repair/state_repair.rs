//! Runs rounds until a state has no fault left that any source can mend.

use std::collections::HashSet;
use std::sync::Arc;

use alloy_primitives::map::B256Map;
use reknit_driver::{Error, FaultCounts, Session};
use reknit_ethereum::Suppliers;
use reknit_kv::CancellationToken;
use reknit_lsm::Layer;
use reknit_mend::Supply;
use reknit_sweep::Scheme;
use tracing::info;

use super::passes::{self, Pass};
use super::patch::Patch;
use super::round::{Mending, RoundResult, run_round};
use super::survey::narrow;
use super::versions::Replaced;
use crate::fault_ranges::FaultRanges;
use crate::files::GethFiles;
use crate::inspect::state::State;
use crate::inspect::trie_journal::TrieJournal;

/// The states that a repair went through, and the last round of each.
#[derive(Default)]
pub struct RepairOutcome {
    pub passes: Vec<Pass>,
    pub results: Vec<RoundResult>,
}

impl RepairOutcome {
    /// Each state, with the places that had a fault.
    pub fn into_touched(self) -> Vec<Pass> {
        let touched = |(pass, result): (Pass, RoundResult)| Pass { ranges: result.touched, ..pass };
        self.passes.into_iter().zip(self.results).map(touched).collect()
    }

    pub fn is_whole(&self) -> bool {
        self.results.iter().all(|result| result.left.counts().is_zero())
    }
}

/// The patch as it grows, and the suppliers of its values.
pub struct StateRepair {
    /// Without the patch.
    pub files: Arc<GethFiles>,
    pub suppliers: Suppliers,
    pub patch: Patch,
    /// The patch as of the last [`Self::flush`].
    pub layer: Layer,
    pub written: FaultCounts,
    /// A journal with a wrong value must not decide what is written, until it is mended.
    pub is_journal_wrong: bool,
}

impl StateRepair {
    /// Mends the faults in `ranges` of the state on disk, and then those of the head's state, which
    /// geth reaches through its journal.
    pub async fn mend_state(
        &mut self,
        session: &Session,
        state: State,
        ranges: &FaultRanges,
    ) -> Result<RepairOutcome, Error> {
        if !ranges.is_empty() {
            info!("working out the repair");
        }
        let mut journal = TrieJournal::default();
        if state.scheme == Scheme::Path {
            let files = self.files.clone();
            journal = session.blocking("read journal", move |_| TrieJournal::read(&*files)).await?;
        }
        let passes = passes::on_disk(&state, ranges);
        let mut results: Vec<RoundResult> = Vec::new();
        for pass in &passes {
            results.push(self.mend(session, pass.clone()).await?);
        }

        // The journal's old values are a source too. They seldom help, so they come last.
        if !results[0].open.is_empty() && journal.exists() {
            let decode = move |_: &CancellationToken| journal.old_values();
            let old_values = session.blocking("read old values", decode).await?;
            self.suppliers.copies.insert(0, Arc::new(Replaced(old_values)));
            let ranges = results[0].open.clone();
            let mut result = self.mend(session, Pass { ranges, ..passes[0].clone() }).await?;
            result.touched.merge(&results[0].touched);
            results[0] = result;
        }

        let mut outcome = RepairOutcome { passes, results };
        if !self.is_journal_wrong {
            self.mend_head(session, &mut outcome).await?;
        }
        Ok(outcome)
    }

    /// Adds the state that geth reaches through its journal, if `outcome` has only the one on disk.
    pub async fn mend_head(
        &mut self,
        session: &Session,
        outcome: &mut RepairOutcome,
    ) -> Result<(), Error> {
        let ([disk], [result]) = (&outcome.passes[..], &outcome.results[..]) else { return Ok(()) };
        if disk.scheme != Scheme::Path {
            return Ok(());
        }
        let (files, disk, left) = (self.files.with(&self.layer), disk.clone(), result.open.clone());
        let find_head = move |_: &CancellationToken| {
            passes::at_head(&files, &TrieJournal::read(&files)?, &disk, &left)
        };
        if let Some(head) = session.blocking("apply journal", find_head).await? {
            outcome.results.push(self.mend(session, head.clone()).await?);
            outcome.passes.push(head);
        }
        Ok(())
    }

    /// Runs rounds, and asks the peers between them. Gives the last, which found all that is left,
    /// with the places that any of them touched.
    pub async fn mend(&mut self, session: &Session, mut pass: Pass) -> Result<RoundResult, Error> {
        let mut touched = FaultRanges::default();
        // These come first and alone, so that no sweep mends them once more.
        touched.rebuilt = std::mem::take(&mut pass.ranges.rebuilt);
        if !touched.is_empty() {
            let rebuilt = Pass { ranges: touched.clone(), ..pass.clone() };
            pass.ranges.merge(&self.run_round(session, rebuilt, Supply::default()).await?.open);
        }
        let (mut fetched, mut hopeless) = (B256Map::default(), HashSet::new());
        loop {
            if pass.ranges.is_unchecked {
                let patched = self.files.with(&self.layer);
                pass.ranges.state = narrow(session, self.files.clone(), patched, &pass).await?;
            }
            let had_fetched = !fetched.is_empty();
            let supply = Supply { sources: self.suppliers.copies.clone(), fetched, hopeless };
            let result = self.run_round(session, pass.clone(), supply).await?;
            touched.merge(&result.touched);
            let peers = &mut self.suppliers.peers;
            fetched = peers.fetch(&session.scope, pass.root, &result.wanted, &result.bare).await?;
            // If this round could not write what was fetched for it, the next cannot either.
            let has_news = !fetched.is_empty() && !had_fetched;
            let is_stuck = result.written.is_zero() && !has_news;
            if is_stuck || result.open.is_empty() {
                return Ok(RoundResult { touched, ..result });
            }
            let FaultCounts { nodes, codes, flat, .. } = self.written;
            info!(nodes, codes, flat, fetched = fetched.len(), "values found so far");
            hopeless = result.wanted.into_iter().collect();
            pass.ranges = result.open;
        }
    }

    async fn run_round(
        &mut self,
        session: &Session,
        pass: Pass,
        supply: Supply,
    ) -> Result<RoundResult, Error> {
        let mending = Mending { supply, patch: self.patch.clone() };
        let result = run_round(session, self.files.with(&self.layer), pass, Some(mending)).await?;
        self.written += result.written;
        self.flush(session).await?;
        Ok(result)
    }

    pub async fn flush(&mut self, session: &Session) -> Result<(), Error> {
        let patch = self.patch.clone();
        self.layer = session.blocking("write patch", move |_| patch.flush()).await?;
        Ok(())
    }

    /// Goes back to an earlier layer, and to what was written by then.
    pub fn roll_back(&mut self, (layer, written): (Layer, FaultCounts)) {
        self.patch.roll_back(layer.clone());
        (self.layer, self.written) = (layer, written);
    }
}
