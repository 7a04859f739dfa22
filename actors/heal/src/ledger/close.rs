//! Ends a run, and decides what it proved.

use super::checkpoint::Checkpoint;
use super::lists::List;
use super::{Input, Ledger, Opening};
use crate::config::Config;
use crate::error::Error;
use crate::item::Item;
use crate::report::{Mode, Outcome, Report};
use crate::store::{Batch, NodeStore};

impl Ledger {
    /// Commits `input` and ends the run as `unfinished`, unless the books show nothing left.
    ///
    /// This is the only place that calls a walked root complete.
    pub fn close(
        mut self,
        input: Input,
        unfinished: Outcome,
    ) -> Result<(Checkpoint, Report), Error> {
        self.absorb(input)?;
        let is_done = self.walk.bridge.is_none() && self.walk.lists.is_drained();
        if is_done && self.walk.doubted {
            return Err(Error::Untrusted("a fault was seen where the walk may have been".into()));
        }
        let outcome = match self.request.mode {
            _ if !is_done => unfinished,
            Mode::Below(_) => Outcome::PartComplete,
            _ => Outcome::Complete,
        };
        let holes_left = self.walk.active().len(List::Frontier);
        let holes = self.first_holes()?;
        self.record(outcome)?;
        let report = Report {
            root: self.request.root,
            outcome,
            resumed: self.resumed,
            relied_on_record: self.walk.relied,
            counts: self.counts,
            holes_left,
            holes,
        };
        Ok((self.saved, report))
    }

    fn record(&mut self, outcome: Outcome) -> Result<(), Error> {
        let (root, mut batch) = (self.request.root, Batch::default());
        match outcome {
            Outcome::Complete => {
                self.saved.mark_complete(root, self.store.keying(), &mut batch);
                let (is_aside, is_hash_keyed) = (self.is_aside(), self.is_hash_keyed());
                self.saved
                    .walk
                    .take_if(|walk| !is_aside || !is_hash_keyed || walk.target() == root);
                if is_aside {
                    // Checking a root does not make it the current one.
                    batch.records.clear();
                }
            }
            // A finished walk with its frontier is the best checkpoint there is. The one it
            // replaces may have passed these holes before they opened.
            Outcome::Incomplete if self.top_is_vouched_for || self.walk.meter.done() > 0 => {
                self.saved.walk = Some(self.walk.clone());
            }
            Outcome::RootUnavailable if !self.is_aside() => {
                self.saved.walk.iter_mut().for_each(|walk| walk.open_rescan = false);
            }
            Outcome::Abandoned => self.saved.walk = None,
            // A heal of one part leaves holes that the stored walk knows nothing of.
            _ if self.is_aside()
                && self.top_is_vouched_for
                && self.walk.lists.len(List::Frontier) > 0 =>
            {
                self.saved.doubt();
            }
            _ => {}
        }
        self.commit_saved(batch)?;
        self.saved.purge_others(&*self.store)
    }

    fn first_holes(&self) -> Result<Vec<Item>, Error> {
        let mut holes = Vec::new();
        for page in self.walk.active().all(&*self.store, List::Frontier) {
            if holes.len() >= self.config.report_limit {
                break;
            }
            holes.extend(page?.block.entries()?.iter().map(|entry| entry.item));
        }
        holes.sort_by(Item::cmp_place);
        holes.truncate(self.config.report_limit);
        Ok(holes)
    }

    /// Changes the checkpoint while no request is running.
    pub fn amend_idle(
        store: &dyn NodeStore,
        config: &Config,
        opening: Opening,
        change: impl FnOnce(&mut Checkpoint),
    ) -> Result<Checkpoint, Error> {
        let mut checkpoint = opening.resolve(store, config, &|| false)?;
        change(&mut checkpoint);
        if config.persist {
            let mut batch = Batch::default();
            checkpoint.save(&mut batch);
            store.apply(batch)?;
        }
        checkpoint.purge_others(store).map(|()| checkpoint)
    }
}
