//! A node store, of either keying, that counts, fails and crashes on request.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::backend::{Backend, Memory, Parity, Writes};
use crate::{Batch, Item, Keying, NodeStore, Record, StoreError, Table};

/// Commits that a crash can lose.
const UNDO_DEPTH: usize = 8;

type Check = Box<dyn Fn(Arc<dyn NodeStore>) + Send + Sync>;

/// A [`TestStore`] from [`TestStore::new`].
pub type MemoryStore = TestStore;

pub struct TestStore {
    keying: Keying,
    prefers_hash_order: bool,
    backend: Arc<Mutex<dyn Backend>>,
    meters: Mutex<Meters>,
    commits: watch::Sender<u64>,
    check: Option<Check>,
}

#[derive(Default)]
struct Meters {
    /// What each commit overwrote, the latest last.
    undo: Vec<Writes>,
    reads: u64,
    queue_bytes: usize,
    /// Countdowns to one failure.
    fail_read_in: Option<u64>,
    fail_commit_in: Option<u64>,
}

impl TestStore {
    /// An empty store in memory.
    pub fn new(keying: Keying) -> Arc<Self> {
        Arc::new(Self::in_memory(keying))
    }

    pub fn in_memory(keying: Keying) -> Self {
        Self::over(keying, Arc::new(Mutex::new(Memory::new(keying))))
    }

    /// An empty [`crate::ParityStore`] in a temporary folder.
    pub fn on_parity() -> Self {
        Self::over(Keying::Hash, Arc::new(Mutex::new(Parity::create())))
    }

    fn over(keying: Keying, backend: Arc<Mutex<dyn Backend>>) -> Self {
        Self {
            keying,
            prefers_hash_order: false,
            backend,
            meters: Mutex::default(),
            commits: Default::default(),
            check: None,
        }
    }

    /// Has walks sort their levels.
    pub fn in_hash_order(self) -> Self {
        Self { prefers_hash_order: true, ..self }
    }

    /// Runs `check` on the contents after every commit.
    pub fn checked(self, check: impl Fn(Arc<dyn NodeStore>) + Send + Sync + 'static) -> Self {
        Self { check: Some(Box::new(check)), ..self }
    }

    /// The same contents, where reads neither count nor fail.
    pub fn unmetered(&self) -> Arc<dyn NodeStore> {
        Arc::new(Self::over(self.keying, self.backend.clone()))
    }

    /// Writes or deletes a value behind the healer's back.
    pub fn tamper(&self, item: &Item, value: Option<Vec<u8>>) {
        self.write_durably(Writes { items: vec![(*item, value)], records: Vec::new() });
    }

    /// As [`Self::tamper`], for the bookkeeping.
    pub fn tamper_record(&self, table: Table, key: Vec<u8>, value: Option<Vec<u8>>) {
        self.write_durably(Writes { items: Vec::new(), records: vec![(table, key, value)] });
    }

    /// A crash loses only the latest writes, so it can now lose no earlier commit.
    fn write_durably(&self, writes: Writes) {
        self.meters.lock().undo.clear();
        self.backend.lock().write(writes);
    }

    /// Undoes up to `count` of the latest commits, as a crash does, and opens the store again.
    pub fn lose_commits(&self, count: usize) {
        let undo = std::mem::take(&mut self.meters.lock().undo);
        let mut backend = self.backend.lock();
        for writes in undo.into_iter().rev().take(count) {
            backend.write(writes);
        }
        backend.reopen();
    }

    pub fn fail_read_in(&self, reads: Option<u64>) {
        self.meters.lock().fail_read_in = reads;
    }

    pub fn fail_commit_in(&self, commits: Option<u64>) {
        self.meters.lock().fail_commit_in = commits;
    }

    /// Reads of nodes and code so far, found or not.
    pub fn reads(&self) -> u64 {
        self.meters.lock().reads
    }

    /// Bytes of the queue's table that were written or read so far.
    pub fn queue_bytes(&self) -> usize {
        self.meters.lock().queue_bytes
    }

    /// Resolves after `count` more commits.
    pub fn after_commits(&self, count: u64) -> impl Future<Output = ()> + use<> {
        let mut commits = self.commits.subscribe();
        let target = *commits.borrow() + count;
        async move { _ = commits.wait_for(|commits| *commits >= target).await }
    }
}

fn count_down(countdown: &mut Option<u64>) -> Result<(), StoreError> {
    let fails = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    if fails { Err("injected I/O error".into()) } else { Ok(()) }
}

/// The writes that would take `batch` back.
fn undo_of(batch: &Batch, backend: &dyn Backend) -> Writes {
    let mut undo = Writes::default();
    for (item, _) in &batch.items {
        undo.items.push((*item, backend.read(item)));
    }
    for (table, key, _) in &batch.records {
        let old = backend.records(*table, key, 1).pop().filter(|(found, _)| found == key);
        undo.records.push((*table, key.clone(), old.map(|(_, value)| value)));
    }
    undo
}

impl NodeStore for TestStore {
    fn keying(&self) -> Keying {
        self.keying
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let mut meters = self.meters.lock();
        meters.reads += 1;
        count_down(&mut meters.fail_read_in)?;
        Ok(self.backend.lock().read(item))
    }

    fn prefers_hash_order(&self) -> bool {
        self.prefers_hash_order
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        let records = self.backend.lock().records(table, from, limit);
        if table == Table::Queue {
            let bytes: usize = records.iter().map(|(_, value)| value.len()).sum();
            self.meters.lock().queue_bytes += bytes;
        }
        Ok(records)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        {
            let mut meters = self.meters.lock();
            let mut backend = self.backend.lock();
            count_down(&mut meters.fail_commit_in)?;
            for (_, _, value) in batch.records.iter().filter(|(table, ..)| *table == Table::Queue) {
                meters.queue_bytes += value.as_ref().map_or(0, Vec::len);
            }
            meters.undo.push(undo_of(&batch, &*backend));
            if meters.undo.len() > UNDO_DEPTH {
                meters.undo.remove(0);
            }
            backend.commit(batch);
        }
        if let Some(check) = &self.check {
            check(self.unmetered());
        }
        self.commits.send_modify(|commits| *commits += 1);
        Ok(())
    }
}
