//! The right to write a store's bookkeeping: within a process, what a lock file is between them.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::node_store::NodeStore;
use crate::error::Error;

pub struct StoreLock(Arc<dyn NodeStore>);

/// The addresses of the stores that are locked.
static LOCKED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

impl StoreLock {
    pub fn take(store: &Arc<dyn NodeStore>) -> Result<Self, Error> {
        let was_free = LOCKED.lock().insert(Arc::as_ptr(store).addr());
        if was_free { Ok(Self(store.clone())) } else { Err(Error::StoreInUse) }
    }
}

impl Deref for StoreLock {
    type Target = Arc<dyn NodeStore>;

    fn deref(&self) -> &Arc<dyn NodeStore> {
        &self.0
    }
}

impl Drop for StoreLock {
    fn drop(&mut self) {
        LOCKED.lock().remove(&Arc::as_ptr(&self.0).addr());
    }
}
