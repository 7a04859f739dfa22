//! Puts whole states into a [`crate::ParityStore`], and damages them for drills. Everything here blocks.

pub(crate) mod builder;
mod damage;
mod file;
pub(crate) mod generate;
mod import;
mod values;

use std::sync::Arc;

use alloy_primitives::B256;

#[doc(hidden)]
pub use damage::damage;
pub use generate::{Generated, generate};
#[cfg(feature = "testing")]
pub(crate) use import::import_into;
pub use import::{ImportError, Imported, import};

use crate::error::Error;
use crate::item::Item;
use crate::ledger::amend;
use crate::store::{Batch, Claim, Keying, NodeStore};

/// Bytes of values in one commit.
const BATCH_BYTES: usize = 4 << 20;

/// Writes a new state. Until it is finished, no root refers to what it wrote.
struct Writer {
    store: Claim,
    batch: Batch,
    batch_bytes: usize,
}

impl Writer {
    fn new(store: &Arc<dyn NodeStore>) -> Result<Self, Error> {
        let store = Claim::take(store)?;
        Ok(Self { store, batch: Batch::default(), batch_bytes: 0 })
    }

    fn put(&mut self, item: Item, value: &[u8]) -> Result<(), Error> {
        self.batch.items.push((item, value.to_vec()));
        self.batch_bytes += value.len();
        if self.batch_bytes < BATCH_BYTES {
            return Ok(());
        }
        self.batch_bytes = 0;
        self.store.apply(std::mem::take(&mut self.batch))
    }

    /// Records `root` as complete and current.
    fn finish(self, root: B256) -> Result<(), Error> {
        self.store.apply(self.batch)?;
        amend(&**self.store, |checkpoint, batch| {
            checkpoint.mark_complete(root, Keying::Hash, batch);
            checkpoint.walk.take_if(|walk| walk.target() == root);
        })
    }
}
