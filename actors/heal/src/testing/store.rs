//! A node store in memory, of either keying, that can fail and crash.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::{Batch, Item, Keying, Kind, NodeStore, Record, StoreError, Table};

type ItemKey = (Kind, Vec<u8>);
type Check = Box<dyn Fn(Arc<dyn NodeStore>) + Send + Sync>;

#[derive(Default)]
struct Contents {
    items: HashMap<ItemKey, Vec<u8>>,
    records: BTreeMap<(Table, Vec<u8>), Vec<u8>>,
    /// What each commit overwrote, the latest last.
    undo: Vec<Undo>,
    reads: u64,
    /// Countdowns to one failure.
    fail_read_in: Option<u64>,
    fail_commit_in: Option<u64>,
}

#[derive(Default)]
struct Undo {
    items: Vec<(ItemKey, Option<Vec<u8>>)>,
    records: Vec<(Table, Vec<u8>, Option<Vec<u8>>)>,
}

/// Commits that a crash can lose.
const UNDO_DEPTH: usize = 8;

pub struct MemoryStore {
    keying: Keying,
    contents: Arc<Mutex<Contents>>,
    commits: watch::Sender<u64>,
    check: Option<Check>,
}

impl MemoryStore {
    pub fn new(keying: Keying) -> Arc<Self> {
        Arc::new(Self {
            keying,
            contents: Arc::default(),
            commits: Default::default(),
            check: None,
        })
    }

    /// A store that runs `check` on itself after every commit.
    pub fn checked(
        keying: Keying,
        check: impl Fn(Arc<dyn NodeStore>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            keying,
            contents: Arc::default(),
            commits: Default::default(),
            check: Some(Box::new(check)),
        })
    }

    /// Writes or deletes a value behind the healer's back.
    pub fn tamper(&self, item: &Item, value: Option<Vec<u8>>) {
        self.contents().set_item(self.key(item), value);
    }

    /// As [`Self::tamper`], for the bookkeeping.
    pub fn tamper_record(&self, table: Table, key: Vec<u8>, value: Option<Vec<u8>>) {
        let mut contents = self.contents();
        contents.undo.clear();
        contents.set_record(table, key, value);
    }

    /// Undoes up to `count` of the latest commits, as a crash does.
    pub fn lose_commits(&self, count: usize) {
        let mut contents = self.contents();
        let kept = contents.undo.len().saturating_sub(count);
        for undo in contents.undo.split_off(kept).into_iter().rev() {
            for (key, value) in undo.items.into_iter().rev() {
                contents.set_item(key, value);
            }
            for (table, key, value) in undo.records.into_iter().rev() {
                contents.set_record(table, key, value);
            }
        }
    }

    pub fn fail_read_in(&self, reads: Option<u64>) {
        self.contents().fail_read_in = reads;
    }

    pub fn fail_commit_in(&self, commits: Option<u64>) {
        self.contents().fail_commit_in = commits;
    }

    /// Reads of nodes and code so far, found or not.
    pub fn reads(&self) -> u64 {
        self.contents().reads
    }

    /// Resolves after `count` more commits.
    pub fn after_commits(&self, count: u64) -> impl Future<Output = ()> + use<> {
        let mut commits = self.commits.subscribe();
        let target = *commits.borrow() + count;
        async move { drop(commits.wait_for(|commits| *commits >= target).await) }
    }

    fn key(&self, item: &Item) -> ItemKey {
        let by_place = self.keying == Keying::Path && item.kind == Kind::Node;
        (item.kind, if by_place { item.place_key().to_vec() } else { item.hash.to_vec() })
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Contents {
    fn set_item(&mut self, key: ItemKey, value: Option<Vec<u8>>) -> Option<Vec<u8>> {
        match value {
            Some(value) => self.items.insert(key, value),
            None => self.items.remove(&key),
        }
    }

    fn set_record(
        &mut self,
        table: Table,
        key: Vec<u8>,
        value: Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        match value {
            Some(value) => self.records.insert((table, key), value),
            None => self.records.remove(&(table, key)),
        }
    }
}

fn count_down(countdown: &mut Option<u64>) -> Result<(), StoreError> {
    let fails = *countdown == Some(0);
    *countdown = countdown.and_then(|left| left.checked_sub(1));
    if fails { Err("injected I/O error".into()) } else { Ok(()) }
}

impl NodeStore for MemoryStore {
    fn keying(&self) -> Keying {
        self.keying
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let mut contents = self.contents();
        contents.reads += 1;
        count_down(&mut contents.fail_read_in)?;
        Ok(contents.items.get(&self.key(item)).cloned())
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        let contents = self.contents();
        let records = contents
            .records
            .range((table, from.to_vec())..)
            .take_while(|((of, _), _)| *of == table);
        Ok(records.take(limit).map(|((_, key), value)| (key.clone(), value.clone())).collect())
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let mut contents = self.contents();
        count_down(&mut contents.fail_commit_in)?;
        let mut undo = Undo::default();
        for (item, value) in batch.items {
            undo.items.push((self.key(&item), contents.set_item(self.key(&item), Some(value))));
        }
        for (table, key, value) in batch.records {
            undo.records.push((table, key.clone(), contents.set_record(table, key, value)));
        }
        contents.undo.push(undo);
        if contents.undo.len() > UNDO_DEPTH {
            contents.undo.remove(0);
        }
        // The check's own reads neither count nor fail.
        let counters = (contents.reads, contents.fail_read_in.take());
        drop(contents);
        if let Some(check) = &self.check {
            let (keying, contents) = (self.keying, self.contents.clone());
            check(Arc::new(Self { keying, contents, commits: Default::default(), check: None }));
        }
        let mut contents = self.contents();
        if self.check.is_some() {
            contents.reads = counters.0;
        }
        contents.fail_read_in = counters.1;
        self.commits.send_modify(|commits| *commits += 1);
        Ok(())
    }
}
