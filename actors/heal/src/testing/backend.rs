//! What holds a test store's contents: maps in memory, or parity-db.

use std::collections::{BTreeMap, HashMap};

use reknit_store::DataDir;
use tempfile::TempDir;

use crate::{Batch, Item, Keying, Kind, NodeStore, ParityStore, Record, Table};

/// Like a [`Batch`], but it can delete nodes too.
#[derive(Default)]
pub struct Writes {
    pub items: Vec<(Item, Option<Vec<u8>>)>,
    pub records: Vec<(Table, Vec<u8>, Option<Vec<u8>>)>,
}

pub trait Backend: Send {
    fn read(&self, item: &Item) -> Option<Vec<u8>>;

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Vec<Record>;

    fn write(&mut self, writes: Writes);

    fn commit(&mut self, batch: Batch) {
        let items = batch.items.into_iter().map(|(item, value)| (item, Some(value))).collect();
        self.write(Writes { items, records: batch.records });
    }

    /// Closes and opens its files, if it has any.
    fn reopen(&mut self) {}
}

pub struct Memory {
    keying: Keying,
    items: HashMap<(Kind, Vec<u8>), Vec<u8>>,
    records: BTreeMap<(Table, Vec<u8>), Vec<u8>>,
}

impl Memory {
    pub fn new(keying: Keying) -> Self {
        Self { keying, items: HashMap::new(), records: BTreeMap::new() }
    }

    fn key(&self, item: &Item) -> (Kind, Vec<u8>) {
        let by_place = self.keying == Keying::Path && item.kind == Kind::Node;
        (item.kind, if by_place { item.place_key().to_vec() } else { item.hash.to_vec() })
    }
}

impl Backend for Memory {
    fn read(&self, item: &Item) -> Option<Vec<u8>> {
        self.items.get(&self.key(item)).cloned()
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Vec<Record> {
        let onwards = self.records.range((table, from.to_vec())..);
        let of_table = onwards.take_while(|((of, _), _)| *of == table);
        of_table.take(limit).map(|((_, key), value)| (key.clone(), value.clone())).collect()
    }

    fn write(&mut self, writes: Writes) {
        for (item, value) in writes.items {
            let key = self.key(&item);
            match value {
                Some(value) => self.items.insert(key, value),
                None => self.items.remove(&key),
            };
        }
        for (table, key, value) in writes.records {
            match value {
                Some(value) => self.records.insert((table, key), value),
                None => self.records.remove(&(table, key)),
            };
        }
    }
}

pub struct Parity {
    /// None only while it is being reopened.
    store: Option<ParityStore>,
    datadir: DataDir,
    _folder: TempDir,
}

impl Parity {
    pub fn create() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let datadir = DataDir::open(folder.path()).unwrap();
        Self { store: Some(ParityStore::open(&datadir).unwrap()), datadir, _folder: folder }
    }

    fn store(&self) -> &ParityStore {
        self.store.as_ref().unwrap()
    }
}

impl Backend for Parity {
    fn read(&self, item: &Item) -> Option<Vec<u8>> {
        self.store().read(item).unwrap()
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Vec<Record> {
        self.store().records(table, from, limit).unwrap()
    }

    fn write(&mut self, Writes { items, records }: Writes) {
        self.store().tamper(items).unwrap();
        self.commit(Batch { items: Vec::new(), records });
    }

    fn commit(&mut self, batch: Batch) {
        self.store().commit(batch).unwrap();
    }

    fn reopen(&mut self) {
        self.store.take().unwrap().close().unwrap();
        self.store = Some(ParityStore::open(&self.datadir).unwrap());
    }
}
