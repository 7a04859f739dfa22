//! Holds back the nodes of a new root in a store keyed by path.
//!
//! Writing them at once would destroy the old root while a pivot move still compares with it, and
//! while the target may still move back. They wait in the bookkeeping until the move takes effect.

use std::sync::Arc;

use reknit_kv::StoreError;
use reknit_trie::Item;

use crate::error::Error;
use crate::lists::purge;
use crate::store::{Batch, Held, Keying, NodeStore, Record, Table};

/// Sorts after every other key of its table.
const PREFIX: &[u8] = b"staged/";

fn key(item: &Item) -> Vec<u8> {
    [PREFIX, &item.place_key(), item.hash.as_slice()].concat()
}

/// A view of a store in which writes are staged, and reads see both roots.
pub struct Staging(pub Arc<dyn NodeStore>);

impl Staging {
    /// Turns the nodes of `batch` into records.
    pub fn hold_back(batch: &mut Batch) {
        for (item, value) in batch.items.drain(..) {
            batch.records.push((Table::Meta, key(&item), Some(value)));
        }
    }

    /// The value of an item that a diff has found sound or has fetched.
    pub fn staged(&self, item: &Item) -> Result<Vec<u8>, Error> {
        let lost = || Error::Untrusted(format!("the staged {item} is lost"));
        (self as &dyn NodeStore).check(item)?.sound().ok_or_else(lost)
    }
}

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
        Self::hold_back(&mut batch);
        self.0.commit(batch)
    }
}

pub fn clear(store: &dyn NodeStore) -> Result<(), Error> {
    purge(store, Table::Meta, PREFIX.into(), |_| None)
}
