//! Reads back what a repair has written, and says what is left.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_sweep::Scheme;

use super::losses::LostKeys;
use super::mending::Rounds;
use super::passes::Pass;
use super::round::Swept;
use super::summary::Summary;
use crate::chain::{ChainFound, ChainSurvey, Recheck};
use crate::error::Error;
use crate::files::{Files, GethFiles};
use crate::report::Unchecked;
use crate::survey::records::Records;
use crate::survey::survey;

impl Summary {
    /// Takes what each pass has left, of which the last is about the state that geth will start
    /// from, and what is left in the chain.
    pub(super) fn judge(
        &mut self,
        mut swept: Vec<Swept>,
        chain: Option<(&ChainSurvey, &ChainFound)>,
    ) {
        let last = swept.pop().unwrap_or_default().left;
        let earlier = swept.pop().unwrap_or_default().left.counts();
        let mut left = last.counts();
        if self.found.scheme == Some(Scheme::Path) {
            self.harmless = (earlier.nodes + earlier.codes).saturating_sub(left.nodes + left.codes);
        }
        left.flat += earlier.flat;
        self.not_checked.retain(|what| *what != Unchecked::BelowHoles);
        if left.nodes > 0 {
            self.not_checked.insert(0, Unchecked::BelowHoles);
        }
        for kind in &self.lost {
            match kind {
                LostKeys::Head | LostKeys::Blocks | LostKeys::ChainConfig => left.blocks += 1,
                LostKeys::History => left.history += 1,
                LostKeys::State => left.nodes += 1,
                LostKeys::OldStates | LostKeys::Preimages | LostKeys::Other => {}
            }
        }
        if let Some((survey, found)) = chain {
            left.add(survey.counts(found));
            self.left_chain = survey.report(found).faults;
            self.rewind = survey.rewind;
        }
        left.blocks += self.unrestored;
        self.left = left;
        self.left_findings = last.findings;
    }

    /// Judges by the new files alone.
    pub(super) async fn read_back(
        &mut self,
        rounds: &mut Rounds,
        files: GethFiles,
        passes: Vec<Pass>,
        recheck: Option<Recheck>,
        restores_pruned: bool,
    ) -> Result<(), Error> {
        let mut swept = Vec::new();
        for pass in passes {
            swept.push(rounds.run(files.clone(), pass, None).await?);
        }
        let files = Arc::new(files);
        let mut chain = None;
        if let Some(recheck) = recheck {
            let read = files.clone();
            let look = move || ChainSurvey::new(&*read, &survey(&*read)?);
            if let Some(survey) = rounds.scope.blocking("survey chain", look).await?? {
                let tail = survey.chain.as_ref().map_or(0, |chain| chain.tail);
                if restores_pruned && self.unrestored == 0 {
                    self.unrestored = tail;
                }
                let found = recheck.run(&rounds.scope, rounds.workers, files.clone(), &survey);
                chain = Some((found.await?, survey));
            }
        }
        self.judge(swept, chain.as_ref().map(|(found, survey)| (survey, found)));

        let damaged: BTreeSet<String> =
            files.damage().into_iter().map(|damage| damage.file).collect();
        self.left.files = damaged.len() as u64;
        Records(&*files).add_addresses(&mut self.left_findings)
    }
}
