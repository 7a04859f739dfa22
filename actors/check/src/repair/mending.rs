//! Runs rounds until a state has no fault left that any source can mend.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use reknit_lsm::Layer;
use reknit_mend::Spare;
use reknit_supervise::Scope;
use reknit_sweep::Scheme;
use tracing::info;

use super::passes::{self, Pass};
use super::patch::Patch;
use super::peers::{Fetched, Peers};
use super::round::{Round, Supply, Swept};
use super::spares::Replaced;
use crate::counts::FaultCounts;
use crate::error::Error;
use crate::files::GethFiles;
use crate::places::Places;
use crate::shard;
use crate::survey::State;
use crate::survey::trie_journal::TrieJournal;
use crate::workspace::Workspace;

/// Runs rounds on shards, and keeps the last one's list of faults.
pub struct Rounds {
    pub scope: Scope,
    pub workspace: Arc<Workspace>,
    pub workers: usize,
    pub listed_parts: BTreeSet<usize>,
}

impl Rounds {
    pub async fn run(
        &mut self,
        files: GethFiles,
        pass: Pass,
        supply: Option<Supply>,
    ) -> Result<Swept, Error> {
        let round = Arc::new(Round { files, pass, workspace: self.workspace.clone(), supply });
        let outdated = std::mem::take(&mut self.listed_parts);
        let share_out = move || {
            round.workspace.drop_lists(&outdated);
            round.shares()
        };
        let shares = self.scope.blocking("plan round", share_out).await?;
        self.listed_parts = shares.iter().map(|share| share.part).collect();

        let mut swept = Swept::default();
        shard::run_all(&self.scope, self.workers, shares, |share| swept.merge(share)).await?;
        Ok(swept)
    }
}

/// The states that were gone through, and what each has left.
#[derive(Default)]
pub struct Mended {
    pub passes: Vec<Pass>,
    pub swept: Vec<Swept>,
}

impl Mended {
    pub fn is_whole(&self) -> bool {
        self.swept.iter().all(|own| own.left.counts().is_zero())
    }
}

/// The patch as it grows, and the sources of its values.
pub struct Mending {
    pub files: Arc<GethFiles>,
    pub spares: Vec<Arc<dyn Spare>>,
    pub peers: Peers,
    pub patch: Patch,
    pub layer: Layer,
    pub written: FaultCounts,
}

impl Mending {
    pub async fn mend_state(
        &mut self,
        rounds: &mut Rounds,
        state: State,
        places: &Places,
    ) -> Result<Mended, Error> {
        if !places.is_empty() {
            info!("working out the repair");
        }
        let mut journal = TrieJournal::default();
        if state.scheme == Scheme::Path {
            let files = self.files.clone();
            journal =
                rounds.scope.blocking("read journal", move || TrieJournal::read(&*files)).await??;
        }
        let mut passes = passes::on_disk(&state, places);
        let mut swept = Vec::new();
        for pass in &passes {
            swept.push(self.mend(rounds, pass.clone()).await?);
        }

        // The journal takes long to take apart, and is seldom needed.
        let journal = Arc::new(journal);
        let disk = passes[0].clone();
        if !swept[0].open.is_empty() && journal.exists() {
            let read = journal.clone();
            let old_values =
                rounds.scope.blocking("read old values", move || read.old_values()).await?;
            self.spares.insert(0, Arc::new(Replaced(old_values)));
            let places = swept[0].open.clone();
            swept[0] = self.mend(rounds, Pass { places, ..disk.clone() }).await?;
        }

        let files = self.files.with(&self.layer);
        let left = swept[0].open.clone();
        let find_head = move || passes::at_head(&files, &journal, &disk, &left);
        if let Some(head) = rounds.scope.blocking("apply journal", find_head).await?? {
            swept.push(self.mend(rounds, head.clone()).await?);
            passes.push(head);
        }
        Ok(Mended { passes, swept })
    }

    /// Gives the last round, which found all that is left.
    pub async fn mend(&mut self, rounds: &mut Rounds, mut pass: Pass) -> Result<Swept, Error> {
        let mut fetched = Fetched::default();
        let mut hopeless = HashSet::new();
        loop {
            let had_fetched = !fetched.values.is_empty();
            let supply = Supply {
                spares: self.spares.clone(),
                fetched: fetched.values,
                hopeless,
                patch: self.patch.clone(),
            };
            let swept =
                rounds.run(self.files.with(&self.layer), pass.clone(), Some(supply)).await?;
            self.written.add(swept.written);
            self.flush(&rounds.scope).await?;
            fetched = tokio::select! {
                fetched = self.peers.fetch(pass.root, &swept.wanted) => fetched,
                () = rounds.scope.cancelled() => return Err(Error::INTERRUPTED),
            };
            // What this round fetched and could not write, the next cannot write either.
            let has_news = !fetched.values.is_empty() && !had_fetched;
            let is_stuck = swept.written == FaultCounts::default() && !has_news;
            if is_stuck || swept.open.is_empty() {
                return Ok(swept);
            }
            let FaultCounts { nodes, codes, flat, .. } = self.written;
            info!(nodes, codes, flat, fetched = fetched.values.len(), "values found so far");
            hopeless = swept.wanted.into_iter().collect();
            pass.places = swept.open;
        }
    }

    pub async fn flush(&mut self, scope: &Scope) -> Result<(), Error> {
        let patch = self.patch.clone();
        self.layer = scope.blocking("write patch", move || patch.flush()).await??;
        Ok(())
    }

    /// Goes back to an earlier layer, and to what was written by then.
    pub fn roll_back(&mut self, (layer, written): (Layer, FaultCounts)) {
        self.patch.roll_back(layer.clone());
        (self.layer, self.written) = (layer, written);
    }
}
