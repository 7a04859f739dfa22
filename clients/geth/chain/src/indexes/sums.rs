//! The sums by which an index is compared with its source.

use std::collections::{BTreeMap, BTreeSet};

use reknit_freezer::Numbers;
use serde::{Deserialize, Serialize};

use super::kind::Index;
use crate::history_item::HistoryKind;

/// What an index should hold, less what it does hold. The order of adding changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSums {
    /// For each group of blocks, since entries of abandoned blocks may stay, and are no damage.
    pub(super) transactions: BTreeMap<u64, u64>,
    pub(super) logs: u64,
    /// Entries for the state history's items.
    pub(super) history_entries: u64,
    /// For each history, the blocks of its index as their lists describe them.
    pub(super) history_lists: BTreeMap<HistoryKind, u64>,
    pub(super) downloaded_headers: u64,
    /// The indexes with an entry that is wrong by itself.
    pub(super) broken: BTreeSet<Index>,
    /// The blocks that are in these sums.
    pub blocks: Numbers,
    /// The items of the state history that are in these sums.
    pub items: Numbers,
}

impl IndexSums {
    /// Sums to which nothing is added for the blocks and items that `known` has.
    pub fn besides(known: &Self) -> Self {
        Self { blocks: known.blocks.clone(), items: known.items.clone(), ..Self::default() }
    }

    /// Adds what another pass has found.
    pub fn merge(&mut self, other: &Self) {
        for (group, sum) in &other.transactions {
            add(self.transactions.entry(*group).or_default(), *sum);
        }
        self.transactions.retain(|_, sum| *sum != 0);
        add(&mut self.logs, other.logs);
        add(&mut self.history_entries, other.history_entries);
        for (kind, sum) in &other.history_lists {
            add(self.history_lists.entry(*kind).or_default(), *sum);
        }
        self.downloaded_headers += other.downloaded_headers;
        self.broken.extend(&other.broken);
        self.blocks.merge(&other.blocks);
        self.items.merge(&other.items);
    }
}

pub fn add(sum: &mut u64, term: u64) {
    *sum = sum.wrapping_add(term);
}

pub fn subtract(sum: &mut u64, term: u64) {
    *sum = sum.wrapping_sub(term);
}

/// Spreads a number over all bits, so that different sets of numbers have different sums.
pub fn spread(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes())
}
