//! The new keys and values of a repair, staged as SSTables in reknit's own folder.

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use reknit_driver::{Error, FaultCounts};
use reknit_kv::{Snapshot, StoreError};
use reknit_lsm::{Database, Layer, LayerWriter, WriteBuffer};
use reknit_mend::StateWriter;
use reknit_trie::{Account, B256, Item, Kind};

/// What a writer gathers before it takes the patch's lock.
const LOCAL_BYTES: usize = 256 << 10;

/// A key and its value. An empty value deletes the key.
pub type Entry = (Vec<u8>, Vec<u8>);

/// How a client stores the values of a state.
pub trait StateKeys {
    /// The key of a node or a code.
    fn item(&self, item: &Item) -> Vec<u8>;

    /// The flat account with the hashed address `key`, or its deletion.
    fn account(&self, key: B256, account: Option<&Account<'_>>) -> Entry;

    /// A flat slot, from its value as the trie's leaf has it.
    fn slot(&self, account: B256, slot: B256, value: &[u8]) -> Entry;
}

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

/// Puts the values of a state in a patch under a client's keys, and counts them.
pub struct PatchWriter<'a> {
    patch: &'a Patch,
    keys: &'a dyn StateKeys,
    /// What a journal lays over the database. A write below one of these keys would mend nothing,
    /// and would spoil the state on disk.
    journal: Option<&'a dyn Snapshot>,
    writes: WriteBuffer,
    written: FaultCounts,
}

impl<'a> PatchWriter<'a> {
    /// It writes no key that `journal` has.
    pub fn new(
        patch: &'a Patch,
        keys: &'a dyn StateKeys,
        journal: Option<&'a dyn Snapshot>,
    ) -> Self {
        let (writes, written) = Default::default();
        Self { patch, keys, journal, writes, written }
    }

    /// Puts the last values in the patch, and gives the count of all.
    pub fn finish(mut self) -> Result<FaultCounts, Error> {
        self.patch.append(&mut self.writes)?;
        Ok(self.written)
    }

    /// Returns false if the journal has the key.
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        if let Some(journal) = self.journal
            && journal.get(key)?.is_some()
        {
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
        let is_written = self.put(&self.keys.item(item), value)?;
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
        let (key, value) = self.keys.account(key, account);
        let is_written = self.put(&key, &value)?;
        self.written.flat += u64::from(is_written);
        Ok(is_written)
    }

    fn put_slot(&mut self, account: B256, slot: B256, value: &[u8]) -> Result<bool, StoreError> {
        let (key, value) = self.keys.slot(account, slot, value);
        let is_written = self.put(&key, &value)?;
        self.written.flat += u64::from(is_written);
        Ok(is_written)
    }
}
