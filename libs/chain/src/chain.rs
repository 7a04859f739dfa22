//! How far a chain reaches, and which of its blocks belong in the freezer.

use std::collections::BTreeMap;
use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Flaw, Numbers, Table};
use reknit_sweep::{KeyRange, Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::ancient::Ancient;
use crate::blocks::Blocks;
use crate::keys;
use crate::part::{BlockId, Part};

/// geth freezes a block at this age at the latest.
const FREEZING_AGE: u64 = 90_000;
/// A pointer that leads further than this beyond every stored header is not believed.
const MAX_LOST_HEADERS: u64 = 1_000_000;

/// One of geth's records of where its chain ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Pointer {
    /// The newest header.
    LastHeader,
    /// The newest block with a body and receipts.
    LastFast,
    /// The newest block that was executed: the head.
    LastBlock,
}

impl Pointer {
    /// All three.
    pub const ALL: [Self; 3] = [Self::LastHeader, Self::LastFast, Self::LastBlock];

    /// Its key.
    pub fn key(self) -> &'static str {
        match self {
            Self::LastHeader => "LastHeader",
            Self::LastFast => "LastFast",
            Self::LastBlock => "LastBlock",
        }
    }
}

/// The chain that a database should hold, as far as what is left of it shows.
#[derive(Clone)]
pub struct Chain {
    /// The tables that geth uses.
    pub tables: BTreeMap<Part, Table>,
    /// The blocks before this belong in the freezer, and the others in the key-value store.
    pub frozen: u64,
    /// The bodies and receipts before this are pruned.
    pub tail: u64,
    /// The blocks before this are in a freezer that is somewhere else.
    pub first: u64,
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
    /// None if there is no block at all.
    ///
    /// With `may_be_elsewhere`, an empty freezer counts as moved rather than lost. With
    /// `may_be_stale`, pointers count as out of date if canonical blocks follow them.
    pub fn survey(
        store: &dyn Store,
        ancient: &Ancient,
        may_be_elsewhere: bool,
        may_be_stale: bool,
    ) -> Result<Option<Self>, StoreError> {
        let longest = ancient.chain.values().map(Table::indexed).max().unwrap_or(0);
        let stored_end = end_of_heights(store)?;
        let mut blocks = Blocks::anywhere(store, &ancient.chain);
        let mut pointers = BTreeMap::new();
        for pointer in Pointer::ALL {
            let block = resolve(store, &mut blocks, pointer, stored_end.max(longest))?;
            pointers.extend(block.map(|block| (pointer, block)));
        }
        let mut tip = pointers.values().copied().max_by_key(|block| block.number);
        if may_be_stale || pointers.len() < Pointer::ALL.len() {
            let above = tip.map_or(0, |tip| tip.number + 1);
            tip = blocks.last_canonical(above..stored_end.max(longest))?.or(tip);
            pointers.retain(|_, block| !may_be_stale || Some(*block) == tip);
        }
        let Some(tip) = tip else { return Ok(None) };
        let block_of = |pointer: Pointer| pointers.get(&pointer).copied().unwrap_or(tip);
        let head = block_of(Pointer::LastBlock);

        let mut chain = Self {
            tables: tables_in_use(store, ancient, stored_end)?,
            frozen: 0,
            tail: 0,
            first: 0,
            tip,
            head,
            full: head.number.max(block_of(Pointer::LastFast).number) + 1,
            bad_pointers: Pointer::ALL.into_iter().filter(|p| !pointers.contains_key(p)).collect(),
            flaws: BTreeMap::new(),
        };
        if may_be_elsewhere && !ancient.has_blocks() {
            let first = next_height(store, 1)?.unwrap_or(tip.number + 1);
            chain.first = if first == 1 { 0 } else { first };
            return Ok(Some(chain));
        }
        chain.find_frozen(store)?;
        chain.find_flaws()?;
        Ok(Some(chain))
    }

    /// The blocks that can be checked.
    pub fn numbers(&self) -> Range<u64> {
        self.first..self.tip.number + 1
    }

    /// The items that a table should have.
    pub fn items_of(&self, part: Part) -> Range<u64> {
        let tail = match part {
            Part::Body | Part::Receipts => self.tail,
            Part::AccessList => self.tables.get(&part).map_or(self.frozen, Table::tail),
            _ => 0,
        };
        tail.min(self.frozen)..self.frozen
    }

    /// Whether geth should have this part of this block.
    pub fn needs(&self, part: Part, number: u64) -> bool {
        match part {
            Part::Hash | Part::Header | Part::Number => true,
            Part::Body | Part::Receipts => (self.tail..self.full).contains(&number),
            Part::Difficulty => self.tables.contains_key(&part),
            Part::AccessList => self.items_of(part).contains(&number),
        }
    }

