//! A repair while it is worked out. Each stage adds writes, and the next reads a preview with them.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_chain::Index;
use reknit_driver::{Discard, Error, FaultCounts, Session};
use reknit_ethereum::{Patch, Peers, Suppliers};
use reknit_kv::CancellationToken;
use reknit_lsm::Layer;

use super::copies::Copies;
use super::external_files::ExternalFiles;
use super::state_repair::StateRepair;
use super::step::Step;
use super::stored_genesis::StoredGenesis;
use super::versions::Versions;
use crate::chain::faults::ConfigFlaw;
use crate::chain::inspection::{ChainInspection, inspect};
use crate::chain::recheck::Recheck;
use crate::chain::report::ChainFound;
use crate::check::diagnosis::CheckedContents;
use crate::files::GethFiles;

pub struct Draft {
    pub session: Session,
    pub state: StateRepair,
    pub copies: Copies,
    /// What it may give up, and what it would have to in order to mend more.
    pub may_discard: BTreeSet<Discard>,
    pub needs_discard: BTreeSet<Discard>,
    /// Of the preview, as of the last [`Self::refresh`].
    pub inspection: ChainInspection,
    /// The faults that the writes so far leave outside the state.
    pub left: ChainFound,
    pub external: ExternalFiles,
    pub steps: Vec<Step>,
    pub reset: BTreeSet<Index>,
    /// What must be read back once it is written.
    pub to_read_back: Recheck,
    /// The blocks whose pruned bodies and receipts were to be restored, and that no source has.
    pub unrestored: u64,
}

impl Draft {
    /// A draft with no writes yet.
    pub fn new(
        session: &Session,
        files: &GethFiles,
        checked: &CheckedContents,
        copies: &Copies,
        peers: Peers,
        may_discard: BTreeSet<Discard>,
    ) -> Result<Self, Error> {
        let (inspection, found) = (&checked.inspection, &checked.found.chain);
        let mut sources = copies.states.clone();
        sources.push(Arc::new(Versions(files.database.clone())));
        sources.push(Arc::new(Versions(files.database.leftovers()?)));
        sources.push(Arc::new(StoredGenesis::new(files.database.clone())));
        let mut preview = files.clone();
        let surroundings = preview.surroundings_mut();
        surroundings.settle_folders();
        // A doubt must outlast the damaged file that raised it.
        surroundings.is_config_doubted |= inspection.config_flaw == Some(ConfigFlaw::Doubted);
        let state = StateRepair {
            files: Arc::new(preview),
            suppliers: Suppliers { copies: sources, peers },
            patch: Patch::new(&files.database, &session.workspace.unfinished()),
            layer: Layer::default(),
            written: FaultCounts::default(),
            is_journal_wrong: found.wrong_layer.is_some(),
        };
        let mut to_read_back =
            Recheck { old_states: found.old_states.clone(), ..Recheck::default() };
        for (kind, faults) in &found.histories {
            to_read_back.histories.insert(*kind, faults.items());
        }
        Ok(Self {
            session: session.clone(),
            state,
            copies: copies.clone(),
            may_discard,
            needs_discard: BTreeSet::new(),
            inspection: inspection.clone(),
            left: found.clone(),
            external: ExternalFiles::new(files),
            steps: Vec::new(),
            reset: BTreeSet::new(),
            to_read_back,
            unrestored: 0,
        })
    }

    /// The files with all that is written so far, as of the last [`Self::refresh`].
    pub fn files(&self) -> GethFiles {
        self.state.files.with(&self.state.layer)
    }

    /// Brings the preview up to all that is written, and inspects it as a check would.
    pub async fn refresh(&mut self) -> Result<(), Error> {
        self.state.flush(&self.session).await?;
        self.external.preview_in(Arc::make_mut(&mut self.state.files));
        let (files, only) = (self.files(), self.session.setup.only);
        let contents =
            self.session.blocking("inspect preview", move |_| inspect(&files, only)).await?;
        // A trie that is lost for good can pass for none at all. Its faults are counted already.
        if let Some(inspection) = contents.chain {
            self.inspection = inspection;
        }
        Ok(())
    }

    /// Checks some of the preview, as `survey` has it, and notes that for the read-back.
    pub async fn recheck(
        &mut self,
        recheck: &Recheck,
        inspection: &ChainInspection,
    ) -> Result<ChainFound, Error> {
        self.to_read_back.merge(recheck);
        let found =
            recheck.run(&self.session, Arc::new(self.files()), inspection, &self.left.sums).await?;
        self.left.sums = found.sums.clone();
        Ok(found)
    }

    /// Judges the indexes of the preview.
    pub async fn conclude(&mut self) -> Result<(), Error> {
        let (files, inspection, mut left) =
            (self.files(), self.inspection.clone(), self.left.clone());
        let judge = move |cancel: &CancellationToken| {
            inspection.conclude(&files, &mut left, cancel).map(|()| left)
        };
        self.left = self.session.blocking("judge indexes", judge).await?;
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
        self.state.patch.put(key, value)
    }
}
