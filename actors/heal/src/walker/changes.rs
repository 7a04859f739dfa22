//! Gathers what one commit changes, and writes it together with the checkpoint that it leads to.

use reknit_trie::Item;

use super::state::{Walker, check_not_overtaken};
use crate::checkpoint::{Event, Sharing};
use crate::error::Error;
use crate::estimate::Shape;
use crate::journal::{self, Staging};
use crate::lists::{Block, Entry, List, QueueCursor, Window};
use crate::store::{Batch, Held};
use crate::visited::Visited;

#[derive(Default)]
pub(super) struct Changes {
    pub batch: Batch,
    pub shape: Shape,
    pub queued: Vec<Entry>,
    pub holes: Vec<Entry>,
    pub skipped: Vec<Entry>,
    pub staged: Vec<Entry>,
}

impl Walker {
    /// Whether `entry` needs work of its own now. If not, it is noted as a skipped reference.
    pub(super) fn admit(&mut self, entry: Entry, changes: &mut Changes) -> bool {
        let item = &entry.item;
        let is_shareable = item.hangs_from_account() && self.checkpoint.is_found_by_hash(item);
        let is_needed = if self.walk().is_diffing() {
            entry.base.is_some()
        } else {
            !is_shareable || self.visited.insert(item)
        };
        if is_needed {
            changes.shape.found(item);
        } else {
            changes.skipped.push(entry);
        }
        is_needed
    }

    /// Adds entries of the current root that are likely to be holes: each to the queue if it is
    /// held, and otherwise straight to the frontier.
    pub(super) fn add_likely_holes(
        &mut self,
        mut entries: Vec<Entry>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        entries.retain(|entry| self.admit(*entry, changes));
        let items: Vec<Item> = entries.iter().map(|entry| entry.item).collect();
        self.view().check_each(&items, |index, held| {
            let entry = entries[index];
            match held {
                Held::Sound(_) => changes.queued.push(entry),
                Held::Missing => {
                    if entry.item.hangs_from_account() {
                        self.visited.note_hole(&entry.item);
                    }
                    changes.holes.push(entry);
                }
                Held::Corrupt => self.add_hole(entry, Held::Corrupt, changes)?,
            }
            Ok(())
        })
    }

    /// Adds a hole that the walk came upon.
    pub(super) fn add_hole(
        &mut self,
        entry: Entry,
        held: Held<()>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        let item = entry.item;
        let may_recur = item.owner.is_some() && self.checkpoint.is_found_by_hash(&item);
        let is_news = !may_recur || self.counted_holes.insert(&item);
        let is_corrupt = held == Held::Corrupt;
        self.counts.missing += u64::from(is_news && !is_corrupt);
        self.counts.corrupt += u64::from(is_news && is_corrupt);
        changes.holes.push(entry);
        self.checkpoint.apply(Event::HoleFound { item, is_corrupt }, &mut changes.batch)
    }

    pub(super) fn commit(&mut self, changes: Changes) -> Result<(), Error> {
        let was_staging = self.is_staging();
        let mut batch = self.list(changes)?;
        self.advance_phase(&mut batch)?;
        self.check_root_is_still_the_hosts(&batch)?;
        if was_staging {
            self.stage(&mut batch)?;
        }
        if self.config.persist {
            journal::save(self.checkpoint.stored(), &mut batch);
        }
        self.store.apply(batch)?;
        self.committed_counts = self.counts;
        Ok(())
    }

    /// Holds the batch's nodes back. If it begins a switch, the new top node alone takes its place,
    /// so that another one there always shows that the host has written.
    fn stage(&self, batch: &mut Batch) -> Result<(), Error> {
        let top = Item::root(self.walk().root());
        let fetched_top = batch.items.iter().find(|(item, _)| *item == top).cloned();
        Staging::hold_back(batch);
        if self.walk().is_switching() {
            let placed = match fetched_top {
                Some(fetched) => fetched,
                None => (top, Staging(self.store.clone()).staged(&top)?),
            };
            batch.items.push(placed);
        }
        Ok(())
    }

    /// Puts the gathered entries in their lists, and brings the estimate up to date.
    fn list(&mut self, changes: Changes) -> Result<Batch, Error> {
        let Changes { mut batch, shape, queued, holes, skipped, staged } = changes;
        let block_len = self.block_len();
        let page_len = self.page_len();
        let level = self.level.unwrap_or(0);
        let root = Item::root(self.walk().root());
        let is_diffing = self.walk().is_diffing();
        let (lists, estimate) = self.checkpoint.walk_mut().active_mut();
        for (list, entries) in
            [(List::Queue, queued), (List::Skipped, skipped), (List::Staged, staged)]
        {
            for block in entries.chunks(block_len) {
                lists.append(&mut batch, list, level, Block::of(block));
            }
        }
        self.window.add(lists, &mut batch, holes, page_len);
        estimate.add(&shape);
        // Descents into a state that is still being fetched would only meet holes.
        if !is_diffing && lists.len(List::Queue) > lists.len(List::Frontier) {
            estimate.scout(&*self.store, root, &mut self.new_tries)?;
        }
        self.checkpoint.walk_mut().update_percent();
        Ok(batch)
    }

    /// Lets the checkpoint go on to its next phase, and forgets what belonged to the last.
    fn advance_phase(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let generation = self.walk().active().generation();
        let was_orphaned = self.walk().sharing() == Sharing::Orphaned;
        self.checkpoint.apply(Event::Progressed, batch)?;
        if self.walk().active().generation() != generation {
            self.queue = QueueCursor::default();
            self.window = Window::default();
            self.level = None;
        }
        if was_orphaned && self.walk().sharing() != Sharing::Orphaned {
            self.visited = Visited::new(self.config.visited_cap);
        }
        Ok(())
    }

    fn check_root_is_still_the_hosts(&self, batch: &Batch) -> Result<(), Error> {
        if batch.items.is_empty() {
            return Ok(());
        }
        check_not_overtaken(&*self.store, &self.request)
    }
}
