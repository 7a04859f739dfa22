//! A history of the path scheme: for each state, what the step to it replaced.
//!
//! Item `n` leads from the state with id `n` to the next. No hash names the values in it, so this
//! checks that each item is whole, that it starts where the one before it ends, and that geth can
//! find it from its root.

use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Flaw, Numbers, Reader, Table};
use reknit_sweep::{Error, Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::ancient::agreed_tail;
use crate::history_item::{HistoryKind, Transition};
use crate::indexes::{IndexSums, Indexes};
use crate::keys;

/// More blocks than any chain has in the half minute for which a kernel holds back writes.
const MAX_UNSYNCED_ITEMS: u64 = 256;

/// The history that a state needs.
#[derive(Clone)]
pub struct History {
    /// Which history it is.
    pub kind: HistoryKind,
    /// Its tables.
    pub tables: Vec<Table>,
    /// The first item that is not pruned.
    pub tail: u64,
    /// The end of the items that geth will find.
    pub end: u64,
    /// The id of the state that geth will start from, which is how many items it needs.
    pub id: u64,
    /// The root of that state, if it is known.
    pub root: Option<B256>,
    /// What is wrong with each table besides its items.
    pub flaws: Vec<Option<Flaw>>,
}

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

/// Reads whole items of one history.
pub struct ItemReader<'a> {
    kind: HistoryKind,
    readers: Vec<Reader<'a>>,
}

impl<'a> ItemReader<'a> {
    /// It reads ahead up to the item `end`.
    pub fn new(kind: HistoryKind, tables: &'a [Table], end: u64) -> Self {
        Self { kind, readers: tables.iter().map(|table| table.reader(end)).collect() }
    }

    /// The step that an item records, unless that is unreadable.
    pub fn transition(&mut self, number: u64) -> Result<Option<Transition>, StoreError> {
        Ok(self.readers[0].get(number)?.and_then(Transition::decode))
    }

    /// An item's part from each table, if all are there and fit each other.
    pub fn whole(&mut self, number: u64) -> Result<Option<Vec<&[u8]>>, StoreError> {
        let kind = self.kind;
        let parts: Option<Vec<&[u8]>> = self.parts(number)?.into_iter().collect();
        Ok(parts.filter(|parts| kind.transition(parts[0]).is_some() && kind.is_whole(parts)))
    }

    fn parts(&mut self, number: u64) -> Result<Vec<Option<&[u8]>>, StoreError> {
        self.readers.iter_mut().map(|reader| Ok(reader.get(number)?)).collect()
    }
}

impl History {
    /// The history for the state with this id and root.
    pub fn inspect(
        kind: HistoryKind,
        tables: &[Table],
        id: u64,
        root: Option<B256>,
    ) -> Result<Self, StoreError> {
        let id = id.min(Numbers::END);
        let mut tail = agreed_tail(tables.iter(), |_| false);
        // geth hides every item if it finds one table empty. The other tables still have them.
        // All are reset together when it starts to keep a history on a node that has a state.
        if tables.iter().any(|table| table.was_reset() && table.tail() >= tail) {
            let mut first_hidden = None;
            for own in tables.iter().filter(|own| own.tail() == tail && own.indexed() >= tail) {
                // An index of zeros also seems to begin before the tail.
                if own.first_stored() < tail && own.is_in_step()? {
                    first_hidden = first_hidden.max(Some(own.first_stored()));
                }
            }
            tail = first_hidden.unwrap_or(tail);
        }
        // geth moves the tails with each block and does not sync them, so a power cut parts them.
        let highest = tables.iter().map(Table::tail).max().unwrap_or(tail);
        if tail > 0
            && highest <= id.min(tail + MAX_UNSYNCED_ITEMS)
            && !tables.iter().any(Table::was_reset)
        {
            tail = tail.max(highest);
        }
        let mut end = Numbers::END;
        let mut flaws = Vec::new();
        for table in tables {
            let hides_more = (table.tail() > tail).then_some(Flaw::Meta);
            let flaw = table.flaw(id)?.or(hides_more.filter(|_| id > 0));
            // With a wrong flush mark the items are still there.
            end = end.min(if flaw.is_some() { table.indexed() } else { table.usable()? });
            flaws.push(flaw);
        }
        Ok(Self { kind, tables: tables.to_vec(), tail, end, id, root, flaws })
    }

    /// Whether geth will refuse it, because it ends before the state or starts after it.
    pub fn has_gap(&self) -> bool {
        self.id > 0 && (self.end < self.id || self.tail > self.id)
    }

    /// The items that the state needs.
    pub fn needed(&self) -> Range<u64> {
        self.tail.min(self.id)..self.id
    }

    /// Those of them that are there to check.
    pub fn numbers(&self) -> Range<u64> {
        self.tail.min(self.id)..self.end.min(self.id)
    }

    /// A reader that reads ahead up to the item `end`.
    pub fn reader(&self, end: u64) -> ItemReader<'_> {
        ItemReader::new(self.kind, &self.tables, end)
    }

    /// Checks the items in `numbers`, and adds to `sums` what the index should have for them.
    pub fn check(
        &self,
        store: &dyn Store,
        numbers: Range<u64>,
        (indexes, sums): (&Indexes, &mut IndexSums),
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<HistoryFaults, Error> {
        let mut faults = HistoryFaults::default();
        let mut reader = self.reader(numbers.end);
        let mut previous = None;
        if numbers.start > self.tail {
            previous = reader.transition(numbers.start - 1)?;
        }
        for number in numbers {
            if is_cancelled() {
                return Err(Error::Cancelled);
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
        store: &dyn Store,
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

/// The id that geth has recorded for a root.
pub fn state_id(store: &dyn Store, root: B256) -> Result<Option<u64>, StoreError> {
    let stored = store.get(&keys::state_id(root))?;
    Ok(stored.and_then(|id| id.try_into().ok()).map(u64::from_be_bytes))
}

/// The root of the state with this id, by the item that leads to it or else the one that leaves it.
pub fn root_of_state(
    kind: HistoryKind,
    tables: &[Table],
    id: u64,
) -> Result<Option<B256>, StoreError> {
    let mut reader = ItemReader::new(kind, tables, 0);
    if let Some(before) = id.checked_sub(1)
        && let Some(transition) = reader.transition(before)?
    {
        return Ok(Some(transition.root));
    }
    Ok(reader.transition(id)?.map(|transition| transition.parent))
}
