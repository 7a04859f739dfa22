//! A repair while it is worked out. Each stage adds writes, and the next reads a preview with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_chain::Index;

use super::annexes::Annexes;
use super::discard::Discard;
use super::mending::{Mending, Rounds};
use super::spares::Spares;
use super::step::Step;
use crate::chain::{ChainFound, ChainSurvey, Recheck, inspect};
use crate::error::Error;
use crate::files::GethFiles;
use crate::setup::Only;

pub struct Draft {
    pub rounds: Rounds,
    pub mending: Mending,
    pub copies: Spares,
    pub only: Option<Only>,
    /// What it may give up, and what it would have to in order to mend more.
    pub may_discard: BTreeSet<Discard>,
    pub needs_discard: BTreeSet<Discard>,
    /// Of the preview, as of the last [`Self::refresh`].
    pub survey: ChainSurvey,
    /// The faults that the writes so far leave outside the state.
    pub left: ChainFound,
    pub annexes: Annexes,
    pub steps: Vec<Step>,
    pub reset: BTreeSet<Index>,
    /// What must be read back once it is written.
    pub to_read_back: Recheck,
    /// The blocks whose pruned bodies and receipts were to be restored, and that no source has.
    pub unrestored: u64,
}

impl Draft {
    /// The files with all that is written so far, as of the last [`Self::refresh`].
    pub fn files(&self) -> GethFiles {
        self.mending.files.with(&self.mending.layer)
    }

    /// Runs `work` where it may block, with a way to ask whether to stop.
    pub async fn blocking<T: Send + 'static>(
        &self,
        name: &'static str,
        work: impl FnOnce(&dyn Fn() -> bool) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let scope = self.rounds.scope.clone();
        self.rounds.scope.blocking(name, move || work(&|| scope.is_cancelled())).await?
    }

    /// Brings the preview up to all that is written, and inspects it as a check would.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        self.mending.flush(&self.rounds.scope).await?;
        self.annexes.preview_in(Arc::make_mut(&mut self.mending.files));
        let (files, only) = (self.files(), self.only);
        let inspection = self.blocking("inspect preview", move |_| inspect(&files, only)).await?;
        // A trie that is lost for good can pass for none at all. Its faults are counted already.
        if let Some(survey) = inspection.chain {
            self.survey = survey;
        }
        Ok(())
    }

    /// Checks some of the preview, as `survey` has it, and notes that for the read-back.
    pub async fn recheck(
        &mut self,
        recheck: &Recheck,
        survey: &ChainSurvey,
    ) -> Result<ChainFound, Error> {
        self.to_read_back.merge(recheck);
        let shards = (&self.rounds.scope, self.rounds.workers);
        let found = recheck.run(shards, Arc::new(self.files()), survey, &self.left.sums).await?;
        self.left.sums = found.sums.clone();
        Ok(found)
    }

    /// Judges the indexes of the preview.
    pub async fn conclude(&mut self) -> Result<(), Error> {
        let (files, survey, mut left) = (self.files(), self.survey.clone(), self.left.clone());
        let judge = move |is_cancelled: &dyn Fn() -> bool| {
            survey.conclude(&files, &mut left, is_cancelled).map(|()| left)
        };
        self.left = self.blocking("judge indexes", judge).await?;
        Ok(())
    }

    /// Whether it may give up this kind. If not, the advice will name it.
    pub fn may_give_up(&mut self, kind: Discard) -> bool {
        let is_allowed = self.may_discard.contains(&kind);
        if !is_allowed {
            self.needs_discard.insert(kind);
        }
        is_allowed
    }

    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.mending.patch.put(key, value)
    }
}
