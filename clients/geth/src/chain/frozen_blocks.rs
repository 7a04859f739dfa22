//! Checks a range of blocks by an earlier check's proof if that still holds, and otherwise afresh.

use std::ops::Range;

use reknit_chain::{BlockFaults, FrozenProof};
use reknit_driver::{Error, Proofs};

use super::inspection::ChainInspection;
use super::report::ChainFound;
use super::tasks::ChainTaskContext;
use crate::task::Task;

impl ChainInspection {
    /// With `are_tables_proved`, the key-value store is known to be as an earlier check found it.
    pub fn check_blocks(
        &self,
        numbers: Range<u64>,
        (proofs, are_tables_proved): (&Proofs, bool),
        context: ChainTaskContext<'_>,
    ) -> Result<ChainFound, Error> {
        let ChainTaskContext { files, cancel, .. } = context;
        let task = Task::Blocks(numbers.start, numbers.end);
        let Some(chain) = &self.chain else { return self.check(task, context) };
        let Some(premises) = chain.premises(files, &numbers, &self.indexes)? else {
            return self.check(task, context);
        };
        let earlier: Option<FrozenProof> = proofs.get(numbers.start);
        if let Some(proof) = earlier.filter(|proof| proof.premises == premises)
            && chain.has_items_of(&proof, numbers.clone(), cancel)?
            && (are_tables_proved || chain.has_numbers_of(files, numbers.clone())?)
        {
            let FrozenProof { digests, sums, unjudged, .. } = proof;
            let blocks = BlockFaults { unjudged, ..BlockFaults::default() };
            return Ok(ChainFound { blocks, digests, sums, ..ChainFound::default() });
        }
        let found = self.check(task, context)?;
        if FrozenProof::can_follow_from(&found.blocks) {
            let (digests, sums) = (found.digests.clone(), found.sums.clone());
            let unjudged = found.blocks.unjudged;
            proofs.put(numbers.start, &FrozenProof { premises, digests, sums, unjudged });
        }
        Ok(found)
    }
}
