//! Checks the items of a history.
//!
//! No hash names the values in a history. So this checks that each item is whole, that it starts
//! where the one before it ends, and that geth can find it from its root.

use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::Numbers;
use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use serde::{Deserialize, Serialize};

use crate::history::{History, root_of_state, state_id};
use crate::history_item::{HistoryKind, Transition};
use crate::indexes::claims::Indexes;
use crate::indexes::sums::IndexSums;

/// What is wrong with the items of one history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HistoryFaults {
    /// The items of each table that cannot be used.
    pub tables: [Numbers; 5],
    /// The ids of states whose roots do not lead to them, so that geth cannot go back to them.
    pub state_ids: Numbers,
    /// The version of an item that fits its neighbours, and is newer than those known here.
    pub newer_version: Option<u8>,
}

impl HistoryFaults {
    /// Adds what another range has.
    pub fn merge(&mut self, other: &Self) {
        self.tables.iter_mut().zip(&other.tables).for_each(|(ours, theirs)| ours.merge(theirs));
        self.state_ids.merge(&other.state_ids);
        self.newer_version = self.newer_version.max(other.newer_version);
    }

    /// The items with a fault in any table.
    pub fn items(&self) -> Numbers {
        let mut items = Numbers::default();
        self.tables.iter().for_each(|numbers| items.merge(numbers));
        items
    }
}

impl History {
    /// Checks the items in `numbers`, and adds to `sums` what the index should have for them.
    pub fn check(
        &self,
        store: &dyn Snapshot,
        numbers: Range<u64>,
        (indexes, sums): (&Indexes, &mut IndexSums),
        cancel: &CancellationToken,
    ) -> Result<HistoryFaults, ReadError> {
        let mut faults = HistoryFaults::default();
        let mut reader = self.reader(numbers.end);
        let mut previous = None;
        if numbers.start > self.tail {
            previous = reader.transition(numbers.start - 1)?;
        }
        for number in numbers {
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
            let parts = reader.parts(number)?;
            let transition = parts[0].and_then(|first| self.kind.transition(first));
            for (table, part) in faults.tables.iter_mut().zip(&parts).skip(1) {
                if part.is_none() {
                    table.insert(number);
                }
            }
            match transition {
                Some(own) => self.check_links(store, number, previous, own, &mut faults)?,
                None => faults.tables[0].insert(number),
            }
            previous = transition;

            let version = transition.map_or(0, |own| own.version);
            if version > self.kind.newest_version() && !faults.tables[0].contains(number) {
                faults.newer_version = Some(version);
            } else if let Some(parts) = parts.into_iter().collect::<Option<Vec<&[u8]>>>() {
                if !self.kind.is_whole(&parts) {
                    self.blame_values(number, &mut faults);
                } else if self.kind == HistoryKind::State {
                    indexes.add_history_item(number, &parts, sums);
                }
            }
        }
        Ok(faults)
    }

    /// Notes an item whose parts disagree. Nothing tells which of them is wrong.
    pub fn blame_values(&self, number: u64, faults: &mut HistoryFaults) {
        // The state history's first table has no part in it.
        let first = usize::from(self.kind == HistoryKind::State);
        faults.tables[first..self.tables.len()].iter_mut().for_each(|table| table.insert(number));
    }

    /// Checks that an item starts where the one before it ends, and that its start has its id.
    fn check_links(
        &self,
        store: &dyn Snapshot,
        number: u64,
        previous: Option<Transition>,
        own: Transition,
        faults: &mut HistoryFaults,
    ) -> Result<(), StoreError> {
        if number + 1 == self.id && self.root.is_some_and(|root| root != own.root) {
            faults.tables[0].insert(number);
        }
        if let Some(previous) = previous.filter(|previous| previous.root != own.parent) {
            // The record of the state's id is a third copy of its root, and tells which is wrong.
            if state_id(store, previous.root)? != Some(number) {
                faults.tables[0].insert(number - 1);
            }
            if state_id(store, own.parent)? != Some(number) {
                faults.tables[0].insert(number);
            }
            return Ok(());
        }
        if self.kind != HistoryKind::State {
            return Ok(());
        }
        let recorded = state_id(store, own.parent)?;
        // Before v1.16, geth deleted this record when it pruned the item before.
        let may_be_pruned = number == self.tail && number > 0 && recorded.is_none();
        if recorded != Some(number) && !may_be_pruned && !self.has_state(recorded, own.parent)? {
            faults.state_ids.insert(number);
        }
        if number + 1 == self.id && state_id(store, own.root)? != Some(self.id) {
            faults.state_ids.insert(self.id);
        }
        Ok(())
    }

    /// A chain can come back to a root that it has had, and geth then records the later id.
    fn has_state(&self, id: Option<u64>, root: B256) -> Result<bool, StoreError> {
        let Some(id) = id else { return Ok(false) };
        Ok(root_of_state(self.kind, &self.tables, id)? == Some(root))
    }
}
