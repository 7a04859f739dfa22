//! The new keys and values of a repair, staged as SSTables in reknit's own folder.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use reknit_chain::state_keys;
use reknit_driver::{Error, FaultCounts};
use reknit_kv::{Snapshot, StoreError};
use reknit_lsm::{Database, Layer, LayerWriter, WriteBuffer};
use reknit_mend::StateWriter;
use reknit_sweep::Scheme;
use reknit_trie::{Account, B256, Item, Kind};

/// What a writer gathers before it takes the patch's lock.
const LOCAL_BYTES: usize = 256 << 10;

/// Any thread may add to it. Its methods block.
#[derive(Clone)]
pub struct Patch(Arc<Staging>);

/// Two locks, so that the next buffer fills while one is written. They are taken in this order.
struct Staging {
    buffer: Mutex<WriteBuffer>,
    writer: Mutex<LayerWriter>,
}

impl Patch {
    /// Its tables go to `folder`.
    pub fn new(database: &Database, folder: &Path) -> Self {
        let writer = Mutex::new(LayerWriter::new(database, folder));
        Self(Arc::new(Staging { buffer: Mutex::default(), writer }))
    }

    /// An empty value deletes the key.
    pub fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        let mut writes = WriteBuffer::default();
        writes.put(key, value);
        self.append(&mut writes)
    }

    /// Gives all that has been put so far.
    pub fn flush(&self) -> Result<Layer, Error> {
        self.write_out(self.0.buffer.lock())
    }

    /// Forgets all that was put since [`Self::flush`] gave `layer`.
    pub fn roll_back(&self, layer: Layer) {
        *self.0.buffer.lock() = WriteBuffer::default();
        self.0.writer.lock().roll_back(layer);
    }

    fn append(&self, writes: &mut WriteBuffer) -> Result<(), Error> {
        let mut buffer = self.0.buffer.lock();
        buffer.append(writes);
        if buffer.size() >= LayerWriter::BUFFER_BYTES {
            self.write_out(buffer)?;
        }
        Ok(())
    }

    fn write_out(&self, mut buffer: MutexGuard<'_, WriteBuffer>) -> Result<Layer, Error> {
        let mut writer = self.0.writer.lock();
        let writes = std::mem::take(&mut *buffer);
        drop(buffer);
        writer.write(writes).cloned().map_err(|error| Error::Write(error.into()))
    }
}

/// Puts the values of a state in a patch under geth's keys, and counts them.
pub struct PatchWriter<'a> {
    patch: &'a Patch,
    scheme: Scheme,
    /// What a journal lays over the database. A write below one of these keys would mend nothing,
    /// and would spoil the state on disk.
    journal: &'a dyn Snapshot,
    writes: WriteBuffer,
    written: FaultCounts,
}

impl<'a> PatchWriter<'a> {
    pub fn new(patch: &'a Patch, scheme: Scheme, journal: &'a dyn Snapshot) -> Self {
        let (writes, written) = Default::default();
        Self { patch, scheme, journal, writes, written }
    }

    /// Puts the last values in the patch, and gives the count of all.
    pub fn finish(mut self) -> Result<FaultCounts, Error> {
        self.patch.append(&mut self.writes)?;
        Ok(self.written)
    }

    /// Returns false if the journal has the key.
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        if self.journal.get(key)?.is_some() {
            return Ok(false);
        }
        self.writes.put(key, value);
        if self.writes.size() >= LOCAL_BYTES {
            self.patch.append(&mut self.writes)?;
        }
        Ok(true)
    }
}

impl StateWriter for PatchWriter<'_> {
    fn put_item(&mut self, item: &Item, value: &[u8]) -> Result<bool, StoreError> {
        let is_written = self.put(&state_keys::item(self.scheme, item), value)?;
        match item.kind {
            Kind::Node => self.written.nodes += u64::from(is_written),
            Kind::Code => self.written.codes += u64::from(is_written),
        }
        Ok(is_written)
    }

    fn put_account(
        &mut self,
        key: B256,
        account: Option<&Account<'_>>,
    ) -> Result<bool, StoreError> {
        let slim = account.map(Account::encode_slim).unwrap_or_default();
        let is_written = self.put(&state_keys::flat_account(key), &slim)?;
        self.written.flat += u64::from(is_written);
        Ok(is_written)
    }

    fn put_slot(&mut self, account: B256, slot: B256, value: &[u8]) -> Result<bool, StoreError> {
        let is_written = self.put(&state_keys::flat_slot(account, slot), value)?;
        self.written.flat += u64::from(is_written);
        Ok(is_written)
    }
}
