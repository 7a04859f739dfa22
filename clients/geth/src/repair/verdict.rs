//! Says what a repair leaves: from the preview of a plan, and again from the files once it is applied.

use std::collections::BTreeSet;

use reknit_chain::Index;
use reknit_driver::{Discard, FaultCounts};
use reknit_ethereum::{Finding, RoundResult};
use serde::Serialize;

use super::harm::Harm;
use super::step::Step;
use crate::chain::faults::ChainFault;
use crate::chain::inspection::ChainInspection;
use crate::chain::report::ChainFound;
use crate::check::diagnosis::CheckedContents;
use crate::files::{Files, GethFiles};
use crate::note::LostKeys;
use crate::start::prediction::Prediction;
use crate::surroundings::SideFile;

/// What a repair of a geth's files adds to the summary.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct RepairDetails {
    /// What it does outside the state and the engine's files.
    pub steps: Vec<Step>,
    /// What geth will build again.
    pub reset: Vec<Index>,
    /// The first 100 findings that are left in the state.
    pub findings: Vec<Finding>,
    /// The faults that are left in the chain.
    pub chain_faults: Vec<ChainFault>,
    /// Those in files that hold no chain data.
    pub side_files: Vec<SideFile>,
    /// Of the faults that are left in the state, those in values that geth's journal has replaced.
    /// The head does not need them, but a crash or a reorg does.
    pub harmless: u64,
    /// Kinds of keys that may be lost for good.
    pub lost: Vec<LostKeys>,
    /// What it would have to give up in order to mend more.
    pub needs_discard: BTreeSet<Discard>,
    /// Why nothing is written, although there was a plan.
    pub withheld: Option<Harm>,
}

#[derive(Default)]
pub struct Verdict {
    pub details: RepairDetails,
    pub left: FaultCounts,
    /// None if only the engine's files could be checked.
    pub start: Option<Prediction>,
    /// The blocks before this were in the freezer when the repair began.
    pub frozen: u64,
    /// Pruned blocks that were to be restored, and that no source has. With any, none is restored.
    pub unrestored: u64,
    /// Whether any state that was swept has a damaged node left.
    pub has_holes: bool,
    /// Whether the state that geth starts from has a fault left.
    pub is_start_state_damaged: bool,
    /// Whether pruned blocks are back, so that geth refuses `--history.chain`.
    pub is_unpruned: bool,
}

impl Verdict {
    /// Of a repair that writes nothing, so that all that the check found is left.
    pub fn unchanged(files: &GethFiles, checked: &CheckedContents) -> Self {
        let CheckedContents { inspection, found, .. } = checked;
        let details = RepairDetails {
            findings: found.tally.findings.clone(),
            chain_faults: inspection.list(&found.chain).faults,
            side_files: files.surroundings().side_files.clone(),
            ..RepairDetails::default()
        };
        Self {
            left: checked.faults,
            start: Some(inspection.start.clone()),
            frozen: inspection.chain.as_ref().map_or(0, |chain| chain.frozen),
            has_holes: found.tally.counts().nodes > 0,
            is_start_state_damaged: !details.findings.is_empty(),
            details,
            ..Self::default()
        }
    }

    /// Judges by the last round of each pass, of which the last is of the state that geth will
    /// start from, and by what is left outside the state.
    pub fn judge(
        &mut self,
        files: &GethFiles,
        results: &[RoundResult],
        chain: Option<(&ChainInspection, &ChainFound)>,
    ) {
        self.judge_states(results);
        for kind in &self.details.lost {
            match kind {
                LostKeys::Head | LostKeys::Blocks => self.left.blocks += 1,
                LostKeys::History => self.left.history += 1,
                LostKeys::State => self.left.nodes += 1,
                _ => {}
            }
        }
        self.left.blocks += self.unrestored;
        let damaged: BTreeSet<String> =
            files.damage().into_iter().map(|damage| damage.file).collect();
        self.left.files = damaged.len() as u64;
        self.start = chain.map(|(inspection, _)| inspection.start.clone());
        if let Some((inspection, found)) = chain {
            self.judge_chain(files, inspection, found.clone());
        }
    }

    /// The states share most of their values, so a fault counts once however many have it.
    fn judge_states(&mut self, results: &[RoundResult]) {
        let mut left = FaultCounts::default();
        for counts in results.iter().map(|result| result.left.counts()) {
            left.nodes = left.nodes.max(counts.nodes);
            left.codes = left.codes.max(counts.codes);
            left.flat = left.flat.max(counts.flat);
        }
        let needed = results.last().map(|last| last.left.counts()).unwrap_or_default();
        self.is_start_state_damaged = !needed.is_zero();
        self.details.harmless = (left.nodes + left.codes) - (needed.nodes + needed.codes);
        let with_findings = results.iter().rfind(|result| !result.left.findings.is_empty());
        self.details.findings =
            with_findings.map(|result| result.left.findings.clone()).unwrap_or_default();
        self.has_holes = left.nodes > 0;
        self.left = left;
    }

    fn judge_chain(
        &mut self,
        files: &GethFiles,
        inspection: &ChainInspection,
        mut found: ChainFound,
    ) {
        // What is left in the state also keeps the flat state from hashing to its root.
        if self.left.nodes + self.left.flat > 0 {
            found.indexes.remove(&Index::FlatState);
        }
        let listed = inspection.list(&found);
        self.left += listed.counts;
        self.details.chain_faults = listed.faults;
        self.details.side_files = files.surroundings().side_files.clone();
        self.left.metadata += self.details.side_files.len() as u64;
        inspection.start.account_in(&mut self.left);
        // A verdict needs a state that was checked.
        if inspection.state.is_none() && self.left.is_zero() {
            self.left.nodes += 1;
        }
    }
}