    /// geth cuts every table to the shortest, which is harmless if the key-value store goes on
    /// from there. Otherwise the blocks in between are lost, and go where geth would have them.
    fn find_frozen(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        let mut usable = Vec::new();
        for table in self.tables.values() {
            usable.push(table.usable()?);
        }
        // geth takes an empty table for a new one.
        let shortest = usable.into_iter().filter(|end| *end > 0).min().unwrap_or(0);
        let end = self.tip.number + 1;
        // The genesis stays in the key-value store.
        let next_stored = next_height(store, shortest.max(1))?.unwrap_or(end);
        let tail = self.tables[&Part::Body].tail().max(self.tables[&Part::Receipts].tail());
        let frozen = match next_stored == shortest.max(1) {
            true => shortest,
            false => {
                let longest = self.tables.values().map(Table::indexed).max().unwrap_or(0);
                let has_data = self.tables.values().any(|table| table.bytes() > 0);
                // With no index left, only the key-value store tells how much was frozen.
                let longest = if longest == 0 && has_data { next_stored } else { longest };
                next_stored.min(longest.max(tail).max(end.saturating_sub(FREEZING_AGE)))
            }
        };
        self.frozen = frozen.min(end);
        self.tail = tail.min(self.frozen);
        Ok(())
    }

    fn find_flaws(&mut self) -> Result<(), StoreError> {
        let is_before_metas = self.tables.contains_key(&Part::Difficulty)
            && !self.tables.values().any(Table::has_meta_file);
        for (part, table) in &self.tables {
            let flaw = table.flaw(self.frozen)?;
            let flaw = flaw.filter(|flaw| *flaw != Flaw::Meta || !is_before_metas);
            self.flaws.extend(flaw.map(|flaw| (*part, flaw)));
        }
        Ok(())
    }
}

/// An upgraded geth leaves `diffs` behind, and an old one has no `bals`.
fn tables_in_use(
    store: &dyn Store,
    ancient: &Ancient,
    stored_end: u64,
) -> Result<BTreeMap<Part, Table>, StoreError> {
    let mut tables = ancient.chain.clone();
    if tables[&Part::AccessList].indexed() == 0 {
        tables.remove(&Part::AccessList);
    }
    let mut has_difficulty = false;
    let mut newest = store.cursor(&KeyRange::under(&keys::height(stored_end.saturating_sub(1))));
    while let Some((key, _)) = newest.next()? {
        has_difficulty |= key.len() == 42 && key.ends_with(b"t");
    }
    // With all blocks frozen, that was the genesis, which an old geth may have written.
    let is_left_behind = tables[&Part::Difficulty].indexed() < tables[&Part::Header].indexed();
    if !has_difficulty || stored_end == 1 && is_left_behind && ancient.has_flush_marks() {
        tables.remove(&Part::Difficulty);
    }
    Ok(tables)
}

/// The block that a pointer names, even if its header or the record of its number is lost.
fn resolve(
    store: &dyn Store,
    blocks: &mut Blocks<'_>,
    pointer: Pointer,
    end: u64,
) -> Result<Option<BlockId>, StoreError> {
    let hash = store.get(pointer.key().as_bytes())?;
    let Some(hash) = hash.and_then(|hash| B256::try_from(&hash[..]).ok()) else { return Ok(None) };
    let believed = Numbers::END.min(end + MAX_LOST_HEADERS);
    if let Some(number) = blocks.number(hash)?.filter(|number| *number < believed) {
        return Ok(Some(BlockId { number, hash }));
    }
    for number in (end.saturating_sub(FREEZING_AGE)..end).rev() {
        let block = BlockId { number, hash };
        if blocks.canonical(number)? == Some(hash) || blocks.header(block)?.is_some() {
            return Ok(Some(block));
        }
    }
    Ok(None)
}

/// The first height from `start` on at which the key-value store has a header or a hash.
fn next_height(store: &dyn Store, start: u64) -> Result<Option<u64>, StoreError> {
    let range = KeyRange { from: keys::height(start), to: keys::height(Numbers::END) };
    let mut cursor = store.cursor(&range);
    let number = |key: &[u8]| Some(u64::from_be_bytes(*key.get(1..)?.first_chunk()?));
    Ok(cursor.next()?.and_then(|(key, _)| number(key)))
}

/// One past the last such height. Cursors only go forwards, so it is found by halving.
fn end_of_heights(store: &dyn Store) -> Result<u64, StoreError> {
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
