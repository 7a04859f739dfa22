//! The new keys and values of a repair, staged as SSTables in reknit's own folder.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use reknit_chain::state_keys;
use reknit_driver::{Error, FaultCounts};
use reknit_kv::{Snapshot, StoreError};
use reknit_lsm::{Database, Layer, LayerWriter};
use reknit_mend::StateWriter;
use reknit_sweep::Scheme;
use reknit_trie::{Account, B256, Item, Kind};

/// Any thread may add to it. Its methods block.
#[derive(Clone)]
pub struct Patch(Arc<Mutex<LayerWriter>>);

impl Patch {
    /// Its tables go to `folder`.
    pub fn new(database: &Database, folder: &Path) -> Self {
        Self(Arc::new(Mutex::new(LayerWriter::new(database, folder))))
    }

    /// An empty value deletes the key.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.0.lock().put(key, value).map_err(|error| Error::Write(error.into()))
    }

    /// Gives all that has been put so far.
    pub fn flush(&self) -> Result<Layer, Error> {
        self.0.lock().flush().cloned().map_err(|error| Error::Write(error.into()))
    }

    /// Forgets all that was put since [`Self::flush`] gave `layer`.
    pub fn roll_back(&self, layer: Layer) {
        self.0.lock().roll_back(layer);
    }
}

/// Puts the values of a state in a patch under geth's keys, and counts them.
pub struct PatchWriter<'a> {
    patch: &'a Patch,
    scheme: Scheme,
    /// What a journal lays over the database. A write below one of these keys would mend nothing,
    /// and would spoil the state on disk.
    journal: &'a dyn Snapshot,
    pub written: FaultCounts,
    /// Set when a write is left out for that reason.
    pub has_met_journal: bool,
}

impl<'a> PatchWriter<'a> {
    pub fn new(patch: &'a Patch, scheme: Scheme, journal: &'a dyn Snapshot) -> Self {
        Self { patch, scheme, journal, written: FaultCounts::default(), has_met_journal: false }
    }

    /// Gives the number of values that it wrote: 1 or 0.
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<u64, Error> {
        if self.journal.get(key)?.is_some() {
            self.has_met_journal = true;
            return Ok(0);
        }
        self.patch.put(key, value)?;
        Ok(1)
    }
}

impl StateWriter for PatchWriter<'_> {
    fn put_item(&mut self, item: &Item, value: &[u8]) -> Result<(), StoreError> {
        let count = self.put(&state_keys::item(self.scheme, item), value)?;
        match item.kind {
            Kind::Node => self.written.nodes += count,
            Kind::Code => self.written.codes += count,
        }
        Ok(())
    }

    fn put_account(&mut self, key: B256, account: Option<&Account<'_>>) -> Result<(), StoreError> {
        let slim = account.map(Account::encode_slim).unwrap_or_default();
        self.written.flat += self.put(&state_keys::flat_account(key), &slim)?;
        Ok(())
    }

    fn put_slot(&mut self, account: B256, slot: B256, value: &[u8]) -> Result<(), StoreError> {
        self.written.flat += self.put(&state_keys::flat_slot(account, slot), value)?;
        Ok(())
    }
}
