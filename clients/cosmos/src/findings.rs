//! What the tasks of a check find.

use std::collections::{BTreeMap, BTreeSet};

use reknit_driver::{FAULTS_SHOWN, FaultCounts};
use serde::{Deserialize, Serialize};

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
pub struct StoreFaults {
    /// In the trees that a start needs.
    pub nodes: u64,
    pub flat: u64,
    /// In the older versions.
    pub old_nodes: u64,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Findings {
    /// Only the stores with faults.
    pub stores: BTreeMap<String, StoreFaults>,
    /// The subtrees with any fault, by the numbers of their tree and their piece.
    pub faulty_pieces: BTreeSet<(usize, usize)>,
    /// The groups of old versions with any fault, by their numbers.
    pub faulty_groups: BTreeSet<usize>,
    pub blocks: u64,
    /// Validator sets, parameters and the app's commit records.
    pub records: u64,
    /// The first height of each task that found a fault of those two kinds.
    pub faulty_spans: BTreeSet<u64>,
    /// The first lines in their order, and one more to show that there are others.
    pub lines: BTreeSet<String>,
    pub unlisted: u64,
}

impl Findings {
    pub fn add_line(&mut self, line: String) {
        self.lines.insert(line);
        if self.lines.len() > FAULTS_SHOWN + 1 {
            self.lines.pop_last();
        }
    }

    pub fn counts(&self) -> FaultCounts {
        let mut counts =
            FaultCounts { blocks: self.blocks, metadata: self.records, ..FaultCounts::default() };
        for store in self.stores.values() {
            // The index can't be judged by a damaged tree, whose keys may even cut it up wrongly.
            counts.flat += if store.nodes == 0 { store.flat } else { 0 };
            counts.nodes += store.nodes;
            counts.history += store.old_nodes;
        }
        counts
    }
}

impl reknit_driver::Findings for Findings {
    fn merge(&mut self, other: Self) {
        for (name, faults) in other.stores {
            let own = self.stores.entry(name).or_default();
            own.nodes += faults.nodes;
            own.flat += faults.flat;
            own.old_nodes += faults.old_nodes;
        }
        self.faulty_pieces.extend(other.faulty_pieces);
        self.faulty_groups.extend(other.faulty_groups);
        self.blocks += other.blocks;
        self.records += other.records;
        self.faulty_spans.extend(other.faulty_spans);
        self.unlisted += other.unlisted;
        other.lines.into_iter().for_each(|line| self.add_line(line));
    }
}
