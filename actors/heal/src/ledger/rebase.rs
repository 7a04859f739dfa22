//! Carries a walk's unfinished work over to a new root.
//!
//! The new root is descended wherever it differs from the old one, in step with the old entries
//! sorted by path. Where the two roots agree, the old entries below are kept. Where the old walk
//! had not been, or has nothing to compare with, the new root's node is queued. Every other old
//! entry is dropped. It needs no peer: a node that is not held is queued like any other.

use std::io;
use std::path::Path;

use alloy_primitives::B256;
use alloy_trie::Nibbles;

use super::frontier::Window;
use super::lists::{List, Lists};
use super::visited::Visited;
use super::{Sizes, stop_if};
use crate::block::{Block, Entry};
use crate::diff::{Base, Difference, OldSide};
use crate::error::Error;
use crate::item::{Content, Item, Kind, PLACE_KEY_LEN};
use crate::locate::{Located, Locator};
use crate::progress::Shape;
use crate::sort::{Sorted, Sorter};
use crate::store::{Batch, Keying, NodeStore};
use crate::trie;

/// Past this many disturbed tries and codes, all are taken to be. That bounds the memory.
const MAX_DISTURBED: usize = 100_000;

pub struct Move<'a> {
    pub store: &'a dyn NodeStore,
    pub from: B256,
    pub to: B256,
    pub sizes: Sizes,
    pub scratch: &'a Path,
    pub cancelled: &'a dyn Fn() -> bool,
}

pub struct Moved {
    pub lists: Lists,
    pub pending: Shape,
    pub nodes_read: u64,
}

impl Move<'_> {
    /// Writes the lists of the new root under `generation`, and leaves `old` as it is.
    pub fn run(&self, old: &Lists, generation: u64, visited: &mut Visited) -> Result<Moved, Error> {
        old.audit(self.store, self.cancelled)?;
        let mut sorter = Sorter::new(self.scratch);
        for list in [List::Queue, List::Frontier, List::Shared] {
            for record in old.all(self.store, list) {
                stop_if(self.cancelled)?;
                for entry in record?.block.entries()? {
                    self.spool(&mut sorter, list, &entry.item)?;
                }
            }
        }
        let mut rebase = Rebase {
            plan: self,
            old_entries: sorter.finish().map_err(|error| self.scratch_failed(error))?,
            next_old: None,
            old_root: Locator::new(self.store, self.from),
            disturbed: Some(Default::default()),
            shared: Sorter::new(self.scratch),
            visited,
            buffers: Default::default(),
            moved: Moved {
                lists: Lists::new(generation),
                pending: Shape::default(),
                nodes_read: 0,
            },
        };
        rebase.advance()?;
        let base = Base::of(&Item::root(self.from));
        rebase.descend(&Item::root(self.to), &mut |_| Ok(Difference::Changed(base)))?;
        rebase.finish()
    }

    fn spool(&self, sorter: &mut Sorter, list: List, item: &Item) -> Result<(), Error> {
        let block = Block::of([&Entry::from(*item)]);
        sorter
            .push(&[&item.place_key(), &[list as u8], &block.bytes])
            .map_err(|e| self.scratch_failed(e))
    }

    fn unspool(&self, sorted: &mut Sorted) -> Result<Option<(List, Item)>, Error> {
        stop_if(self.cancelled)?;
        let Some(record) = sorted.next() else { return Ok(None) };
        let mut record = record.map_err(|error| self.scratch_failed(error))?;
        let block = Block::from_bytes(record.split_off(PLACE_KEY_LEN + 1), 1);
        Ok(Some((List::ALL[usize::from(record[PLACE_KEY_LEN])], block.entries()?[0].item)))
    }

    fn scratch_failed(&self, error: io::Error) -> Error {
        Error::Scratch(format!("{:?}: {error}", self.scratch))
    }
}

struct Rebase<'a> {
    plan: &'a Move<'a>,
    /// No old entry covers another, so at most the next one can cover a place.
    old_entries: Sorted,
    next_old: Option<(List, Item)>,
    old_root: Locator<'a>,
    /// Storage tries and codes whose unfinished walk does not carry over whole; none means all.
    disturbed: Option<std::collections::HashSet<Content>>,
    /// Skipped references that survive. Which of them must now be walked is known only at the end.
    shared: Sorter,
    visited: &'a mut Visited,
    /// Entries not yet written, for the queue, the frontier and the shared list.
    buffers: [Vec<Entry>; 3],
    moved: Moved,
}

