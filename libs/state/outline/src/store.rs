//! The interface through which a client shows nodes and code that are keyed by hash.

use reknit_kv::{KeyRange, StoreError};
use reknit_trie::{B256, Item, Kind};

/// A store that nothing writes to.
pub trait HashStore: Send + Sync {
    /// What the client would read for `item`, whether or not it has the item's hash.
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// Visits the values of one kind under a range of hashes, in order, until `visit` returns
    /// false. It may leave out what only [`Self::value`] finds.
    fn scan(
        &self,
        kind: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError>;

    /// About how many bytes that scan reads.
    fn size(&self, kind: Kind, hashes: &KeyRange) -> u64;
}
