//! How far a chain reaches, and which of its blocks belong in the freezer.

use std::collections::BTreeMap;
use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Flaw, Numbers, Table};
use reknit_kv::{KeyRange, Snapshot, StoreError};

use crate::ancient::{Ancient, agreed_tail};
use crate::blocks::Blocks;
use crate::header::Header;
use crate::keys;
use crate::part::{BlockId, Part};
use crate::pointers::{Ends, Pointer};
use crate::profile::{Profile, prune_points};

/// What the files alone cannot tell.
#[derive(Debug, Clone, Copy, Default)]
pub struct Hints {
    /// An empty freezer counts as moved rather than lost.
    pub may_be_elsewhere: bool,
    /// Pointers count as out of date if canonical blocks follow them.
    pub may_be_stale: bool,
    /// The operator has given up the bodies and receipts before this block.
    pub pruned_before: u64,
}

/// The chain that a database should hold, as far as what is left of it shows.
#[derive(Clone)]
pub struct Chain {
    /// The client that keeps it.
    pub profile: &'static Profile,
    /// The hash of block 0, unless that is lost.
    pub genesis: Option<B256>,
    /// The tables that the client uses.
    pub tables: BTreeMap<Part, Table>,
    /// The blocks before this belong in the freezer, and the others in the key-value store.
    pub frozen: u64,
    /// The bodies and receipts before this are gone.
    pub tail: u64,
    /// Whether geth erased those on finding a table empty, rather than pruned them.
    pub is_tail_erased: bool,
    /// The blocks before this are pruned with their headers, or else elsewhere.
    pub first: u64,
    /// Whether they are in a freezer that is somewhere else.
    pub is_elsewhere: bool,
    /// The newest header.
    pub tip: BlockId,
    /// The newest block that was executed.
    pub head: BlockId,
    /// The blocks before this have bodies and receipts.
    pub full: u64,
    /// The pointers that are absent, lead nowhere or are out of date.
    pub bad_pointers: Vec<Pointer>,
    /// What is wrong with tables besides their items.
    pub flaws: BTreeMap<Part, Flaw>,
}

impl Chain {
    /// Works out the extent of the chain. `None` if there is no block at all.
    pub fn inspect(
        store: &dyn Snapshot,
        ancient: &Ancient,
        hints: Hints,
    ) -> Result<Option<Self>, StoreError> {
        let longest = ancient.chain.values().map(Table::indexed).max().unwrap_or(0);
        let stored_end = end_of_heights(store)?;
        let mut blocks = Blocks::anywhere(store, &ancient.chain);
        let ends = Ends::find(store, &mut blocks, stored_end.max(longest), hints.may_be_stale)?;
        let Some(ends) = ends else { return Ok(None) };
        let mut chain = Self {
            profile: ancient.profile,
            genesis: blocks.genesis()?,
            tables: tables_in_use(store, ancient, stored_end)?,
            frozen: 0,
            tail: 0,
            is_tail_erased: false,
            first: ancient.offset,
            is_elsewhere: false,
            tip: ends.tip,
            head: ends.head,
            full: ends.last_full + 1,
            bad_pointers: ends.bad,
            flaws: BTreeMap::new(),
        };
        if hints.may_be_elsewhere && !ancient.has_blocks() {
            let first_stored = next_height(store, 1)?.unwrap_or(chain.tip.number + 1);
            if first_stored > ancient.offset.max(1) && !has_body_at(store, ancient.offset.max(1))? {
                (chain.first, chain.is_elsewhere) = (first_stored, true);
                return Ok(Some(chain));
            }
        }
        chain.find_frozen(store)?;
        chain.find_tail(hints.pruned_before);
        chain.find_flaws(ancient.has_meta_files())?;
        Ok(Some(chain))
    }

    /// The blocks that can be checked.
    pub fn numbers(&self) -> Range<u64> {
        self.first.min(self.tip.number + 1)..self.tip.number + 1
    }

