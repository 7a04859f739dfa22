//! The end of a repair: reads the new files, and saves the blocks that geth will erase.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{Error, ReadBack, Session, Summary};
use reknit_ethereum::RoundResult;
use reknit_ethereum::SourcesTried;
use reknit_exchange::Exchange;
use reknit_kv::CancellationToken;
use reknit_lsm::Replay;

use super::passes::Pass;
use super::round::run_round;
use super::verdict::Verdict;
use super::{saved_blocks, summary};
use crate::chain::copied_items::unconfirmed_blocks;
use crate::chain::inspection::{ChainInspection, inspect};
use crate::chain::recheck::Recheck;
use crate::chain::report::ChainFound;
use crate::error::NoState;
use crate::files::{Files, GethFiles, Options};
use crate::inspect::records::Records;

/// What a plan has touched, and so must be read from the new files.
#[derive(Default)]
pub struct Touched {
    pub passes: Vec<Pass>,
    pub recheck: Recheck,
    /// What the preview had left. Its sums stand for the blocks and items that are not read again.
    pub planned: ChainFound,
}

pub struct GethReadBack {
    /// As they were before the repair.
    pub files: GethFiles,
    pub touched: Touched,
    pub verdict: Verdict,
    pub tried: SourcesTried,
    /// Why the files hold nothing to judge besides the engine's, if that is so. It is as of the
    /// last look at them.
    pub no_state: Option<NoState>,
}

impl ReadBack for GethReadBack {
    fn run<'a>(
        mut self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            let is_written = exchange.is_some();
            if let Some(exchange) = exchange {
                let journal_cache = self.files.surroundings().journal_cache.clone();
                self.files = reopen(session, exchange).await?;
                // A journal that the repair has not replaced is not scanned again.
                self.files.surroundings_mut().journal_cache = journal_cache;
                self.judge_new_files(session).await?;
            }
            if summary.saves_blocks {
                self.save_blocks(session, summary).await?;
            }
            if is_written || summary.saves_blocks {
                summary::fill(summary, &self.verdict, self.tried);
            }
            // Sound files of the engine alone do not show that geth will start.
            match self.no_state {
                Some(reason) if summary.found.is_quick && reason.is_by_design() => Ok(()),
                Some(reason) if summary.is_complete() => Err(reason.into()),
                _ => Ok(()),
            }
        })
    }
}

/// Opens the files as geth will, and verifies every new SSTable.
async fn reopen(session: &Session, exchange: Exchange) -> Result<GethFiles, Error> {
    let (location, options) = (session.location.clone(), Options::of(&session.setup));
    let open = move |_: &CancellationToken| {
        let mut files = GethFiles::open(&location, &options, Replay::AsTheEngine)?;
        files.surroundings_mut().settle_folders();
        files.database.verify_tables(|name| exchange.brings(name))?;
        Ok(files)
    };
    session.blocking("open new files", open).await
}

impl GethReadBack {
    async fn judge_new_files(&mut self, session: &Session) -> Result<(), Error> {
        let mut results: Vec<RoundResult> = Vec::new();
        for pass in std::mem::take(&mut self.touched.passes) {
            results.push(run_round(session, self.files.clone(), pass, None).await?);
        }
        let (files, only) = (self.files.clone(), session.setup.only);
        let contents = session.blocking("inspect result", move |_| inspect(&files, only)).await?;
        if let Some(inspection) = contents.chain {
            let found = self.recheck_chain(session, &inspection).await?;
            self.verdict.judge(&self.files, &results, Some((&inspection, &found)));
            self.no_state = None;
        } else {
            self.no_state = Some(contents.state.err().unwrap_or(NoState::NoChain));
            self.verdict.judge(&self.files, &results, None);
        }
        Records(&self.files).add_addresses(&mut self.verdict.details.findings)
    }

    async fn recheck_chain(
        &self,
        session: &Session,
        inspection: &ChainInspection,
    ) -> Result<ChainFound, Error> {
        let Touched { recheck, planned, .. } = &self.touched;
        let mut recheck = recheck.clone();
        if let Some(chain) = &inspection.chain {
            let blocks = unconfirmed_blocks(session, chain, &recheck.copied, &planned.digests);
            recheck.blocks.merge(&blocks.await?);
        }
        let files = Arc::new(self.files.clone());
        let mut found = recheck.run(session, files.clone(), inspection, &planned.sums).await?;
        found.flat_hashes = planned.flat_hashes.clone();
        let inspection = inspection.clone();
        let conclude = move |cancel: &CancellationToken| {
            inspection.conclude(&*files, &mut found, cancel)?;
            Ok(found)
        };
        session.blocking("judge indexes", conclude).await
    }

    /// The file goes to reknit's own data directory, so that a sound node gets no write.
    async fn save_blocks(&self, session: &Session, summary: &mut Summary) -> Result<(), Error> {
        let Some(start) = self.verdict.start.as_ref().filter(|start| start.erases() > 0) else {
            return Ok(());
        };
        let (files, workspace) = (self.files.clone(), session.workspace.clone());
        let erased = start.block + 1..start.block + 1 + start.erased;
        let save =
            move |_: &CancellationToken| saved_blocks::save(&files, erased, workspace.path());
        summary.saved_blocks = Some(session.blocking("save blocks", save).await?);
        Ok(())
    }
}
