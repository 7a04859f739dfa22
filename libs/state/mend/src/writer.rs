//! The interface through which a client takes the mended values.

use reknit_kv::StoreError;
use reknit_trie::{Account, B256, Item};

/// Stores values of a state under a client's own keys, and in its own encoding.
///
/// Each method returns false, and stores nothing, where the client would not read the new value.
pub trait StateWriter {
    /// Stores a node or a code. `value` has the item's hash.
    fn put_item(&mut self, item: &Item, value: &[u8]) -> Result<bool, StoreError>;

    /// Stores the flat account with the hashed address `key`, or deletes it for `None`.
    fn put_account(&mut self, key: B256, account: Option<&Account<'_>>)
    -> Result<bool, StoreError>;

    /// Stores a flat slot, or deletes it if `value` is empty. `value` is encoded as in the trie's
    /// leaf.
    fn put_slot(&mut self, account: B256, slot: B256, value: &[u8]) -> Result<bool, StoreError>;
}
