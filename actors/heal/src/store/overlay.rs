//! A node store made of two halves: a state that is only read, and a journal for all writes.

use std::sync::Arc;

use reknit_kv::StoreError;
use reknit_trie::Item;

use super::node_store::{Batch, Keying, NodeStore, Record, Table};

/// A state that can be read. Calls may block, and come from many threads at once.
pub trait NodeReader: Send + Sync + 'static {
    /// What nodes are found by.
    fn keying(&self) -> Keying;

    /// The value stored for each of `items`, in order. The healer checks their hashes.
    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// See [`NodeStore::prefers_hash_order`].
    fn prefers_hash_order(&self) -> bool {
        false
    }
}

/// Takes all that the healer writes: healed values and bookkeeping, under the rules of
/// [`NodeStore`].
pub trait Journal: Send + Sync + 'static {
    /// The value that a batch last gave for `item`.
    fn healed(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// Up to `limit` records of `table` in key order, from the first key at or after `from`.
    fn scan(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError>;

    /// Applies `batch` atomically.
    fn append(&self, batch: Batch) -> Result<(), StoreError>;
}

/// A state with a journal on top. The healer can check and mend it, and never writes to the state.
pub struct Overlay {
    state: Arc<dyn NodeReader>,
    journal: Arc<dyn Journal>,
}

impl Overlay {
    /// `journal` must be new, or have been used with this state alone.
    pub fn new(state: Arc<dyn NodeReader>, journal: Arc<dyn Journal>) -> Self {
        Self { state, journal }
    }
}

impl NodeStore for Overlay {
    fn keying(&self) -> Keying {
        self.state.keying()
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let mut value = None;
        self.read_many(&[*item], &mut |found| value = found.map(Vec::from))?;
        Ok(value)
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        let mut healed = Vec::with_capacity(items.len());
        let mut others = Vec::with_capacity(items.len());
        for item in items {
            let value = self.journal.healed(item)?;
            if value.is_none() {
                others.push(*item);
            }
            healed.push(value);
        }
        let held = self.state.values(&others)?;
        if held.len() != others.len() {
            return Err(format!("it gave {} answers to {} reads", held.len(), others.len()).into());
        }
        let mut held = held.into_iter();
        for value in healed {
            let value = value.or_else(|| held.next().flatten());
            found(value.as_deref());
        }
        Ok(())
    }

    fn prefers_hash_order(&self) -> bool {
        self.state.prefers_hash_order()
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.journal.scan(table, from, limit)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        self.journal.append(batch)
    }
}
