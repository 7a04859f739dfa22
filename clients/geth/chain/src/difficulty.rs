//! Sums up lost total difficulties, from the oldest block on.

use alloy_primitives::U256;
use reknit_freezer::Numbers;
use reknit_kv::{Snapshot, StoreError};

use crate::blocks::Blocks;
use crate::chain::Chain;
use crate::mender::Write;
use crate::part::{BlockId, Part};

impl Chain {
    /// `store` must show the hashes and headers that were mended. Gives the blocks that are left.
    pub fn mend_difficulties(
        &self,
        store: &dyn Snapshot,
        lost: &Numbers,
        write: &mut Write<'_>,
    ) -> Result<Numbers, StoreError> {
        let mut left = Numbers::default();
        let blocks = &mut Blocks::anywhere(store, &self.tables);
        for run in lost.runs() {
            let mut total = match run.start.checked_sub(1) {
                Some(parent) => stored_total(blocks, parent)?,
                None => Some(U256::ZERO),
            };
            for number in run {
                let block = canonical(blocks, number)?;
                let header = blocks.header(block)?;
                total = total.zip(header).map(|(total, own)| total.saturating_add(own.difficulty));
                match total {
                    Some(total) => write(Part::Difficulty, block, &alloy_rlp::encode(total))?,
                    None => left.insert(number),
                }
            }
        }
        Ok(left)
    }
}

fn canonical(blocks: &mut Blocks<'_>, number: u64) -> Result<BlockId, StoreError> {
    Ok(BlockId { number, hash: blocks.canonical(number)?.unwrap_or_default() })
}

fn stored_total(blocks: &mut Blocks<'_>, number: u64) -> Result<Option<U256>, StoreError> {
    let block = canonical(blocks, number)?;
    let stored = blocks.get(Part::Difficulty, block)?;
    Ok(stored.and_then(|stored| alloy_rlp::decode_exact(stored).ok()))
}
