//! Gives a head without state one, or else makes the newest block that has one the head.

use std::sync::Arc;

use reknit_chain::{BlockId, Header, Pointer};
use reknit_sweep::{Scheme, Store};
use tracing::info;

use super::chain::ChainRepair;
use super::mending::{Mended, Mending, Rounds};
use super::passes::Pass;
use super::step::Step;
use crate::chain::head::newest_by_hash;
use crate::error::Error;
use crate::files::Files;
use crate::places::Places;
use crate::report::FaultCounts;
use crate::survey::records::Records;
use crate::survey::{State, by_hash, headers};

/// The flat state's journal and its mark of a crash, before v1.16 and in the hash scheme.
const FLAT_RECORDS: [&[u8]; 2] = [b"SnapshotJournal", b"SnapshotRecovery"];

pub struct HeadRepair<'a> {
    pub mending: &'a mut Mending,
    pub rounds: &'a mut Rounds,
    pub chain: &'a mut ChainRepair,
    pub state: &'a State,
}

impl HeadRepair<'_> {
    /// Gives the state that geth will start from, if that is no longer the one that was checked.
    pub async fn run(mut self, has_sources: bool) -> Result<Option<Mended>, Error> {
        let files = self.mending.files.with(&self.mending.layer);
        let Some(block) = self.chain.survey.chain.as_ref().map(|chain| chain.head) else {
            return Ok(None);
        };
        let Some(head) = headers::read(&files, block.number, block.hash)? else { return Ok(None) };
        let (is_behind, is_stranded) =
            (self.chain.survey.rewind.is_some(), self.chain.survey.is_stranded);
        // A new state has no history, which is all that an archive is kept for.
        let would_lose_archive = self.state.scheme == Scheme::Path
            && (Records(&files).is_archive()? || files.ancient().has_other_tables);
        if has_sources
            && (is_stranded || is_behind && !would_lose_archive)
            && let Some(healed) = self.heal(head).await?
        {
            return Ok(Some(healed));
        }
        let is_root_lost = self.state.scheme == Scheme::Hash
            && self.state.root == head.root
            && !by_hash::has_state(&files, head.root)?;
        if self.state.scheme == Scheme::Hash && (is_stranded || is_root_lost) {
            return self.set_back(head).await;
        }
        Ok(None)
    }

    async fn heal(&mut self, head: Header) -> Result<Option<Mended>, Error> {
        let State { scheme, flat, .. } = self.state;
        let before = (self.mending.layer.clone(), self.mending.written);
        let mut healed = None;
        if self.mending.graft(&self.rounds.scope, *scheme, head.root).await? {
            info!("checking the head's state, and bringing the flat state up to it");
            let flat = flat.as_ref().map(|flat| flat.extent.clone());
            healed = self.mend_whole(Pass { flat, ..whole(*scheme, head) }).await?;
        }
        if healed.is_none() {
            self.mending.roll_back(before);
            return Ok(None);
        }

        let (files, patch) = (&self.mending.files, &self.mending.patch);
        if flat.is_some() {
            patch.put(b"SnapshotRoot", head.root.as_slice())?;
            for key in FLAT_RECORDS {
                if files.get(key)?.is_some() {
                    patch.put(key, &[])?;
                }
            }
        }
        if *scheme == Scheme::Path {
            self.chain.start_history_afresh(files, patch)?;
        }
        self.finish(Step::HealHead { block: head.number });
        Ok(healed)
    }

    async fn set_back(&mut self, head: Header) -> Result<Option<Mended>, Error> {
        let files = self.mending.files.with(&self.mending.layer);
        let scope = self.rounds.scope.clone();
        let search = move || newest_by_hash(&files, head, &|| scope.is_cancelled());
        let Some(newest) = self.rounds.scope.blocking("find a state", search).await?? else {
            return Ok(None);
        };
        // The check has been through that state, unless it took the head's for a lost one.
        let mut mended = None;
        if newest.root != self.state.root {
            info!(block = newest.number, "checking the newest state that is left");
            let before = (self.mending.layer.clone(), self.mending.written);
            mended = self.mend_whole(whole(Scheme::Hash, newest)).await?;
            if mended.is_none() {
                self.mending.roll_back(before);
                return Ok(None);
            }
        }
        self.mending.patch.put(Pointer::LastBlock.key().as_bytes(), newest.hash.as_slice())?;
        if let Some(chain) = &mut self.chain.survey.chain {
            chain.head = BlockId { number: newest.number, hash: newest.hash };
        }
        self.finish(Step::SetBack { from: head.number, to: newest.number });
        Ok(mended)
    }

    /// None unless nothing is left.
    async fn mend_whole(&mut self, pass: Pass) -> Result<Option<Mended>, Error> {
        let swept = self.mending.mend(self.rounds, pass.clone()).await?;
        let is_whole = swept.left.counts() == FaultCounts::default();
        Ok(is_whole.then(|| Mended { passes: vec![pass], swept: vec![swept] }))
    }

    fn finish(&mut self, step: Step) {
        self.chain.survey.rewind = None;
        self.chain.survey.is_stranded = false;
        self.chain.steps.push(step);
    }
}

fn whole(scheme: Scheme, block: Header) -> Pass {
    Pass { scheme, root: block.root, flat: None, changes: Arc::default(), places: Places::all() }
}
