//! The five kinds of entries that make up a state, and their keys.

use reknit_trie::{B256, Nibbles};

/// One kind of entry. Its keys are the same for every client, wherever the client stores them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Column {
    /// Nodes of the account trie in the path scheme. The key is the path, one nibble a byte.
    AccountNodes,
    /// Nodes of storage tries in the path scheme. The key is the hashed address, then the path.
    StorageNodes,
    /// Accounts of the flat state. The key is the hashed address.
    Accounts,
    /// Slots of the flat state. The key is the hashed address, then the hashed slot.
    Slots,
    /// Contract code. The key is the code's hash.
    Codes,
}

impl Column {
    /// The column with the nodes of `owner`'s storage trie, or of the account trie for `None`.
    pub fn of_nodes(owner: Option<B256>) -> Self {
        if owner.is_some() { Self::StorageNodes } else { Self::AccountNodes }
    }

    /// The column with the flat copy of that trie's leaves.
    pub fn of_leaves(owner: Option<B256>) -> Self {
        if owner.is_some() { Self::Slots } else { Self::Accounts }
    }
}

/// The key of a node in [`Column::of_nodes`].
pub fn node_key(owner: Option<B256>, path: &Nibbles) -> Vec<u8> {
    let mut key = Vec::new();
    append_node_key(owner.as_ref(), path, &mut key);
    key
}

/// Appends [`node_key`] to `key`, for a caller that reuses its buffer or has a prefix in it.
#[inline]
pub fn append_node_key(owner: Option<&B256>, path: &Nibbles, key: &mut Vec<u8>) {
    if let Some(owner) = owner {
        key.extend_from_slice(owner.as_slice());
    }
    key.extend((0..path.len()).map(|index| path.get_unchecked(index)));
}
