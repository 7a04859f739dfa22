//! Sums up any number of faults in bounded memory.

use std::collections::BTreeSet;

use reknit_driver::{FaultCounts, Findings};
use reknit_sweep::Fault;
use reknit_trie::B256;
use serde::{Deserialize, Serialize};

use crate::finding::Finding;

const MAX_FINDINGS: usize = 100;
/// Beyond this many damaged codes, one that accounts share counts for each of them.
const MAX_CODES: usize = 20_000;

/// The faults of a state, counted.
///
/// The order in which faults are added and tallies are merged changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    nodes: u64,
    flat: u64,
    codes: BTreeSet<B256>,
    further_codes: u64,
    /// Those of the lowest groups, in order.
    pub findings: Vec<Finding>,
    /// Flat entries below holes.
    pub hidden: u64,
    /// Faults that are counted here, and are in no list.
    pub unlisted: u64,
}

impl Tally {
    /// Counts one fault.
    pub fn add(&mut self, fault: Fault) {
        match fault {
            Fault::Node { .. } => self.nodes += 1,
            Fault::Code { hash, .. } => self.add_code(hash),
            _ => self.flat += 1,
        }
        let count = u64::from(!matches!(fault, Fault::Code { account: None, .. }));
        self.add_finding(Finding { fault, count, address: None });
    }

    /// Counts holes of which nothing more is known.
    pub fn add_unnamed_holes(&mut self, count: u64) {
        self.nodes += count;
        self.unlisted += count;
    }

    /// How many there are of each kind.
    pub fn counts(&self) -> FaultCounts {
        let codes = self.codes.len() as u64 + self.further_codes;
        FaultCounts { nodes: self.nodes, codes, flat: self.flat, ..FaultCounts::default() }
    }

    fn add_code(&mut self, hash: B256) {
        if self.codes.len() < MAX_CODES {
            self.codes.insert(hash);
        } else if !self.codes.contains(&hash) {
            self.further_codes += 1;
        }
    }

    fn add_finding(&mut self, new: Finding) {
        match self.findings.binary_search_by_key(&group(new.fault), |known| group(known.fault)) {
            Ok(index) => {
                let known = &mut self.findings[index];
                // A fault that names an account says more than one that does not.
                if (new.count == 0, new.fault) < (known.count == 0, known.fault) {
                    known.fault = new.fault;
                }
                known.count += new.count;
            }
            Err(index) => {
                self.findings.insert(index, new);
                self.findings.truncate(MAX_FINDINGS);
            }
        }
    }
}

impl Findings for Tally {
    fn merge(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.flat += other.flat;
        self.further_codes += other.further_codes;
        self.hidden += other.hidden;
        self.unlisted += other.unlisted;
        other.codes.into_iter().for_each(|hash| self.add_code(hash));
        other.findings.into_iter().for_each(|finding| self.add_finding(finding));
    }
}

/// What the faults of one finding have in common.
fn group(mut fault: Fault) -> Fault {
    match &mut fault {
        Fault::Code { account, .. } => *account = None,
        Fault::FlatSlot { slot, .. } => *slot = B256::ZERO,
        _ => {}
    }
    fault
}

#[cfg(test)]
mod tests {
    use reknit_sweep::Defect;

    use super::*;

    fn hash(number: u64) -> B256 {
        B256::left_padding_from(&number.to_be_bytes())
    }

    #[test]
    fn the_first_findings_have_exact_counts_in_any_order() {
        let defect = Defect::Missing;
        let slot = |n: u64| Fault::FlatSlot { defect, account: hash(n % 500), slot: hash(n) };
        let mut forwards = Tally::default();
        (0..5000).for_each(|n| forwards.add(slot(n)));
        let mut merged = Tally::default();
        for part in 0..7 {
            let mut tally = Tally::default();
            (0..5000).rev().filter(|n| n % 7 == part).for_each(|n| tally.add(slot(n)));
            merged.merge(tally);
        }
        assert_eq!(merged, forwards);
        assert_eq!((merged.counts().flat, merged.findings.len()), (5000, MAX_FINDINGS));
        assert_eq!(merged.findings[3], Finding { fault: slot(3), count: 10, address: None });
    }

    #[test]
    fn a_shared_code_counts_once_and_no_code_is_lost_beyond_the_cap() {
        let code = |n, account| Fault::Code { defect: Defect::Wrong, hash: hash(n), account };
        let mut tally = Tally::default();
        [None, Some(hash(9)), Some(hash(8))].into_iter().for_each(|user| tally.add(code(0, user)));
        assert_eq!(tally.counts().codes, 1);
        assert_eq!(
            tally.findings,
            [Finding { fault: code(0, Some(hash(8))), count: 2, address: None }]
        );

        (0..2 * MAX_CODES as u64).for_each(|n| tally.add(code(n, None)));
        assert_eq!((tally.counts().codes, tally.codes.len()), (2 * MAX_CODES as u64, MAX_CODES));
    }
}
