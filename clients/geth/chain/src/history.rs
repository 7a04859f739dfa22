//! A history of the path scheme: for each state, what the step to it replaced.
//!
//! Item `n` leads from the state with id `n` to the next.

use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Flaw, Numbers, Reader, Table};
use reknit_kv::{Snapshot, StoreError};

use crate::ancient::agreed_tail;
use crate::history_item::{HistoryKind, Transition};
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

    /// An item's part from each table, or `None` where that is unreadable.
    pub(crate) fn parts(&mut self, number: u64) -> Result<Vec<Option<&[u8]>>, StoreError> {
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
            let mut flaw = table.flaw(id)?;
            if flaw.is_none() && id > 0 && table.tail() > tail {
                flaw = Some(Flaw::Meta);
            }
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

    /// The needed items that are there to check.
    pub fn numbers(&self) -> Range<u64> {
        self.tail.min(self.id)..self.end.min(self.id)
    }

    /// A reader that reads ahead up to the item `end`.
    pub fn reader(&self, end: u64) -> ItemReader<'_> {
        ItemReader::new(self.kind, &self.tables, end)
    }
}

/// The id that geth has recorded for a root.
pub fn state_id(store: &dyn Snapshot, root: B256) -> Result<Option<u64>, StoreError> {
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
