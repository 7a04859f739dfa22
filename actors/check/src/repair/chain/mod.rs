//! The chain's half of a repair: blocks, head pointers, state history and journal.

mod annexes;
mod blocks;
mod copies;
mod history;
mod remote;
mod salvage;

use std::sync::Arc;

use reknit_chain::Pointer;
use reknit_lsm::{Database, Layer};

pub use self::annexes::Annexes;
pub use self::copies::BlockCopy;
pub use self::remote::Remote;
use super::mending::{Mending, Rounds};
use super::step::Step;
use crate::chain::{ChainFound, ChainSurvey, Recheck};
use crate::error::Error;
use crate::files::GethFiles;

/// Where lost headers, bodies and receipts come from, besides the database's own older files.
pub struct BlockSources {
    pub copies: Vec<BlockCopy>,
    pub remote: Remote,
    pub restores_pruned: bool,
}

/// The chain as it will be after the repair, and what must be written for that.
pub struct ChainRepair {
    pub survey: ChainSurvey,
    pub left: ChainFound,
    pub steps: Vec<Step>,
    pub annexes: Annexes,
    /// What must be read back once it is written.
    pub recheck: Recheck,
    /// The blocks whose pruned bodies and receipts were to be restored, and that no source has.
    pub unrestored: u64,
}

impl ChainRepair {
    /// Mends all but a head without state. From then on, `mending` reads the mended headers.
    pub async fn new(
        mending: &mut Mending,
        rounds: &Rounds,
        (survey, found): (ChainSurvey, ChainFound),
        sources: BlockSources,
    ) -> Result<Self, Error> {
        let mut blocks = found.blocks.blocks();
        blocks.merge(&found.blocks.unproven);
        let mut repair = Self {
            annexes: Annexes::new(&mending.files),
            recheck: Recheck { blocks, history: found.history.items(), journal: true },
            survey,
            left: found,
            steps: Vec::new(),
            unrestored: 0,
        };
        repair.salvage(rounds, mending.files.clone()).await?;

        let (files, patch) = (mending.files.clone(), mending.patch.clone());
        let (scope, folder) = (rounds.scope.clone(), rounds.workspace.unfinished());
        let work_out = move || {
            let mut sources = sources;
            let work = blocks::Work {
                files: &files,
                patch: &patch,
                folder: &folder,
                is_cancelled: &|| scope.is_cancelled(),
            };
            let stash = repair.mend_blocks(&work, &mut sources)?;
            repair.mend_pointers(&work)?;
            let mended = repair.view(&files, &stash);
            repair.mend_history(&mended.with(&patch.flush()?), &patch)?;
            Ok::<_, Error>((repair, mended, sources.remote))
        };
        let (repair, mended, remote) = rounds.scope.blocking("mend chain", work_out).await??;
        mending.files = Arc::new(mended);
        if !remote.has_peers() {
            mending.peers.give_up_table();
        }
        mending.flush(&rounds.scope).await?;
        Ok(repair)
    }

    /// The files with what was found again, and with what is to go to the freezer.
    fn view(&self, files: &GethFiles, stash: &Layer) -> GethFiles {
        let tables = self.survey.chain.iter().flat_map(|chain| chain.tables.clone());
        files.with(stash).with_tables(tables)
    }

    fn mend_pointers(&mut self, work: &blocks::Work<'_>) -> Result<(), Error> {
        let Some(chain) = &mut self.survey.chain else { return Ok(()) };
        for name in std::mem::take(&mut chain.bad_pointers) {
            let block = if name == Pointer::LastBlock { chain.head } else { chain.tip };
            work.patch.put(name.key().as_bytes(), block.hash.as_slice())?;
            self.steps.push(Step::SetPointer { name, block: block.number });
        }
        Ok(())
    }
}

/// Values that are to go to the freezer, under the keys that they had before they were frozen.
type Stash = Database;
