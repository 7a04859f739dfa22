//! Says what is left: from the preview of a plan, and again from the files once it is applied.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_chain::Index;

use super::mending::Rounds;
use super::passes::Pass;
use super::round::Swept;
use super::summary::Summary;
use crate::chain::{ChainFound, ChainSurvey, Recheck, inspect};
use crate::counts::{FaultCounts, Unchecked};
use crate::error::Error;
use crate::files::{Files, GethFiles};
use crate::note::LostKeys;
use crate::setup::Only;
use crate::survey::records::Records;

/// What a plan has touched, and so must be read from the new files.
#[derive(Default)]
pub struct ReadBack {
    pub passes: Vec<Pass>,
    pub recheck: Recheck,
    /// What the preview had left, for its sums.
    pub planned: ChainFound,
    pub only: Option<Only>,
}

impl Summary {
    /// Takes what each pass has left, of which the last is of the state that geth will start from,
    /// and what is left outside the state.
    pub(super) fn judge(
        &mut self,
        files: &GethFiles,
        swept: &[Swept],
        chain: Option<(&ChainSurvey, &ChainFound)>,
    ) {
        let mut left = FaultCounts::default();
        for counts in swept.iter().map(|own| own.left.counts()) {
            left.nodes = left.nodes.max(counts.nodes);
            left.codes = left.codes.max(counts.codes);
            left.flat = left.flat.max(counts.flat);
        }
        let needed = swept.last().map(|last| last.left.counts()).unwrap_or_default();
        self.is_start_state_damaged = !needed.is_zero();
        self.harmless = (left.nodes + left.codes) - (needed.nodes + needed.codes);
        let with_findings = swept.iter().rfind(|own| !own.left.findings.is_empty());
        self.left_findings = with_findings.map(|own| own.left.findings.clone()).unwrap_or_default();
        self.not_checked.retain(|what| *what != Unchecked::BelowHoles);
        if left.nodes > 0 {
            self.not_checked.insert(0, Unchecked::BelowHoles);
        }

        for kind in &self.lost {
            match kind {
                LostKeys::Head | LostKeys::Blocks => left.blocks += 1,
                LostKeys::History => left.history += 1,
                LostKeys::State => left.nodes += 1,
                _ => {}
            }
        }
        left.blocks += self.unrestored;
        let damaged: BTreeSet<String> =
            files.damage().into_iter().map(|damage| damage.file).collect();
        left.files = damaged.len() as u64;
        self.start = chain.map(|(survey, _)| survey.start.clone());
        if let Some((survey, found)) = chain {
            let mut found = found.clone();
            // What is left in the state also keeps the flat state from hashing to its root.
            if left.nodes + left.flat > 0 {
                found.indexes.remove(&Index::FlatState);
            }
            let listed = survey.list(&found);
            left.add(listed.counts);
            self.left_chain = listed.faults;
            self.left_side_files = files.surroundings().side_files.clone();
            left.metadata += self.left_side_files.len() as u64;
            left.account_for(&survey.start);
            // A verdict needs a state that was checked.
            if survey.state.is_none() && left.is_zero() {
                left.nodes += 1;
            }
        }
        self.rewind = self.start.as_ref().map(|start| start.rewind).filter(|blocks| *blocks > 0);
        (self.left, self.unmendable) = (left, left);
    }

    /// Judges by the new files alone.
    pub(super) async fn read_back(
        &mut self,
        rounds: &mut Rounds,
        files: GethFiles,
        touched: ReadBack,
    ) -> Result<(), Error> {
        let ReadBack { passes, recheck, planned, only } = touched;
        let mut swept = Vec::new();
        for pass in passes {
            swept.push(rounds.run(files.clone(), pass, None).await?);
        }
        let read = files.clone();
        let inspection =
            rounds.scope.blocking("inspect result", move || inspect(&read, only)).await??;
        let mut chain = None;
        if let Some(survey) = inspection.chain {
            let shards = (&rounds.scope, rounds.workers);
            let mut found =
                recheck.run(shards, Arc::new(files.clone()), &survey, &planned.sums).await?;
            found.flat_hashes = planned.flat_hashes;
            let read = files.clone();
            let conclude =
                move || survey.conclude(&read, &mut found, &|| false).map(|()| (survey, found));
            chain = Some(rounds.scope.blocking("judge indexes", conclude).await??);
        }
        self.judge(&files, &swept, chain.as_ref().map(|(survey, found)| (survey, found)));
        Records(&files).add_addresses(&mut self.left_findings)
    }
}
