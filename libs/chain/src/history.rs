//! The path scheme's state history: for each state, what the step to it replaced.
//!
//! Item `n` leads from the state with id `n` to the next. Nothing names the values in it, so what
//! can be checked is that each item is whole, and that it starts where the one before it ends.

use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Flaw, Numbers, Table};
use reknit_sweep::{Error, StoreError};
use serde::{Deserialize, Serialize};

use crate::ancient::HISTORY_META_BYTES;

const NEWEST_VERSION: u8 = 1;
/// An address, the length and offset of its data, and the first and the count of its slots.
const ACCOUNT_ENTRY_BYTES: usize = 33;
/// A slot, and the length and offset of its data.
const SLOT_ENTRY_BYTES: usize = 37;

/// The history that a state needs.
#[derive(Clone)]
pub struct History {
    /// Its five tables.
    pub tables: [Table; 5],
    /// The first item that is not pruned.
    pub tail: u64,
    /// The end of the items that geth will find.
    pub end: u64,
    /// The id of the state that geth will start from, which is how many items it needs.
    pub id: u64,
    /// What is wrong with each table besides its items.
    pub flaws: [Option<Flaw>; 5],
}

/// The items of each table that cannot be used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryFaults(pub [Numbers; 5]);

impl HistoryFaults {
    /// Adds what another range has.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    /// The items with a fault in any table.
    pub fn items(&self) -> Numbers {
        let mut items = Numbers::default();
        self.0.iter().for_each(|numbers| items.merge(numbers));
        items
    }
}

impl History {
    /// geth clears the history of a state with the id 0.
    pub fn survey(tables: &[Table; 5], id: u64) -> Result<Self, StoreError> {
        let id = id.min(Numbers::END);
        let tail = tables.iter().map(Table::tail).max().unwrap_or(0);
        let mut history =
            Self { tables: tables.clone(), tail, end: Numbers::END, id, flaws: [None; 5] };
        for (table, flaw) in tables.iter().zip(&mut history.flaws) {
            *flaw = table.flaw(id)?.filter(|_| id > 0);
            // With a wrong flush mark the items are still there.
            history.end =
                history.end.min(if flaw.is_some() { table.indexed() } else { table.usable()? });
        }
        Ok(history)
    }

    /// Whether geth will refuse it, because it ends before the state or starts after it.
    pub fn has_gap(&self) -> bool {
        self.id > 0 && (self.end < self.id || self.tail > self.id)
    }

    /// The items that are there to check.
    pub fn numbers(&self) -> Range<u64> {
        self.tail.min(self.id)..self.end.min(self.id)
    }

    /// Checks the items in `numbers`.
    pub fn check(
        &self,
        numbers: Range<u64>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<HistoryFaults, Error> {
        let mut faults = HistoryFaults::default();
        let mut readers = self.tables.each_ref().map(|table| table.reader(numbers.end));
        let mut previous = match numbers.start > self.tail {
            true => readers[0].get(numbers.start - 1).map_err(StoreError::from)?.and_then(roots),
            false => None,
        };
        for number in numbers {
            if is_cancelled() {
                return Err(Error::Cancelled);
            }
            let mut items = [None; 5];
            for (item, reader) in items.iter_mut().zip(&mut readers) {
                *item = reader.get(number).map_err(StoreError::from)?;
            }
            let step = items[0].and_then(roots);
            let follows = previous.zip(step).is_none_or(|((_, end), (start, _))| end == start);
            previous = step;
            let mut is_sound = items.map(|item| item.is_some());
            is_sound[0] = step.is_some() && follows;
            if let [_, Some(accounts), Some(slots), Some(account_data), Some(slot_data)] = items
                && sizes(accounts, slots) != Some((account_data.len(), slot_data.len()))
            {
                is_sound[1..].fill(false);
            }
            let faulty = faults.0.iter_mut().zip(is_sound).filter(|(_, is_sound)| !is_sound);
            faulty.for_each(|(numbers, _)| numbers.insert(number));
        }
        Ok(faults)
    }
}

/// The roots before and after a step.
fn roots(meta: &[u8]) -> Option<(B256, B256)> {
    // Before v1.14 the addresses of accounts whose storage was too large to record follow.
    let (fixed, addresses) = meta.split_at_checked(HISTORY_META_BYTES)?;
    let (before, after) = (B256::from_slice(&fixed[1..33]), B256::from_slice(&fixed[33..65]));
    let is_sound = fixed[0] <= NEWEST_VERSION && addresses.len().is_multiple_of(20);
    (is_sound && !before.is_zero() && !after.is_zero()).then_some((before, after))
}

/// How much data the two indexes name, if their keys ascend and their offsets leave no gap.
fn sizes(accounts: &[u8], slots: &[u8]) -> Option<(usize, usize)> {
    let (accounts, []) = accounts.as_chunks::<ACCOUNT_ENTRY_BYTES>() else { return None };
    let (slots, []) = slots.as_chunks::<SLOT_ENTRY_BYTES>() else { return None };
    let number =
        |bytes: &[u8]| bytes.first_chunk().map(|bytes| u32::from_be_bytes(*bytes) as usize);
    let (mut account_bytes, mut slot_bytes, mut slot_count) = (0, 0, 0);
    for account in accounts {
        let count = number(&account[29..])?;
        if number(&account[21..])? != account_bytes
            || count > 0 && number(&account[25..])? != slot_count
        {
            return None;
        }
        account_bytes += usize::from(account[20]);
        let own = slots.get(slot_count..slot_count + count)?;
        for slot in own {
            if number(&slot[33..])? != slot_bytes {
                return None;
            }
            slot_bytes += usize::from(slot[32]);
        }
        own.is_sorted_by(|a, b| a[..32] < b[..32]).then_some(())?;
        slot_count += count;
    }
    let is_whole = slot_count == slots.len() && accounts.is_sorted_by(|a, b| a[..20] < b[..20]);
    is_whole.then_some((account_bytes, slot_bytes))
}
