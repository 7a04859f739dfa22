//! Lets a later check take the proof of frozen blocks from an earlier one, by digests of their bytes.

use std::ops::Range;

use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::blocks::Blocks;
use crate::chain::Chain;
use crate::check::{BlockFaults, Height, is_sound_extra};
use crate::digests::{ItemDigests, digest};
use crate::indexes::claims::Indexes;
use crate::indexes::sums::IndexSums;
use crate::part::{BlockId, Part};

/// What a check found in a range of frozen blocks that had no fault.
#[derive(Serialize, Deserialize)]
pub struct FrozenProof {
    /// As [`Chain::premises`] gave them.
    pub premises: u64,
    /// Of the blocks' items.
    pub digests: ItemDigests,
    /// What the indexes should have for them.
    pub sums: IndexSums,
    /// As [`BlockFaults::unjudged`].
    pub unjudged: u64,
}

impl FrozenProof {
    /// Whether a check that found `faults` has proved all its blocks.
    pub fn can_follow_from(faults: &BlockFaults) -> bool {
        faults.parts.is_empty() && faults.unproven.is_empty()
    }
}

impl Chain {
    /// A digest of all that a check of `numbers` depends on besides their items and their records of
    /// numbers. None unless they are all frozen.
    pub fn premises(
        &self,
        store: &dyn Snapshot,
        numbers: &Range<u64>,
        indexes: &Indexes,
    ) -> Result<Option<u64>, StoreError> {
        if numbers.end > self.frozen.min(self.tip.number) {
            return Ok(None);
        }
        let next = Height::read(&mut Blocks::in_place(store, self, 0), numbers.end)?;
        let next = (next.hash, next.header.map(|header| (header.hash, header.parent)));
        let within = |own: Range<u64>| own.start.max(numbers.start)..own.end.min(numbers.end);
        let needed: Vec<_> =
            self.tables.keys().map(|part| (part, within(self.items_of(*part)))).collect();
        let extent = (numbers, self.profile.name, within(self.tail..self.full), needed);
        let premises = (extent, next, indexes.claims_on(store, numbers)?);
        Ok(Some(xxh3_64(&serde_json::to_vec(&premises)?)))
    }

    /// Whether the items of `numbers` are the ones that `proof` is of.
    pub fn has_items_of(
        &self,
        proof: &FrozenProof,
        numbers: Range<u64>,
        cancel: &CancellationToken,
    ) -> Result<bool, ReadError> {
        let mut digests = ItemDigests::default();
        for (part, table) in &self.tables {
            let reader = &mut table.reader(numbers.end);
            for number in numbers.clone().filter(|number| self.has_frozen(*part, *number)) {
                let Some(digest) = digest(reader, number)? else { return Ok(false) };
                digests.add(*part, number, digest);
            }
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
        }
        Ok(digests == proof.digests)
    }

    /// Whether the key-value store has the number of each of these blocks, which it keeps for ever.
    pub fn has_numbers_of(
        &self,
        store: &dyn Snapshot,
        numbers: Range<u64>,
    ) -> Result<bool, StoreError> {
        let blocks = &mut Blocks::in_place(store, self, numbers.end);
        for number in numbers {
            let Some(hash) = blocks.canonical(number)? else { return Ok(false) };
            if !is_sound_extra(blocks, Part::Number, BlockId { number, hash })? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
