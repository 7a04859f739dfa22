//! Finds what the freezers' indexes have lost, and keeps each guess that a check bears out.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use reknit_freezer::{Numbers, Table};

use super::ChainRepair;
use crate::chain::{ChainFound, ChainSurvey};
use crate::error::Error;
use crate::files::GethFiles;
use crate::repair::mending::Rounds;

impl ChainRepair {
    pub(super) async fn salvage(
        &mut self,
        rounds: &Rounds,
        files: Arc<GethFiles>,
    ) -> Result<(), Error> {
        if let Some(history) = &mut self.survey.history {
            // What lies beyond a gap is lost like any other item.
            let missing = Numbers::from(history.end.max(history.tail)..history.id);
            self.left.history.0.iter_mut().for_each(|numbers| numbers.merge(&missing));
            self.recheck.history.merge(&missing);
            history.end = history.end.max(history.id);
        }
        if self.recheck.blocks.is_empty() && self.recheck.history.is_empty() {
            return Ok(());
        }
        let (mut survey, lost) = (self.survey.clone(), self.left.clone());
        let (scope, folder) = (rounds.scope.clone(), rounds.workspace.unfinished());
        let guess = move || {
            guess(&mut survey, &lost, &folder, &|| scope.is_cancelled())?;
            Ok::<_, Error>(survey)
        };
        self.survey = rounds.scope.blocking("salvage items", guess).await??;

        let mut recheck = self.recheck.clone();
        recheck.journal = false;
        let found = recheck.run(&rounds.scope, rounds.workers, files, &self.survey).await?;
        self.left = ChainFound { wrong_layer: self.left.wrong_layer, ..found };
        self.reject_wrong_guesses();
        Ok(())
    }

    fn reject_wrong_guesses(&mut self) {
        if let Some(chain) = &mut self.survey.chain {
            for (part, wrong) in &self.left.blocks.parts {
                let tail = chain.items_of(*part).start;
                chain.tables.entry(*part).and_modify(|table| table.reject(wrong, tail));
            }
        }
        if let Some(history) = &mut self.survey.history {
            for (table, wrong) in history.tables.iter_mut().zip(&self.left.history.0) {
                table.reject(wrong, history.tail);
            }
        }
    }
}

fn guess(
    survey: &mut ChainSurvey,
    lost: &ChainFound,
    folder: &Path,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<(), Error> {
    let salvage = |table: &mut Table, lost: &Numbers, needed: Range<u64>| {
        let lost = lost.within(needed.clone());
        if !lost.is_empty() {
            let scratch = tempfile::tempfile_in(folder).map_err(Error::io(folder))?;
            *table = table.salvage(&lost, needed, scratch, is_cancelled)?;
        }
        Ok::<_, Error>(())
    };
    if let Some(chain) = &mut survey.chain {
        for (part, lost) in &lost.blocks.parts {
            let needed = chain.items_of(*part);
            if let Some(table) = chain.tables.get_mut(part) {
                salvage(table, lost, needed)?;
            }
        }
    }
    if let Some(history) = &mut survey.history {
        let needed = history.numbers();
        for (table, lost) in history.tables.iter_mut().zip(&lost.history.0) {
            salvage(table, lost, needed.clone())?;
        }
    }
    Ok(())
}
