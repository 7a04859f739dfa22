//! Ends a request, and changes the checkpoint between requests.

use reknit_kv::CancellationToken;
use reknit_trie::Item;

use super::absorb::Input;
use super::state::Walker;
use crate::checkpoint::{Basis, Checkpoint, Event};
use crate::config::Config;
use crate::error::Error;
use crate::journal;
use crate::lists::List;
use crate::report::{Counts, Outcome, Report};
use crate::store::{Batch, NodeStore};

pub(crate) struct Closed {
    pub checkpoint: Checkpoint,
    pub counts: Counts,
    /// None if the walk proved nothing, and the request has to begin again.
    pub report: Option<Report>,
}

impl Walker {
    /// Commits `input` and ends the request as `unfinished`, unless nothing is left to do.
    pub fn close(
        mut self,
        input: Input,
        unfinished: Outcome,
        cancel: &CancellationToken,
    ) -> Result<Closed, Error> {
        self.absorb(input)?;
        let report = self.report(unfinished)?;
        let mut batch = Batch::default();
        if self.rests_on_damage(cancel)? {
            let root = self.request.root;
            tracing::warn!(
                "the store is damaged, so no root counts as complete; walking {root} again"
            );
            self.checkpoint.apply(Event::FaultReported, &mut batch)?;
        }
        let outcome = self.checkpoint.end(unfinished, &mut batch);
        store_alone(&*self.store, &self.config, &self.checkpoint, batch)?;
        let report = outcome.map(|outcome| Report { outcome, ..report });
        Ok(Closed { checkpoint: self.checkpoint, counts: self.counts, report })
    }

    /// Whether the walk is done, but what it took on trust may have been damaged since.
    ///
    /// This is asked last, so that a heal which is often interrupted pays for it only once.
    fn rests_on_damage(&self, cancel: &CancellationToken) -> Result<bool, Error> {
        if !self.builds_on_earlier_work || !self.walk().is_finished() {
            return Ok(false);
        }
        match self.store.is_intact(cancel) {
            Ok(is_intact) => Ok(!is_intact),
            Err(error) => Error::stop_if(cancel).and(Err(Error::store(error))),
        }
    }

    /// Where the walk stands, for a request that ends now as `outcome`.
    pub fn report(&self, outcome: Outcome) -> Result<Report, Error> {
        Ok(Report {
            root: self.request.root,
            outcome,
            resumed: self.resumed,
            relied_on_record: self.walk().basis() == Basis::Recorded,
            counts: self.counts,
            holes_left: self.walk().active().len(List::Frontier),
            holes: self.first_holes()?,
        })
    }

    fn first_holes(&self) -> Result<Vec<Item>, Error> {
        let mut holes = Vec::new();
        for page in self.walk().active().all(&*self.store, List::Frontier) {
            if holes.len() >= self.config.report_limit {
                break;
            }
            let entries = page?.block.entries()?;
            holes.extend(entries.iter().map(|entry| entry.item));
        }
        holes.sort_by(Item::cmp_place);
        holes.truncate(self.config.report_limit);
        Ok(holes)
    }
}

/// Applies `events` while no request is running.
pub(crate) fn amend(
    store: &dyn NodeStore,
    config: &Config,
    mut checkpoint: Checkpoint,
    events: &[Event],
) -> Result<Checkpoint, Error> {
    let mut batch = Batch::default();
    for event in events {
        checkpoint.apply(*event, &mut batch)?;
    }
    store_alone(store, config, &checkpoint, batch)?;
    Ok(checkpoint)
}

fn store_alone(
    store: &dyn NodeStore,
    config: &Config,
    checkpoint: &Checkpoint,
    mut batch: Batch,
) -> Result<(), Error> {
    if config.persist {
        journal::save(checkpoint.stored(), &mut batch);
    }
    store.apply(batch)?;
    store.flush().map_err(Error::store)?;
    journal::purge_unused(store, checkpoint)
}
