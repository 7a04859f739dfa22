//! New values over a database, which any thread may add to.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use reknit_lsm::{Database, Layer, LayerWriter};

use crate::error::Error;

/// Its methods block.
#[derive(Clone)]
pub struct Patch(Arc<Mutex<LayerWriter>>);

impl Patch {
    /// Its tables go to `folder`.
    pub fn new(database: &Database, folder: &Path) -> Self {
        Self(Arc::new(Mutex::new(LayerWriter::new(database, folder))))
    }

    /// An empty value deletes the key.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.writer().put(key, value).map_err(Error::write)
    }

    /// Gives all that has been put so far.
    pub fn flush(&self) -> Result<Layer, Error> {
        self.writer().flush().cloned().map_err(Error::write)
    }

    /// Forgets all that was put since [`Self::flush`] gave `layer`.
    pub fn roll_back(&self, layer: Layer) {
        self.writer().roll_back(layer);
    }

    fn writer(&self) -> MutexGuard<'_, LayerWriter> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
