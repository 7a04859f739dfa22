//! Digests of the frozen items that a check has proved, as they lie in their data files.
//!
//! To replace one item, a repair copies its whole data file. A copy whose items have these digests
//! holds the very bytes that were proved, so its blocks need not be proved again.

use std::collections::BTreeMap;
use std::ops::Range;

use reknit_freezer::{Numbers, Reader};
use reknit_kv::{CancellationToken, ReadError, StoreError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::chain::Chain;
use crate::part::Part;

/// The blocks whose digests are summed up. A data file of mainnet's bodies has about three stripes.
const STRIPE_BLOCKS: u64 = 8192;
/// A longer item has no digest. It is more likely to be a wrong entry of the index.
const MAX_ITEM_BYTES: usize = 4 << 20;

/// A sum for each table and stripe of blocks. The order of merging changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ItemDigests {
    sums: BTreeMap<Part, BTreeMap<u64, u64>>,
    /// The blocks that were not proved, and are in no sum.
    left_out: Numbers,
}

/// The digest of an item and its number. None if it cannot be read.
pub(crate) fn digest(reader: &mut Reader<'_>, number: u64) -> Result<Option<u64>, StoreError> {
    Ok(reader.get_stored(number, MAX_ITEM_BYTES)?.map(|stored| xxh3_64_with_seed(stored, number)))
}

impl ItemDigests {
    /// Adds an item of a block that is proved.
    pub(crate) fn add(&mut self, part: Part, number: u64, digest: u64) {
        let sum = self.sums.entry(part).or_default().entry(number / STRIPE_BLOCKS).or_default();
        *sum = sum.wrapping_add(digest);
    }

    pub(crate) fn leave_out(&mut self, number: u64) {
        self.left_out.insert(number);
    }

    /// Adds those of other blocks.
    pub fn merge(&mut self, other: &Self) {
        for (part, sums) in &other.sums {
            sums.iter().for_each(|(stripe, sum)| self.add(*part, stripe * STRIPE_BLOCKS, *sum));
        }
        self.left_out.merge(&other.left_out);
    }

    /// The stripes that have any of these blocks.
    pub fn stripes(numbers: &Numbers) -> Vec<Range<u64>> {
        let of_run = |run: Range<u64>| run.start / STRIPE_BLOCKS..run.end.div_ceil(STRIPE_BLOCKS);
        let mut stripes: Vec<u64> = numbers.runs().flat_map(of_run).collect();
        stripes.dedup();
        stripes.iter().map(|stripe| stripe * STRIPE_BLOCKS..(stripe + 1) * STRIPE_BLOCKS).collect()
    }

    /// Reads one of the [`Self::stripes`] from a table of `chain`. Gives the blocks whose items are
    /// as they were proved: none, unless the sum comes out.
    pub fn confirm(
        &self,
        chain: &Chain,
        part: Part,
        stripe: Range<u64>,
        cancel: &CancellationToken,
    ) -> Result<Numbers, ReadError> {
        let proved =
            self.sums.get(&part).and_then(|sums| sums.get(&(stripe.start / STRIPE_BLOCKS)));
        let Some((proved, table)) = proved.zip(chain.tables.get(&part)) else {
            return Ok(Numbers::default());
        };
        let reader = &mut table.reader(stripe.end);
        let (mut sum, mut summed) = (0_u64, Numbers::default());
        for number in stripe.filter(|number| chain.has_frozen(part, *number)) {
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
            if !self.left_out.contains(number)
                && let Some(digest) = digest(reader, number)?
            {
                sum = sum.wrapping_add(digest);
                summed.insert(number);
            }
        }
        Ok(if sum == *proved { summed } else { Numbers::default() })
    }
}
