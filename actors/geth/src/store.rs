//! geth's database as a node store: reads go to geth, and writes into a patch of our own.

use alloy_primitives::Bytes;
use reknit_heal::{Batch, Item, Keying, NodeStore, Record, StoreError, Table};
use reknit_store::{Column, DataDir, Database};
use reknit_supervise::Scope;
use tokio::runtime::Handle;

use crate::Error;
use crate::disk::{Disk, KEYS_PER_BATCH};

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

/// Every method blocks.
pub(crate) struct GethStore {
    database: Database,
    disk: Disk,
    runtime: Handle,
    scope: Scope,
}

impl GethStore {
    /// Opens the stored progress, and drops it if it is for another state.
    pub fn open(
        datadir: &DataDir,
        disk: Disk,
        runtime: Handle,
        scope: Scope,
    ) -> Result<Self, Error> {
        let scheme = if disk.scheme == Keying::Path { b"path" } else { b"hash" };
        let subject = [scheme, disk.root.as_slice()].concat();
        let database = Database::open(datadir, PART, &[Column::Ordered; 5])?;
        let store = Self { database, disk, runtime, scope };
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
        [UNCONFIRMED_PREFIX, &self.disk.key(top)].concat()
    }

    fn set_flag(&self, key: Vec<u8>, is_set: bool) -> Result<(), Error> {
        Ok(self.database.commit([(SUBJECT, key, is_set.then(|| vec![1]))])?)
    }

    /// Drops from the patch what geth already holds, and counts what it dropped and what is left.
    pub fn prune_patch(&self) -> Result<(u64, u64), Error> {
        let (mut held, mut pending) = (0, 0);
        self.for_each_page(PATCH, |page| {
            let keys: Vec<_> = page.iter().map(|(key, _)| key.clone()).collect();
            let entries = page.into_iter().zip(self.wait(self.disk.get(keys))?);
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

    /// Runs a call to geth from a blocking thread, for as long as the scope lives.
    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.scope.cancelled() => Err(Error::Stopped),
                result = call => result,
            }
        })
    }

    fn read_patched(&self, items: &[Item]) -> Result<Vec<Option<Bytes>>, Error> {
        let patched = items.iter().map(|item| self.database.get(PATCH, &self.disk.key(item)));
        let patched = patched.collect::<Result<Vec<_>, _>>()?;
        let others = items.iter().zip(&patched).filter(|(_, value)| value.is_none());
        let others: Vec<_> = others.map(|(item, _)| *item).collect();
        let mut from_geth = self.wait(self.disk.read(&others))?.into_iter();
        Ok(patched
            .into_iter()
            .map(|value| value.map(Bytes::from).or_else(|| from_geth.next()?))
            .collect())
    }
}

impl NodeStore for GethStore {
    fn keying(&self) -> Keying {
        self.disk.scheme
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.read_patched(&[*item])?.pop().flatten().map(Vec::from))
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        for items in items.chunks(KEYS_PER_BATCH) {
            self.read_patched(items)?
                .iter()
                .for_each(|value| found(value.as_ref().map(|v| &v[..])));
        }
        Ok(())
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(self.database.scan(column(table), from, limit)?)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let items = batch.items.into_iter();
        let items = items.map(|(item, value)| (PATCH, self.disk.key(&item), Some(value)));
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
