//! A repair's own database: the patch for geth, and the healer's bookkeeping.

use std::sync::Arc;

use reknit_heal::{Batch, Item, Journal, Keying, NodeReader, Overlay, Record, StoreError, Table};
use reknit_store::{Column, DataDir, Database, Part};
use reknit_supervise::Scope;

use crate::Error;
use crate::reader::RpcReader;

const PART: &str = "repair";
/// What is known of the state that the other columns belong to.
const SUBJECT: u8 = 0;
/// Its scheme and root. It sorts first, so clearing the column deletes it first.
const SUBJECT_KEY: &[u8] = b"state";
/// There if damage has been seen since the stored walk began.
const SUSPECT_KEY: &[u8] = b"suspect";
/// With geth's key of a place: a repair began there, and no walk has confirmed it yet.
const UNCONFIRMED_PREFIX: &[u8] = b"unconfirmed/";
/// geth's keys, with the values that they should have.
const PATCH: u8 = 1;
/// The healer's tables: meta, queue, frontier.
const TABLES: [u8; 3] = [2, 3, 4];
/// Records held in memory at once.
const PAGE: usize = 256;

/// A repair's database, to check or rebuild. Nothing is salvaged: a value of the patch cannot be
/// verified by itself, and a wrong one would go into geth.
pub const PATCH_PART: Part =
    Part { name: PART, columns: &[Column::Ordered; 5], salvage: |_, _| Ok(0) };

/// Every method blocks.
pub(crate) struct PatchStore {
    database: Database,
    reader: Arc<RpcReader>,
    scope: Scope,
}

impl PatchStore {
    /// Opens the stored progress, and drops it if it is for another state.
    pub fn open(datadir: &DataDir, reader: RpcReader, scope: Scope) -> Result<Self, Error> {
        let scheme = if reader.keying() == Keying::Path { b"path" } else { b"hash" };
        let subject = [scheme, reader.root().as_slice()].concat();
        let database = Database::open(datadir, PART, PATCH_PART.columns)?;
        let store = Self { database, reader: Arc::new(reader), scope };
        let stored = store.database.get(SUBJECT, SUBJECT_KEY)?;
        if stored.as_ref() != Some(&subject) {
            if stored.is_some() {
                tracing::warn!("geth has another state on disk than last time; starting afresh");
            }
            // The subject goes first and returns last, so that a crash leaves no half under it.
            [SUBJECT, PATCH].into_iter().try_for_each(|column| store.clear(column))?;
            store.forget_walk()?;
            store.database.commit([(SUBJECT, SUBJECT_KEY.into(), Some(subject))])?;
        }
        Ok(store)
    }

    /// geth's state as it will be once the patch is imported.
    pub fn patched_state(self: &Arc<Self>) -> Overlay {
        Overlay::new(self.reader.clone(), self.clone())
    }

    pub fn close(self) -> Result<(), Error> {
        Ok(self.database.close()?)
    }

    /// Makes the next walk start from the top.
    pub fn forget_walk(&self) -> Result<(), Error> {
        TABLES.into_iter().try_for_each(|column| self.clear(column))?;
        self.set_flag(SUSPECT_KEY.into(), false)
    }

    /// Whether damage has been seen since the stored walk began.
    pub fn is_suspect(&self) -> Result<bool, Error> {
        Ok(self.database.get(SUBJECT, SUSPECT_KEY)?.is_some())
    }

    pub fn note_damage(&self) -> Result<(), Error> {
        self.set_flag(SUSPECT_KEY.into(), true)
    }

    /// The first of `items` at which a repair began that no walk has confirmed.
    pub fn first_unconfirmed(&self, items: &[Item]) -> Result<Option<Item>, Error> {
        for item in items {
            if self.database.get(SUBJECT, &self.unconfirmed_key(item))?.is_some() {
                return Ok(Some(*item));
            }
        }
        Ok(None)
    }

    pub fn set_unconfirmed(&self, top: &Item, is_unconfirmed: bool) -> Result<(), Error> {
        self.set_flag(self.unconfirmed_key(top), is_unconfirmed)
    }

    fn unconfirmed_key(&self, top: &Item) -> Vec<u8> {
        [UNCONFIRMED_PREFIX, &self.reader.key(top)].concat()
    }

    fn set_flag(&self, key: Vec<u8>, is_set: bool) -> Result<(), Error> {
        Ok(self.database.commit([(SUBJECT, key, is_set.then(|| vec![1]))])?)
    }

    /// Drops from the patch what geth already holds, and counts what it dropped and what is left.
    pub fn prune_patch(&self) -> Result<(u64, u64), Error> {
        let mut held = 0;
        let mut pending = 0;
        self.for_each_page(PATCH, |page| {
            let keys: Vec<_> = page.iter().map(|(key, _)| key.clone()).collect();
            let entries = page.into_iter().zip(self.reader.get(keys)?);
            let (same, different): (Vec<_>, Vec<_>) = entries.partition(|((_, ours), theirs)| {
                theirs.as_ref().is_some_and(|v| v[..] == ours[..])
            });
            held += same.len() as u64;
            pending += different.len() as u64;
            Ok(self.database.commit(same.into_iter().map(|((key, _), _)| (PATCH, key, None)))?)
        })?;
        Ok((held, pending))
    }

    /// Calls `visit` with each key and value of the patch, in key order.
    pub fn for_each_entry(
        &self,
        mut visit: impl FnMut(Record) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.for_each_page(PATCH, |page| page.into_iter().try_for_each(&mut visit))
    }

    fn clear(&self, column: u8) -> Result<(), Error> {
        self.for_each_page(column, |page| {
            Ok(self.database.commit(page.into_iter().map(|(key, _)| (column, key, None)))?)
        })
    }

    fn for_each_page(
        &self,
        column: u8,
        mut visit: impl FnMut(Vec<Record>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut from = Vec::new();
        while !self.scope.is_cancelled() {
            let page = self.database.scan(column, &from, PAGE)?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            from = [last, &[0][..]].concat();
            visit(page)?;
        }
        Err(Error::Stopped)
    }
}

impl Journal for PatchStore {
    fn healed(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.database.get(PATCH, &self.reader.key(item))?)
    }

    fn scan(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(self.database.scan(column(table), from, limit)?)
    }

    fn append(&self, batch: Batch) -> Result<(), StoreError> {
        let items = batch.items.into_iter();
        let items = items.map(|(item, value)| (PATCH, self.reader.key(&item), Some(value)));
        let records =
            batch.records.into_iter().map(|(table, key, value)| (column(table), key, value));
        Ok(self.database.commit(items.chain(records))?)
    }
}

fn column(table: Table) -> u8 {
    match table {
        Table::Meta => TABLES[0],
        Table::Queue => TABLES[1],
        Table::Frontier => TABLES[2],
    }
}
