//! What a pivot move leaves to do once the difference between the two roots is fetched.
//!
//! The diff has read or fetched every node of the new root that differs and has an old
//! counterpart, and has listed the subtrees that have none. All else is equal in both roots, so the
//! old entries still lead to its holes. They stay where they are, and a move costs nothing for the
//! length of the lists. An old entry that the new root lacks is walked like any other, and is
//! noticed only if it is a hole, by looking its place up in the new root.

use reknit_trie::Item;
use tracing::info;

use super::changes::Changes;
use super::state::Walker;
use crate::checkpoint::{Event, Phase, Sharing};
use crate::error::Error;
use crate::journal::{self, Staging};
use crate::lists::{Entry, List, Page};
use crate::locate::{Locator, Reference};
use crate::store::Held;

/// Records handled in one step. A request to stop is heard between steps.
const RECORDS_PER_STEP: usize = 8;

type Hole = (Entry, Held<()>);

impl Walker {
    pub(super) fn has_pivot_work(&self) -> bool {
        match self.walk().phase() {
            Phase::Switching { .. } => true,
            Phase::Diffing { .. } => false,
            Phase::Walking => match self.walk().sharing() {
                Sharing::Covered => false,
                Sharing::Orphaned => self.walk().active().is_drained(),
                Sharing::Rechecking(_) => true,
            },
        }
    }

    /// Commits a bounded part of it.
    pub(super) fn do_pivot_work(&mut self) -> Result<(), Error> {
        let mut changes = Changes::default();
        if self.walk().is_switching() {
            self.hand_over(&mut changes)?;
            self.commit(changes)?;
            return self.note_end_of_switch();
        }
        if let Sharing::Rechecking(1..) = self.walk().sharing() {
            self.recheck_skipped(&mut changes)?;
        }
        self.commit(changes)
    }

    fn note_end_of_switch(&self) -> Result<(), Error> {
        if self.walk().is_switching() {
            return Ok(());
        }
        let root = self.walk().root();
        let queued = self.walk().active().len(List::Queue);
        let holes = self.walk().active().len(List::Frontier);
        info!("[HEAL-BFS] the pivot is now {root}: {queued} entries to walk and {holes} to fetch");
        journal::purge_unused(&*self.store, &self.checkpoint)
    }

    /// Puts the diff's staged nodes in their places, and then gives the walk its skipped subtrees.
    fn hand_over(&mut self, changes: &mut Changes) -> Result<(), Error> {
        let Some(lists) = self.checkpoint.walk_mut().handover_mut() else { return Ok(()) };
        let list = if lists.len(List::Staged) > 0 { List::Staged } else { List::Skipped };
        if lists.len(list) == 0 {
            return Ok(());
        }
        let mut entries = Vec::new();
        for Page { receipt, block, .. } in lists.oldest(&*self.store, list, RECORDS_PER_STEP)? {
            lists.remove(&mut changes.batch, &receipt);
            entries.extend(block.entries()?);
        }
        if list == List::Skipped {
            return self.add_likely_holes(entries, changes);
        }
        let staging = Staging(self.store.clone());
        for Entry { item, .. } in entries {
            changes.batch.items.push((item, staging.staged(&item)?));
        }
        Ok(())
    }

    /// Returns those of the readers' holes that the root has. For each of the others it adds what
    /// the root has there now, since the walk has not been below that place.
    pub(super) fn replace_stale_holes(
        &mut self,
        holes: Vec<Hole>,
        changes: &mut Changes,
    ) -> Result<Vec<Hole>, Error> {
        if !self.walk().has_moved() {
            return Ok(holes);
        }
        let references = self.look_up(holes.iter().map(|(entry, _)| entry.item))?;
        let mut current = Vec::new();
        let mut replacements = Vec::new();
        for ((entry, held), reference) in holes.into_iter().zip(references) {
            if reference == Reference::At(entry.item) {
                current.push((entry, held));
                continue;
            }
            if held == Held::Corrupt && self.checkpoint.is_found_by_hash(&entry.item) {
                let fault = Event::HoleFound { item: entry.item, is_corrupt: true };
                self.checkpoint.apply(fault, &mut changes.batch)?;
            }
            self.drop_stale(entry.item, changes)?;
            replacements.extend(items_of(reference));
        }
        self.add_replacements(replacements, changes)?;
        Ok(current)
    }

    /// Returns those of the frontier's holes that the root has. The others need no replacement:
    /// the diff could not read them either, so it listed all that the root has below them.
    pub(super) fn drop_stale_frontier(
        &mut self,
        holes: Vec<Entry>,
        changes: &mut Changes,
    ) -> Result<Vec<Entry>, Error> {
        let references = self.look_up(holes.iter().map(|entry| entry.item))?;
        let mut current = Vec::new();
        let mut holes_above = Vec::new();
        for (entry, reference) in holes.into_iter().zip(references) {
            if reference == Reference::At(entry.item) {
                current.push(entry);
                continue;
            }
            self.drop_stale(entry.item, changes)?;
            if let Reference::Hole(above, _) = reference {
                holes_above.push(above);
            }
        }
        self.add_replacements(holes_above, changes)?;
        Ok(current)
    }

    /// Has the oldest skipped references walked, but for those whose content is already in hand.
    fn recheck_skipped(&mut self, changes: &mut Changes) -> Result<(), Error> {
        let (lists, _) = self.checkpoint.walk_mut().active_mut();
        let mut entries = Vec::new();
        for page in lists.oldest(&*self.store, List::Skipped, RECORDS_PER_STEP)? {
            lists.remove(&mut changes.batch, &page.receipt);
            entries.extend(page.block.entries()?);
        }
        let rechecked = Event::Rechecked(entries.len() as u64);
        for entry in entries {
            if self.visited.contains(&entry.item) {
                changes.skipped.push(entry);
                continue;
            }
            let references = self.look_up([entry.item].into_iter())?;
            self.add_replacements(references.into_iter().flat_map(items_of).collect(), changes)?;
        }
        self.checkpoint.apply(rechecked, &mut changes.batch)
    }

    /// What the root refers to at each of `places`.
    fn look_up(&mut self, places: impl Iterator<Item = Item>) -> Result<Vec<Reference>, Error> {
        let mut locator = Locator::new(&*self.store, self.walk().root());
        let references = places.map(|place| locator.reference(&place)).collect();
        self.counts.nodes_read += locator.reads;
        references
    }

    fn drop_stale(&mut self, item: Item, changes: &mut Changes) -> Result<(), Error> {
        let (_, estimate) = self.checkpoint.walk_mut().active_mut();
        estimate.discard(&item);
        self.checkpoint.apply(Event::StaleHoleDropped(item), &mut changes.batch)
    }

    fn add_replacements(
        &mut self,
        mut items: Vec<Item>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        // Neighbours may lie below one hole.
        items.dedup();
        self.add_likely_holes(items.into_iter().map(Entry::from).collect(), changes)
    }
}

fn items_of(reference: Reference) -> Vec<Item> {
    match reference {
        Reference::At(item) | Reference::Hole(item, _) => vec![item],
        Reference::Below(items) => items,
    }
}
