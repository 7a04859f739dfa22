//! reknit's own node store, on parity-db.

use std::sync::atomic::{AtomicBool, Ordering};

use reknit_kv::{CancellationToken, StoreError};
use reknit_store::{Column, Contents, DataDir, Database, Spooled};
use reknit_trie::{B256, Item, Kind, hash_each};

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
pub struct ParityStore {
    spooled: Spooled,
    /// Whether it has records from an earlier opening, and their values are yet to be checked.
    has_unchecked_records: AtomicBool,
    /// Whether that check has failed, so that the next commit withdraws those records.
    is_withdrawing: AtomicBool,
}

impl ParityStore {
    /// Opens or creates it. Blocks, and fails if it is open elsewhere.
    pub fn open(datadir: &DataDir) -> Result<Self, reknit_store::Error> {
        Database::open(datadir, PART, &COLUMNS).and_then(Self::over)
    }

    fn over(database: Database) -> Result<Self, reknit_store::Error> {
        let spooled = Spooled::open(database, NODES)?;
        let has_records = !spooled.scan(table_column(Table::Meta), &[], 1)?.is_empty();
        Ok(Self {
            spooled,
            has_unchecked_records: has_records.into(),
            is_withdrawing: false.into(),
        })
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
        self.spooled.flush()?;
        Ok(self.spooled.database().count(NODES)? + self.spooled.database().count(CODE)?)
    }

    /// Closes it, and confirms that every commit reached the disk.
    pub fn close(self) -> Result<(), reknit_store::Error> {
        self.spooled.close()
    }

    /// Overwrites or deletes values behind the healer's back.
    #[cfg(feature = "state")]
    pub(crate) fn tamper(&self, changes: Vec<(Item, Option<Vec<u8>>)>) -> Result<(), StoreError> {
        let changes = changes.into_iter().map(|(item, value)| item_change(&item, value));
        Ok(self.spooled.commit(changes)?)
    }
}

impl ParityStore {
    /// Its database, to check or rebuild.
    #[doc(hidden)]
    pub const PART: reknit_store::Part = reknit_store::Part {
        name: PART,
        columns: &COLUMNS,
        hash_each: Some(keys_of),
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
        Ok(self.spooled.get(item_column(item), item.hash.as_slice())?)
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        Ok(self
            .spooled
            .get_each(items.iter().map(|item| (item_column(item), item.hash.as_slice())), found)?)
    }

    fn expect_nodes(&self, count: u64) -> Result<(), StoreError> {
        Ok(self.spooled.database().make_room(NODES, count)?)
    }

    fn read_ahead(&self, cancel: &CancellationToken) {
        self.spooled.database().read_ahead(cancel);
    }

    fn flush(&self) -> Result<(), StoreError> {
        Ok(self.spooled.flush()?)
    }

    fn is_intact(&self, cancel: &CancellationToken) -> Result<bool, StoreError> {
        if !self.has_unchecked_records.load(Ordering::Relaxed) {
            return Ok(true);
        }
        tracing::info!("checking every stored value against its hash");
        self.spooled.flush()?;
        // The healer deletes no value, so a deleted one is damage too.
        let contents = self.spooled.database().check_hashes(keys_of, cancel)?;
        if contents == Contents::Altered {
            tracing::warn!(
                "a stored value is altered; if this recurs at each start, run `reknit store rebuild`"
            );
        }
        let is_intact = contents == Contents::Intact;
        self.has_unchecked_records.store(!is_intact, Ordering::Relaxed);
        self.is_withdrawing.store(!is_intact, Ordering::Relaxed);
        Ok(is_intact)
    }

    fn has_other_writers(&self) -> bool {
        false
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(self.spooled.scan(table_column(table), from, limit)?)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let items = batch.items.into_iter().map(|(item, value)| item_change(&item, Some(value)));
        let records =
            batch.records.into_iter().map(|(table, key, value)| (table_column(table), key, value));
        let withdraws = self.is_withdrawing.swap(false, Ordering::Relaxed);
        self.spooled.commit(items.chain(records))?;
        if withdraws {
            self.has_unchecked_records.store(false, Ordering::Relaxed);
        }
        Ok(())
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

fn keys_of(values: &[&[u8]]) -> Vec<[u8; 32]> {
    let mut hashes = vec![B256::ZERO; values.len()];
    hash_each(values.iter().copied(), &mut hashes);
    hashes.into_iter().map(Into::into).collect()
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