impl Rebase<'_> {
    /// Accounts for the new root's `item` and all below it.
    fn descend(
        &mut self,
        item: &Item,
        compare: &mut dyn FnMut(&Item) -> Result<Difference, Error>,
    ) -> Result<(), Error> {
        while self.next_old.is_some_and(|(_, old)| old.cmp_place(item).is_lt() && !old.covers(item))
        {
            self.drop_next()?;
        }
        match self.next_old {
            Some((_, old)) if old == *item => return self.keep_next(),
            Some((_, old)) if old.covers(item) => return self.queue(item),
            _ => {}
        }
        match compare(item)? {
            Difference::None => {
                while self.has_old_below(item) {
                    self.keep_next()?;
                }
                Ok(())
            }
            Difference::New => self.queue(item),
            Difference::Unknown(old) => Err(Error::Untrusted(format!(
                "{old} was found sound, but is now missing or corrupt"
            ))),
            Difference::Changed(base) => self.descend_changed(item, base),
        }
    }

    fn descend_changed(&mut self, item: &Item, base: Base) -> Result<(), Error> {
        stop_if(self.plan.cancelled)?;
        let Some(value) = self.plan.store.check(item)?.sound() else { return self.queue(item) };
        if item.hangs_from_account() && self.has_old_below(item) {
            self.disturb(Some((Kind::Node, base.hash)));
        }
        let mut old = OldSide::new(self.plan.store, item, base);
        for child in trie::children(item, &value)? {
            self.descend(&child, &mut |child| old.compare(child))?;
        }
        self.moved.nodes_read += 1 + old.reads();
        Ok(())
    }

    fn has_old_below(&self, item: &Item) -> bool {
        self.next_old.is_some_and(|(_, old)| item.covers(&old))
    }

    fn advance(&mut self) -> Result<Option<(List, Item)>, Error> {
        let next = self.plan.unspool(&mut self.old_entries)?;
        Ok(std::mem::replace(&mut self.next_old, next))
    }

    fn keep_next(&mut self) -> Result<(), Error> {
        match self.advance()? {
            Some((List::Shared, item)) => self.plan.spool(&mut self.shared, List::Shared, &item),
            Some((list, item)) => self.write(list, item),
            None => Ok(()),
        }
    }

    fn drop_next(&mut self) -> Result<(), Error> {
        let Some((list, item)) = self.advance()? else { return Ok(()) };
        if list == List::Shared || item.owner.is_none() || self.disturbed.is_none() {
            return Ok(());
        }
        let content = if item.hangs_from_account() {
            Some(item.content())
        } else {
            match self.old_root.locate(&Item::node(B256::ZERO, item.owner, Nibbles::new()))? {
                Located::Found(storage_root, _) => Some(storage_root.content()),
                _ => None,
            }
        };
        self.disturb(content);
        Ok(())
    }

    /// None stands for a trie that cannot be named.
    fn disturb(&mut self, content: Option<Content>) {
        match (&mut self.disturbed, content) {
            (Some(set), Some(content)) if set.len() < MAX_DISTURBED => drop(set.insert(content)),
            _ => self.disturbed = None,
        }
    }

    fn queue(&mut self, item: &Item) -> Result<(), Error> {
        let is_shared = self.plan.store.keying() == Keying::Hash
            && item.hangs_from_account()
            && !self.visited.insert(item);
        self.write(if is_shared { List::Shared } else { List::Queue }, *item)
    }

    fn write(&mut self, list: List, item: Item) -> Result<(), Error> {
        if list != List::Shared {
            self.moved.pending.found(&item);
        }
        self.buffers[list as usize].push(item.into());
        if self.buffers[list as usize].len() >= 64 * self.plan.sizes.block {
            self.flush(list)?;
        }
        Ok(())
    }

    /// These records count for nothing until a checkpoint names their generation.
    fn flush(&mut self, list: List) -> Result<(), Error> {
        let (entries, mut batch) = (self.buffers[list as usize].split_off(0), Batch::default());
        let (lists, sizes) = (&mut self.moved.lists, self.plan.sizes);
        if list == List::Frontier {
            Window::default().add(lists, &mut batch, entries, sizes.page);
        } else {
            for block in entries.chunks(sizes.block) {
                lists.append(&mut batch, list, 0, Block::of(block));
            }
        }
        self.plan.store.apply(batch)
    }

    fn finish(mut self) -> Result<Moved, Error> {
        while self.next_old.is_some() {
            self.drop_next()?;
        }
        let shared = std::mem::replace(&mut self.shared, Sorter::new(self.plan.scratch));
        let mut shared = shared.finish().map_err(|error| self.plan.scratch_failed(error))?;
        while let Some((_, item)) = self.plan.unspool(&mut shared)? {
            if self.disturbed.as_ref().is_none_or(|set| set.contains(&item.content())) {
                self.queue(&item)?;
            } else {
                self.write(List::Shared, item)?;
            }
        }
        [List::Queue, List::Frontier, List::Shared]
            .into_iter()
            .try_for_each(|list| self.flush(list))?;
        self.moved.nodes_read += self.old_root.reads;
        Ok(self.moved)
    }
}
