//! reknit's own node store, on parity-db.

use reknit_kv::{CancellationToken, StoreError};
use reknit_store::{Column, DataDir, Database, Spooled};
use reknit_trie::{Item, Kind};

use super::salvage::{Columns, salvage};
use crate::store::{Batch, Journal, Keying, NodeStore, Record, Table};

const PART: &str = "heal";
const NODES: u8 = 0;
const CODE: u8 = 1;
/// Nodes, code, then one column for each [`Table`].
const COLUMNS: [Column; 5] =
    [Column::Hashed, Column::Hashed, Column::Ordered, Column::Ordered, Column::Ordered];

/// A store keyed by hash, in a data directory. It can hold several roots.
///
/// A long run of writes to a large store reaches the disk in the order of its index, minutes late.
/// Until then they are in a log, which the next opening takes over after a crash. A power cut may
/// keep nodes of commits whose bookkeeping it loses, which a heal finds held.
#[derive(Debug)]
pub struct ParityStore(Spooled);

impl ParityStore {
    /// Opens or creates it. Blocks, and fails if it is open elsewhere.
    pub fn open(datadir: &DataDir) -> Result<Self, reknit_store::Error> {
        Database::open(datadir, PART, &COLUMNS).and_then(Self::over)
    }

    fn over(database: Database) -> Result<Self, reknit_store::Error> {
        Spooled::open(database, NODES).map(Self)
    }

    /// Replaces the store with the one that `fill` writes. It is given the old one, then the new.
    #[cfg(feature = "state")]
    pub(crate) fn rewrite<T, E: From<reknit_store::Error>>(
        datadir: &DataDir,
        fill: impl FnOnce(&Self, &Self) -> Result<T, E>,
    ) -> Result<T, E> {
        Database::rewrite(datadir, PART, &COLUMNS, |old, new| {
            let (old, new) = (Self::over(old)?, Self::over(new)?);
            let result = fill(&old, &new)?;
            old.close()?;
            new.close()?;
            Ok(result)
        })
    }

    /// How many nodes and codes it held when it was opened. It reads them all.
    #[cfg(feature = "state")]
    pub(crate) fn count(&self) -> Result<u64, reknit_store::Error> {
        // What a crash left in the spool is held too.
        self.0.flush()?;
        Ok(self.0.database().count(NODES)? + self.0.database().count(CODE)?)
    }

    /// Closes it, and confirms that every commit reached the disk.
    pub fn close(self) -> Result<(), reknit_store::Error> {
        self.0.close()
    }

    /// Overwrites or deletes values behind the healer's back.
    #[cfg(feature = "state")]
    pub(crate) fn tamper(&self, changes: Vec<(Item, Option<Vec<u8>>)>) -> Result<(), StoreError> {
        let changes = changes.into_iter().map(|(item, value)| item_change(&item, value));
        Ok(self.0.commit(changes)?)
    }
}

impl ParityStore {
    /// Its database, to check or rebuild.
    #[doc(hidden)]
    pub const PART: reknit_store::Part = reknit_store::Part {
        name: PART,
        columns: &COLUMNS,
        salvage: |old, new| {
            salvage(old, new, Columns { nodes: NODES, code: CODE, meta: table_column(Table::Meta) })
        },
    };
}

impl NodeStore for ParityStore {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.get(item_column(item), item.hash.as_slice())?)
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        Ok(self
            .0
            .get_each(items.iter().map(|item| (item_column(item), item.hash.as_slice())), found)?)
    }

    fn expect_nodes(&self, count: u64) -> Result<(), StoreError> {
        Ok(self.0.database().make_room(NODES, count)?)
    }

    fn read_ahead(&self, cancel: &CancellationToken) {
        self.0.database().read_ahead(cancel);
    }

    fn flush(&self) -> Result<(), StoreError> {
        Ok(self.0.flush()?)
    }

    fn has_other_writers(&self) -> bool {
        false
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(self.0.scan(table_column(table), from, limit)?)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let items = batch.items.into_iter().map(|(item, value)| item_change(&item, Some(value)));
        let records =
            batch.records.into_iter().map(|(table, key, value)| (table_column(table), key, value));
        Ok(self.0.commit(items.chain(records))?)
    }
}

impl Journal for ParityStore {
    fn healed(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.read(item)
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.records(table, from, limit)
    }

    fn append(&self, batch: Batch) -> Result<(), StoreError> {
        self.commit(batch)
    }
}

fn item_change(item: &Item, value: Option<Vec<u8>>) -> reknit_store::Change {
    (item_column(item), item.hash.to_vec(), value)
}

fn item_column(item: &Item) -> u8 {
    match item.kind {
        Kind::Node => NODES,
        Kind::Code => CODE,
    }
}

fn table_column(table: Table) -> u8 {
    match table {
        Table::Meta => 2,
        Table::Queue => 3,
        Table::Frontier => 4,
    }
}
