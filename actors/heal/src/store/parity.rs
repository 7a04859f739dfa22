//! reknit's own node store, on parity-db.

use reknit_store::{Column, DataDir, Database};
use reknit_trie::{Item, Kind};

use super::salvage::{Columns, salvage};
use super::{Batch, Journal, Keying, NodeStore, Record, StoreError, Table};

const PART: &str = "heal";
const NODES: u8 = 0;
/// Nodes, code, then one column for each [`Table`].
const COLUMNS: [Column; 5] =
    [Column::Hashed, Column::Hashed, Column::Ordered, Column::Ordered, Column::Ordered];

/// A store keyed by hash, in a data directory. It can hold several roots.
#[derive(Debug)]
pub struct ParityStore(Database);

impl ParityStore {
    /// Opens or creates it. Blocks, and fails if it is open elsewhere.
    pub fn open(datadir: &DataDir) -> Result<Self, reknit_store::Error> {
        Database::open(datadir, PART, &COLUMNS).map(Self)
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
        salvage: |remains, new| {
            salvage(
                remains,
                new,
                Columns { nodes: NODES, code: 1, meta: table_column(Table::Meta) },
            )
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
        Ok(self.0.make_room(NODES, count)?)
    }

    #[cfg(target_os = "linux")]
    fn read_ahead(&self, cancelled: &dyn Fn() -> bool) {
        self.0.read_ahead(cancelled);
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
        Kind::Code => 1,
    }
}

fn table_column(table: Table) -> u8 {
    match table {
        Table::Meta => 2,
        Table::Queue => 3,
        Table::Frontier => 4,
    }
}
