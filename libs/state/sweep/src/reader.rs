//! The interface through which a client shows its state.

use reknit_kv::{Cursor, KeyRange, StoreError};
use reknit_trie::{Account, Item};
use serde::Serialize;

use crate::column::Column;

/// How a client keys its trie nodes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scheme {
    /// By owner and path.
    Path,
    /// By hash.
    Hash,
}

/// A state that nothing writes to, in keys that are the same for every client.
pub trait StateReader {
    /// How the nodes are keyed. In the hash scheme each node costs a lookup, and the two columns of
    /// nodes are never scanned.
    fn scheme(&self) -> Scheme;

    /// What the client would read for a node or a code, whether or not it has the item's hash.
    /// In the path scheme a node is found by its owner and path alone.
    fn item(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// The entries of `column` in `range`, in key order. The range and the entries are both in the
    /// column's keys. A slot's value must be encoded as in the trie's leaf.
    ///
    /// Callers skip an entry whose value is empty or whose key has the wrong form.
    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Box<dyn Cursor + 'a>;

    /// Whether each account has its own copy of its code, which [`Self::item`] finds by the item's
    /// owner. [`Column::Codes`] is then empty.
    fn has_code_by_account(&self) -> bool {
        false
    }

    /// Decodes a value of [`Column::Accounts`]. `None` if the client could not.
    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>>;
}
