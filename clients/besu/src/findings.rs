//! What the tasks of a check find, in bounded memory.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::B256;
use reknit_driver::{FAULTS_SHOWN, FaultCounts};
use reknit_ethereum::{FaultRanges, Tally};
use serde::{Deserialize, Serialize};

/// A repair mends so many, and the next check finds the rest.
const MAX_LOGS: usize = 4096;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Findings {
    pub tally: Tally,
    pub ranges: FaultRanges,
    /// How many blocks are faulty in each span that has any.
    pub faulty_spans: BTreeMap<u64, u64>,
    /// The newest faulty blocks, each with what is wrong.
    pub block_flaws: BTreeMap<u64, String>,
    /// The blocks whose trie logs Besu could not read.
    pub malformed_logs: BTreeSet<B256>,
}

impl Findings {
    pub fn counts(&self) -> FaultCounts {
        let (blocks, history) =
            (self.faulty_spans.values().sum(), self.malformed_logs.len() as u64);
        FaultCounts { blocks, history, ..self.tally.counts() }
    }

    pub fn add_block(&mut self, span: u64, number: u64, part: &str) {
        *self.faulty_spans.entry(span).or_default() += 1;
        self.block_flaws.insert(number, part.to_owned());
        self.trim();
    }

    pub fn add_log(&mut self, block: B256) {
        self.malformed_logs.insert(block);
        self.trim();
    }

    fn trim(&mut self) {
        while self.block_flaws.len() > FAULTS_SHOWN + 1 {
            self.block_flaws.pop_first();
        }
        while self.malformed_logs.len() > MAX_LOGS {
            self.malformed_logs.pop_last();
        }
    }
}

impl From<Tally> for Findings {
    fn from(tally: Tally) -> Self {
        Self { tally, ..Self::default() }
    }
}

impl reknit_driver::Findings for Findings {
    fn merge(&mut self, other: Self) {
        self.tally.merge(other.tally);
        self.ranges.merge(&other.ranges);
        self.faulty_spans.extend(other.faulty_spans);
        self.block_flaws.extend(other.block_flaws);
        self.malformed_logs.extend(other.malformed_logs);
        self.trim();
    }
}