    /// Where `geth prune-history` ends on this chain.
    pub fn prune_points(&self) -> &'static [u64] {
        prune_points(self.genesis)
    }

    /// The block that a bad pointer should name.
    pub fn target_of(&self, pointer: Pointer) -> BlockId {
        if pointer == Pointer::LastHeader { self.tip } else { self.head }
    }

    /// The items that a table should have.
    pub fn items_of(&self, part: Part) -> Range<u64> {
        let own_tail = self.tables.get(&part).map_or(self.frozen, Table::tail);
        let tail = match part {
            Part::Body | Part::Receipts | Part::BorReceipts => self.tail,
            Part::AccessList | Part::Blobs => own_tail,
            Part::Difficulty if self.profile.keeps_difficulty => self.tail,
            _ => self.first,
        };
        tail.min(self.frozen)..self.frozen
    }

    /// Whether the client should have this part of this block.
    pub fn needs(&self, part: Part, number: u64) -> bool {
        match part {
            Part::Hash | Part::Header | Part::Number => true,
            Part::Body | Part::Receipts => (self.tail..self.full).contains(&number),
            Part::Difficulty => {
                self.tables.contains_key(&part) && number >= self.items_of(part).start
            }
            _ => self.tables.contains_key(&part) && self.items_of(part).contains(&number),
        }
    }

    /// Whether the freezer should have this part of this block.
    pub(crate) fn has_frozen(&self, part: Part, number: u64) -> bool {
        (self.first..self.frozen).contains(&number) && self.needs(part, number)
    }

    /// Whether the client needs this part before it can freeze the block.
    ///
    /// BSC freezes no block after Cancun without a record of its blobs, even if it has none.
    pub(crate) fn needs_to_freeze(&self, part: Part, header: Option<&Header>) -> bool {
        let is_due = |header: &Header| {
            header.is_after_cancun() && (self.frozen.max(1)..self.full).contains(&header.number)
        };
        part == Part::Blobs && self.profile.own_part == Some(part) && header.is_some_and(is_due)
    }

    /// Whether the freezer is flawless, and yet ends before the blocks in the key-value store
    /// begin. So does a copy that was left behind when the freezer moved.
    pub fn freezer_ends_early(&self, store: &dyn Snapshot) -> Result<bool, StoreError> {
        let end = self.tables[&Part::Header].indexed();
        for table in self.tables.values() {
            if table.indexed() != end || !table.is_in_step()? {
                return Ok(false);
            }
        }
        let is_stored = next_height(store, end)? == Some(end) || has_body_at(store, end)?;
        if end == 0 || end > self.tip.number || is_stored {
            return Ok(false);
        }
        // A block keeps this record when it is frozen. Without it, it is keys that are lost.
        let mut blocks = Blocks::anywhere(store, &self.tables);
        let last = blocks.canonical(end - 1)?;
        Ok(last.map(|hash| blocks.number(hash)).transpose()?.flatten().is_some())
    }

    /// Works out where the frozen blocks end.
    ///
    /// geth cuts every table to the shortest, which is harmless if the key-value store goes on
    /// from there. Otherwise the blocks in between are lost, and go where geth would have them.
    fn find_frozen(&mut self, store: &dyn Snapshot) -> Result<(), StoreError> {
        let mut usable = Vec::new();
        for table in self.tables.values() {
            usable.push(table.usable()?);
        }
        // geth takes an empty table for a new one.
        let shortest =
            usable.into_iter().filter(|end| *end > self.first).min().unwrap_or(self.first);
        let end = self.tip.number + 1;
        // The genesis stays in the key-value store.
        let next_stored = next_height(store, shortest.max(1))?.unwrap_or(end.max(shortest));
        self.frozen = shortest;
        if next_stored != shortest.max(1) {
            let has_data = self.tables.values().any(|table| table.bytes() > 0);
            let longest = match self.tables.values().map(Table::indexed).max() {
                // With no index left, only the key-value store tells how much was frozen.
                Some(longest) if longest <= self.first && has_data => next_stored,
                longest => longest.unwrap_or(0),
            };
            let pruned = self.tables[&Part::Body].tail().max(self.tables[&Part::Receipts].tail());
            let by_age = end.saturating_sub(self.profile.immutable_age);
            self.frozen = next_stored.min(longest.max(pruned).max(by_age));
        }
        self.full = self.full.max(self.frozen.min(end));
        Ok(())
    }

    fn find_tail(&mut self, pruned_before: u64) {
        let is_usual =
            |tail: u64| self.prune_points().contains(&tail) || tail > 0 && tail == pruned_before;
        let together = self.tables.iter().filter(|(part, _)| self.is_pruned_with_bodies(**part));
        let together = together.map(|(_, table)| table);
        let tail = agreed_tail(together.clone(), is_usual).min(self.frozen);
        let is_explained = self.profile.prunes_headers || is_usual(tail) || tail <= pruned_before;
        self.is_tail_erased = !is_explained && together.clone().any(Table::was_reset);
        self.tail = tail.max(self.first);
        if self.profile.prunes_headers {
            self.first = self.tail;
        }
    }

    fn is_pruned_with_bodies(&self, part: Part) -> bool {
        let is_prunable = self.tables[&part].layout().is_prunable;
        is_prunable && !matches!(part, Part::AccessList | Part::Blobs)
    }

    fn find_flaws(&mut self, has_meta_files: bool) -> Result<(), StoreError> {
        for (part, table) in &self.tables {
            let mut flaw = table.flaw(self.frozen)?;
            if flaw == Some(Flaw::Meta) && !has_meta_files {
                flaw = None;
            }
            if flaw.is_none() && self.is_pruned_with_bodies(*part) && table.tail() > self.tail {
                flaw = Some(Flaw::Meta);
            }
            self.flaws.extend(flaw.map(|flaw| (*part, flaw)));
        }
        Ok(())
    }
}

