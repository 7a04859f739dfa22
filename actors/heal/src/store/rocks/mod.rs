//! A node store on RocksDB.

mod lookup;

use std::path::Path;
use std::sync::Arc;

use reknit_kv::StoreError;
use reknit_trie::{Item, Kind};
/// The version of the bindings that [`RocksStore::over`] takes a database of.
pub use rocksdb;
use rocksdb::{AsColumnFamilyRef, DB, IteratorMode, Options, ReadOptions, WriteBatch};

use self::lookup::look_up;
use super::node_store::{Batch, Keying, NodeStore, Record, Table};

/// A store keyed by hash, in three column families of a RocksDB database.
///
/// Walks read it in sorted levels, so it may be far larger than memory.
pub struct RocksStore {
    db: Arc<DB>,
    nodes: String,
    code: String,
    records: String,
    has_other_writers: bool,
}

impl RocksStore {
    /// Opens or creates a database that only the healer writes to. Blocks.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        let families = ["nodes", "code", "reknit"];
        let db = DB::open_cf(&options, path, families)?;
        let [nodes, code, records] = families;
        Ok(Self { has_other_writers: false, ..Self::over(Arc::new(db), nodes, code, records)? })
    }

    /// A store in a host's own database, which must have these column families.
    ///
    /// `nodes` and `code` map a hash to its bare value, in the default order of keys, and may be
    /// the same. `records` is for the healer alone.
    pub fn over(db: Arc<DB>, nodes: &str, code: &str, records: &str) -> Result<Self, StoreError> {
        if [nodes, code].contains(&records) {
            return Err(format!("the column family {records:?} cannot hold records too").into());
        }
        let (nodes, code, records) = (nodes.into(), code.into(), records.into());
        let store = Self { db, nodes, code, records, has_other_writers: true };
        for name in [&store.nodes, &store.code, &store.records] {
            store.family(name)?;
        }
        Ok(store)
    }

    fn family(&self, name: &str) -> Result<impl AsColumnFamilyRef + use<'_>, StoreError> {
        let absent = || format!("the database has no column family {name:?}").into();
        self.db.cf_handle(name).ok_or_else(absent)
    }

    fn family_of(&self, kind: Kind) -> Result<impl AsColumnFamilyRef + use<'_>, StoreError> {
        self.family(match kind {
            Kind::Node => &self.nodes,
            Kind::Code => &self.code,
        })
    }
}

impl NodeStore for RocksStore {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.db.get_cf(&self.family_of(item.kind)?, item.hash)?)
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        let (nodes, code) = (self.family_of(Kind::Node)?, self.family_of(Kind::Code)?);
        for value in look_up(&self.db, &nodes, &code, items) {
            found(value?.as_deref());
        }
        Ok(())
    }

    fn prefers_hash_order(&self) -> bool {
        true
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(record_key(table, from)..vec![table_prefix(table) + 1]);
        let family = self.family(&self.records)?;
        let mut records = Vec::new();
        for record in self.db.iterator_cf_opt(&family, options, IteratorMode::Start).take(limit) {
            let (key, value) = record?;
            records.push((key[1..].to_vec(), value.into_vec()));
        }
        Ok(records)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let mut writes = WriteBatch::default();
        for (item, value) in batch.items {
            writes.put_cf(&self.family_of(item.kind)?, item.hash, value);
        }
        let records = self.family(&self.records)?;
        for (table, key, value) in batch.records {
            match value {
                Some(value) => writes.put_cf(&records, record_key(table, &key), value),
                None => writes.delete_cf(&records, record_key(table, &key)),
            }
        }
        Ok(self.db.write(writes)?)
    }

    fn flush(&self) -> Result<(), StoreError> {
        Ok(self.db.flush_wal(true)?)
    }

    fn has_other_writers(&self) -> bool {
        self.has_other_writers
    }
}

fn record_key(table: Table, key: &[u8]) -> Vec<u8> {
    [&[table_prefix(table)], key].concat()
}

fn table_prefix(table: Table) -> u8 {
    match table {
        Table::Meta => b'm',
        Table::Queue => b'q',
        Table::Frontier => b'f',
    }
}
