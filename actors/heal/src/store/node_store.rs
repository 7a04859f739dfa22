//! The trait that a host's database implements, and the checked reads that the healer builds on it.

use reknit_kv::{CancellationToken, StoreError};
use reknit_trie::Item;

use super::held::{Held, Lanes};
use crate::error::Error;

/// A bookkeeping record's key and value. Both are opaque to the store.
pub type Record = (Vec<u8>, Vec<u8>);

/// What a store finds a trie node by. Code is found by hash in both. There will be no third.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keying {
    /// By [`Item::hash`]: equal nodes are stored once, and several roots can be held.
    Hash,
    /// By [`Item::owner`] and [`Item::path`]: a new root overwrites the old one.
    Path,
}

/// The ordered key spaces of the bookkeeping. Hosts store each one, so there will be no fourth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Table {
    /// The checkpoint, and nodes that wait for a pivot move to take effect.
    Meta,
    /// What the walk has still to read.
    Queue,
    /// The holes found so far.
    Frontier,
}

/// Writes that take effect together or not at all.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// Nodes and code, each checked against its hash. They overwrite what is there.
    pub items: Vec<(Item, Vec<u8>)>,
    /// Bookkeeping, to apply in order: a value to put, or none to delete.
    pub records: Vec<(Table, Vec<u8>, Option<Vec<u8>>)>,
}

/// A database of trie nodes that the healer can read and mend.
///
/// Calls may block, and reads come from many threads at once. A commit must be visible to every
/// later read. A crash may lose the latest commits, but not part of one, nor one in the middle.
///
/// For a database that can only be read, see [`crate::Overlay`].
pub trait NodeStore: Send + Sync + 'static {
    /// What nodes are found by.
    fn keying(&self) -> Keying;

    /// The value stored for `item`. The healer checks its hash.
    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// Calls `found` once for each of `items`, in order. Override it if batches are cheaper.
    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        items.iter().try_for_each(|item| self.read(item).map(|value| found(value.as_deref())))
    }

    /// Up to `limit` records of `table` in key order, from the first key at or after `from`.
    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError>;

    /// Applies `batch` atomically.
    fn commit(&self, batch: Batch) -> Result<(), StoreError>;

    /// A hint, early in a large fetch, that the store will come to hold about this many nodes.
    fn expect_nodes(&self, _count: u64) -> Result<(), StoreError> {
        Ok(())
    }

    /// A hint that a long walk is under way. It has a thread to itself, and should return soon
    /// after `cancel` is cancelled.
    fn read_ahead(&self, _cancel: &CancellationToken) {}

    /// Whether [`Self::read_many`] is much cheaper for items that lie close together in the order
    /// of their hashes, as in any store sorted by hash. A walk then sorts each level on disk, and
    /// reads it in one forward pass. Other reads still come in any order.
    fn prefers_hash_order(&self) -> bool {
        false
    }

    /// A request has ended. A store that holds commits back should now let them reach the disk.
    fn flush(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Whether the values from before the store was opened are still as they were written.
    ///
    /// It is asked before a root is called complete on the word of earlier work. On false, the
    /// records are withdrawn and the root is walked again. It may take long, and should fail soon
    /// after `cancel` is cancelled.
    fn is_intact(&self, _cancel: &CancellationToken) -> Result<bool, StoreError> {
        Ok(true)
    }

    /// Whether anything but the healer overwrites or prunes nodes here. If so, what peers ask for
    /// never starts a heal: an old root's holes may be no damage.
    fn has_other_writers(&self) -> bool {
        true
    }
}

impl dyn NodeStore + '_ {
    pub(crate) fn sorts_levels(&self) -> bool {
        self.prefers_hash_order() && self.keying() == Keying::Hash
    }

    pub(crate) fn check(&self, item: &Item) -> Result<Held<Vec<u8>>, Error> {
        Ok(Held::judge(item, self.read(item).map_err(Error::store)?))
    }

    /// Calls `visit` with each index of `items` and its value, and fails if the store skips one.
    pub(crate) fn check_each(
        &self,
        items: &[Item],
        mut visit: impl FnMut(usize, Held<&[u8]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut lanes = Lanes::new(items);
        let mut answered = 0;
        let mut result = Ok(());
        self.read_many(items, &mut |value| {
            if result.is_ok() && answered < items.len() {
                result = lanes.push(value, &mut visit);
            }
            answered += 1;
        })
        .map_err(Error::store)?;
        if answered != items.len() {
            return Err(Error::store(format!(
                "it gave {answered} answers to {} reads",
                items.len()
            )));
        }
        result.and_then(|()| lanes.flush(&mut visit))
    }

    pub(crate) fn record(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let first = self.records(table, key, 1).map_err(Error::store)?.into_iter().next();
        Ok(first.filter(|(found, _)| found == key).map(|(_, value)| value))
    }

    pub(crate) fn apply(&self, batch: Batch) -> Result<(), Error> {
        self.commit(batch).map_err(Error::store)
    }
}