impl<'a> Blocks<'a> {
    /// Reads each part where geth would, and reads ahead up to the block `end`.
    pub fn in_place(store: &'a dyn Snapshot, chain: &'a Chain, end: u64) -> Self {
        Self::split_at(store, &chain.tables, chain.frozen, end)
    }
}

/// The freezer tables that the client writes to.
///
/// An upgraded geth leaves `diffs` behind, and an old one has no `bals`. BSC has `blobs` from its
/// start, and fills it from Cancun on.
fn tables_in_use(
    store: &dyn Snapshot,
    ancient: &Ancient,
    stored_end: u64,
) -> Result<BTreeMap<Part, Table>, StoreError> {
    let mut tables = ancient.chain.clone();
    for part in [Part::AccessList, Part::Blobs] {
        if let Some(table) = tables.get(&part)
            && table.is_unused()
            && table.flaw(0)?.is_none()
        {
            tables.remove(&part);
        }
    }
    let difficulties = &tables[&Part::Difficulty];
    let keeps_difficulty = if ancient.profile.keeps_difficulty || difficulties.has_flush_mark() {
        true
    } else if ancient.is_untouched() {
        has_difficulty_at(store, stored_end.saturating_sub(1))?
    } else {
        // geth gave up the table in the release that brought flush marks.
        difficulties.exists() && !ancient.has_flush_marks()
    };
    if !keeps_difficulty {
        tables.remove(&Part::Difficulty);
    }
    Ok(tables)
}

fn has_difficulty_at(store: &dyn Snapshot, number: u64) -> Result<bool, StoreError> {
    let mut cursor = store.cursor(&KeyRange::under(&keys::height(number)));
    while let Some((key, _)) = cursor.next()? {
        if key.len() == 42 && key.ends_with(b"t") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the key-value store has a body at this height.
///
/// geth deletes all parts of a block together when it freezes it.
fn has_body_at(store: &dyn Snapshot, number: u64) -> Result<bool, StoreError> {
    let start = [b"b", &number.to_be_bytes()[..]].concat();
    Ok(store.cursor(&KeyRange::under(&start)).next()?.is_some())
}

/// The first height from `start` on at which the key-value store has a header or a hash.
fn next_height(store: &dyn Snapshot, start: u64) -> Result<Option<u64>, StoreError> {
    let range = KeyRange { from: keys::height(start), to: keys::height(Numbers::END) };
    let mut cursor = store.cursor(&range);
    while let Some((key, _)) = cursor.next()? {
        if let Some(number) = keys::height_in(key) {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

/// One past the last height with a header or a hash. Cursors only go forwards, so it is found by
/// binary search.
fn end_of_heights(store: &dyn Snapshot) -> Result<u64, StoreError> {
    let (mut low, mut high) = (0, Numbers::END);
    while low < high {
        let middle = low.midpoint(high);
        match next_height(store, middle)? {
            Some(number) => low = number.max(middle) + 1,
            None => high = middle,
        }
    }
    Ok(low)
}
