//! Mends the state on disk, and then the head's.

use std::sync::Arc;

use reknit_driver::{Error, FaultCounts, Session};
use reknit_ethereum::{
    FaultRanges, Mending, Patch, RoundResult, Rounds, Suppliers, mend_in_rounds,
};
use reknit_kv::CancellationToken;
use reknit_lsm::Layer;
use reknit_mend::Supply;
use reknit_sweep::Scheme;
use tracing::info;

use super::passes::{self, Pass};
use super::round::run_round;
use super::survey::narrow;
use super::versions::Replaced;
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

    /// Gives the last round, which found all that is left, with the places that any of them touched.
    pub async fn mend(&mut self, session: &Session, pass: Pass) -> Result<RoundResult, Error> {
        let (root, ranges) = (pass.root, pass.ranges.clone());
        mend_in_rounds(session, &mut PassRounds { repair: self, session, pass }, root, ranges).await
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

struct PassRounds<'a> {
    repair: &'a mut StateRepair,
    session: &'a Session,
    pass: Pass,
}

impl Rounds for PassRounds<'_> {
    fn suppliers(&mut self) -> &mut Suppliers {
        &mut self.repair.suppliers
    }

    async fn run(&mut self, ranges: FaultRanges, supply: Supply) -> Result<RoundResult, Error> {
        let (repair, session) = (&mut *self.repair, self.session);
        let (mut pass, patched) =
            (Pass { ranges, ..self.pass.clone() }, repair.files.with(&repair.layer));
        if pass.ranges.is_unchecked {
            pass.ranges.state =
                narrow(session, repair.files.clone(), patched.clone(), &pass).await?;
        }
        let mending = Mending { supply, patch: repair.patch.clone() };
        let result = run_round(session, patched, pass, Some(mending)).await?;
        repair.written += result.written;
        repair.flush(session).await?;
        Ok(result)
    }
}
