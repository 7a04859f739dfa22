//! Holds back the nodes of a new root in a store keyed by path.
//!
//! Writing them at once would destroy the old root while a pivot move still compares with it, and
//! while the target may still move back. They wait in the bookkeeping until the move takes effect.

use std::sync::Arc;

use super::lists::{List, Lists, Stored, purge};
use crate::error::Error;
use crate::item::Item;
use crate::store::{Batch, Held, Keying, NodeStore, Record, StoreError, Table};

/// Sorts after every other key of its table.
const PREFIX: &[u8] = b"staged/";

fn key(item: &Item) -> Vec<u8> {
    [PREFIX, &item.place_key(), item.hash.as_slice()].concat()
}

/// A view of a store in which writes are staged, and reads see both roots.
pub struct Staging(pub Arc<dyn NodeStore>);

impl NodeStore for Staging {
    fn keying(&self) -> Keying {
        Keying::Path
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        match self.0.check(item)? {
            Held::Sound(value) => Ok(Some(value)),
            Held::Missing | Held::Corrupt => Ok(self.0.record(Table::Meta, &key(item))?),
        }
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.records(table, from, limit)
    }

    fn commit(&self, mut batch: Batch) -> Result<(), StoreError> {
        let staged =
            batch.items.drain(..).map(|(item, value)| (Table::Meta, key(&item), Some(value)));
        batch.records.extend(staged);
        self.0.commit(batch)
    }
}

/// Moves the nodes that `record` lists to their places.
pub fn place(
    store: &Arc<dyn NodeStore>,
    lists: &mut Lists,
    record: &Stored,
    batch: &mut Batch,
) -> Result<(), Error> {
    let staging: &dyn NodeStore = &Staging(store.clone());
    for entry in record.block.entries()? {
        let lost = || Error::Untrusted(format!("the staged {} is lost", entry.item));
        batch.items.push((entry.item, staging.check(&entry.item)?.sound().ok_or_else(lost)?));
    }
    lists.remove(batch, &record.receipt);
    Ok(())
}

/// The next record to [`place`], or none when all are done.
pub fn next_to_place(store: &dyn NodeStore, lists: &Lists) -> Result<Option<Stored>, Error> {
    match lists.read(store, List::Staged, &[], 1)?.pop() {
        None if lists.len(List::Staged) > 0 => Err(super::lists::record_lost()),
        record => Ok(record),
    }
}

pub fn clear(store: &dyn NodeStore) -> Result<(), Error> {
    purge(store, Table::Meta, PREFIX.into(), |_| None)
}
