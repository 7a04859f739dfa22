//! What the tasks of a check have found.

use reknit_driver::Findings;
use reknit_ethereum::{FaultRanges, Tally};
use serde::{Deserialize, Serialize};

use crate::chain::report::ChainFound;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Found {
    /// The faults of the state on disk.
    pub tally: Tally,
    /// Where those lie.
    pub ranges: FaultRanges,
    pub chain: ChainFound,
}

impl Findings for Found {
    fn merge(&mut self, other: Self) {
        self.tally.merge(other.tally);
        self.ranges.merge(&other.ranges);
        self.chain.merge(&other.chain);
    }
}
