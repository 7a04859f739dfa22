//! Finds a frozen header, body or receipts again by flipping each of its stored bits in turn.
//!
//! The freezer has no checksum that could point at the bit, but the chain's hashes tell when the
//! right one is hit. That takes time in the square of the item's size, so it is the last resort.

use std::collections::BTreeMap;

use reknit_freezer::{Table, decompress};
use reknit_kv::{CancellationToken, StoreError};

use crate::mender::{Offer, Supplier};
use crate::part::{BlockId, Part};

/// The bytes that one repair may try, which takes a few minutes. An item of 64 KiB needs half.
const BUDGET_BYTES: u64 = 64 << 30;
/// Snappy seldom leaves a run of zeros this long, so an item with one has lost more than a bit.
const LOST_ZEROS: usize = 256;

/// Offers every value that is one bit away from what the freezer holds.
pub struct FlippedBits<'a> {
    tables: &'a BTreeMap<Part, Table>,
    cancel: &'a CancellationToken,
    budget: u64,
}

impl<'a> FlippedBits<'a> {
    /// A supplier for the freezer tables of the chain that is being mended.
    pub fn new(tables: &'a BTreeMap<Part, Table>, cancel: &'a CancellationToken) -> Self {
        Self { tables, cancel, budget: BUDGET_BYTES }
    }
}

impl Supplier for FlippedBits<'_> {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        let Some(table) = self.tables.get(&part) else { return Ok(()) };
        let mut value = Vec::new();
        for (index, block) in wanted.iter().enumerate() {
            // A run of faulty blocks has a wider cause, such as a wrong index.
            let is_near = |other: &&BlockId| other.number.abs_diff(block.number) <= 2;
            if wanted.iter().filter(is_near).count() > 2 {
                continue;
            }
            let longest = (self.budget / 8).isqrt() as usize;
            let mut reader = table.reader(0);
            let Some(stored) = reader.get_stored(block.number, longest)? else { continue };
            if stored.windows(LOST_ZEROS).any(|run| run == [0; LOST_ZEROS]) {
                continue;
            }
            let mut stored = stored.to_vec();
            for bit in 0..stored.len() * 8 {
                if self.cancel.is_cancelled() {
                    return Ok(());
                }
                self.budget = self.budget.saturating_sub(stored.len() as u64);
                stored[bit / 8] ^= 1 << (bit % 8);
                if decompress(&stored, &mut value) && offer(index, &value)? {
                    break;
                }
                stored[bit / 8] ^= 1 << (bit % 8);
            }
        }
        Ok(())
    }

    /// Only a value that the hashes prove may be taken from here.
    fn is_trusted(&self) -> bool {
        false
    }
}
