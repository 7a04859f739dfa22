//! geth's three records of where its chain ends, and which of them to believe.

use std::collections::BTreeMap;

use alloy_primitives::B256;
use reknit_freezer::Numbers;
use reknit_kv::{Snapshot, StoreError};
use serde::{Deserialize, Serialize};

use crate::blocks::Blocks;
use crate::part::BlockId;

/// How far back a block is looked for, if the record of its number is lost.
const SEARCHED_BLOCKS: u64 = 90_000;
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

    /// The hash that is stored for it.
    pub fn read(self, store: &dyn Snapshot) -> Result<Option<B256>, StoreError> {
        let stored = store.get(self.key().as_bytes())?;
        Ok(stored.and_then(|hash| B256::try_from(&hash[..]).ok()))
    }
}

/// Where the chain ends, as far as the pointers and the blocks show.
pub(crate) struct Ends {
    /// The newest header.
    pub tip: BlockId,
    /// The newest block that was executed.
    pub head: BlockId,
    /// The newest block with a body and receipts.
    pub last_full: u64,
    /// The pointers that geth needs, and that are absent, lead nowhere or are out of date.
    pub bad: Vec<Pointer>,
}

impl Ends {
    /// None if there is no block at all. `end` is one past the highest height that has anything.
    ///
    /// With `may_be_stale`, pointers count as out of date if canonical blocks follow them.
    pub fn find(
        store: &dyn Snapshot,
        blocks: &mut Blocks<'_>,
        end: u64,
        may_be_stale: bool,
    ) -> Result<Option<Self>, StoreError> {
        let mut named = BTreeMap::new();
        for pointer in Pointer::ALL {
            named.extend(resolve(store, blocks, pointer, end)?.map(|block| (pointer, block)));
        }
        let mut believed = without_abandoned(blocks, &named)?;
        let number_of = |pointer: Pointer| believed.get(&pointer).map(|block| block.number);
        if number_of(Pointer::LastHeader)
            < number_of(Pointer::LastBlock).max(number_of(Pointer::LastFast))
        {
            believed.remove(&Pointer::LastHeader);
        }
        let mut tip = believed.values().copied().max_by_key(|block| block.number);
        if may_be_stale || !believed.contains_key(&Pointer::LastHeader) {
            let above = tip.map_or(0, |tip| tip.number + 1);
            tip = blocks.last_proved(above..end)?.or(tip);
        }
        if tip.is_none() {
            // The frozen hashes outlive the loss of every key and header.
            tip = blocks.last_hash(0..end)?;
        }
        let Some(tip) = tip else { return Ok(None) };
        if may_be_stale {
            believed.retain(|_, block| *block == tip);
        }

        let head = believed.get(&Pointer::LastBlock).copied().unwrap_or(tip);
        let last_fast = believed.get(&Pointer::LastFast).map_or(0, |block| block.number);
        // geth takes the head for a `LastFast` that is absent or leads nowhere.
        let is_needed =
            |pointer: &Pointer| *pointer != Pointer::LastFast || named.contains_key(pointer);
        let bad =
            Pointer::ALL.into_iter().filter(is_needed).filter(|own| !believed.contains_key(own));
        Ok(Some(Self { tip, head, last_full: head.number.max(last_fast), bad: bad.collect() }))
    }
}

/// Leaves out a pointer from before a reorg: one that the canonical hashes and another pointer
/// contradict.
fn without_abandoned(
    blocks: &mut Blocks<'_>,
    named: &BTreeMap<Pointer, BlockId>,
) -> Result<BTreeMap<Pointer, BlockId>, StoreError> {
    let mut believed = BTreeMap::new();
    for (pointer, block) in named {
        let is_seconded = named.values().filter(|own| *own == block).count() > 1;
        let is_alone = named.len() == 1;
        if is_seconded || is_alone || blocks.canonical(block.number)? == Some(block.hash) {
            believed.insert(*pointer, *block);
        }
    }
    Ok(believed)
}

/// The block that a pointer names, even if its header or the record of its number is lost.
fn resolve(
    store: &dyn Snapshot,
    blocks: &mut Blocks<'_>,
    pointer: Pointer,
    end: u64,
) -> Result<Option<BlockId>, StoreError> {
    let Some(hash) = pointer.read(store)? else { return Ok(None) };
    let believed = Numbers::END.min(end + MAX_LOST_HEADERS);
    if let Some(number) = blocks.number(hash)?.filter(|number| *number < believed) {
        return Ok(Some(BlockId { number, hash }));
    }
    for number in (end.saturating_sub(SEARCHED_BLOCKS)..end).rev() {
        let block = BlockId { number, hash };
        if blocks.canonical(number)? == Some(hash) || blocks.header(block)?.is_some() {
            return Ok(Some(block));
        }
    }
    Ok(None)
}
