//! Writes a new state. Until it is finished, no root refers to what it wrote.

use std::sync::Arc;

use reknit_kv::StoreError;
use reknit_trie::{B256, Item};

use crate::checkpoint::{Checkpoint, Event};
use crate::config::Config;
use crate::error::Error;
use crate::store::{Batch, NodeStore, StoreLock};
use crate::{journal, walker};

/// Bytes of values in one commit.
const BATCH_BYTES: usize = 4 << 20;

pub struct Writer {
    store: StoreLock,
    batch: Batch,
    batch_bytes: usize,
}

impl Writer {
    pub fn new(store: &Arc<dyn NodeStore>) -> Result<Self, Error> {
        let store = StoreLock::take(store)?;
        Ok(Self { store, batch: Batch::default(), batch_bytes: 0 })
    }

    pub fn put(&mut self, item: Item, value: &[u8]) -> Result<(), StoreError> {
        self.batch.items.push((item, value.to_vec()));
        self.batch_bytes += value.len();
        if self.batch_bytes < BATCH_BYTES {
            return Ok(());
        }
        self.batch_bytes = 0;
        self.store.commit(std::mem::take(&mut self.batch))
    }

    /// Records `root` as complete and current.
    pub fn finish(self, root: B256) -> Result<(), Error> {
        let store = &**self.store;
        store.apply(self.batch)?;
        let checkpoint = Checkpoint::new(store.keying(), journal::load_or_empty(store)?);
        walker::amend(store, &Config::default(), checkpoint, &[Event::Imported(root)])?;
        Ok(())
    }
}
