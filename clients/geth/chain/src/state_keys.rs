//! The keys under which geth stores a state: a prefix of one byte, then the key of a [`Column`].

use reknit_kv::KeyRange;
use reknit_sweep::{Column, Scheme, Span, append_node_key};
use reknit_trie::{B256, Item, Kind, Nibbles};

/// The prefix of account-trie nodes. Alone, it is the key of the path scheme's root node.
pub const ACCOUNT_NODE: u8 = b'A';
/// The prefix of storage-trie nodes.
pub const STORAGE_NODE: u8 = b'O';
/// The prefix of flat accounts.
pub const FLAT_ACCOUNT: u8 = b'a';
/// The prefix of flat slots.
pub const FLAT_SLOT: u8 = b'o';
/// The prefix of contract code.
pub const CODE: u8 = b'c';

/// The byte that geth puts in front of each key of `column`.
pub fn prefix(column: Column) -> u8 {
    match column {
        Column::AccountNodes => ACCOUNT_NODE,
        Column::StorageNodes => STORAGE_NODE,
        Column::Accounts => FLAT_ACCOUNT,
        Column::Slots => FLAT_SLOT,
        Column::Codes => CODE,
    }
}

/// The keys of `span` in `column`, with their prefix.
pub fn range(column: Column, span: Span) -> KeyRange {
    span.keys_in(column).with_prefix(&[prefix(column)])
}

/// The key under which geth writes a node or a code.
pub fn item(scheme: Scheme, item: &Item) -> Vec<u8> {
    match item.kind {
        Kind::Code => code(item.hash),
        Kind::Node if scheme == Scheme::Path => node(item.owner, &item.path),
        Kind::Node => item.hash.to_vec(),
    }
}

/// The path scheme's key of a node.
pub fn node(owner: Option<B256>, path: &Nibbles) -> Vec<u8> {
    let mut key = vec![prefix(Column::of_nodes(owner))];
    append_node_key(owner.as_ref(), path, &mut key);
    key
}

/// The key of an account in the flat state.
pub fn flat_account(account: B256) -> Vec<u8> {
    [&[FLAT_ACCOUNT], account.as_slice()].concat()
}

/// The key of a slot in the flat state.
pub fn flat_slot(account: B256, slot: B256) -> Vec<u8> {
    [&[FLAT_SLOT], account.as_slice(), slot.as_slice()].concat()
}

/// The key of a code. Old databases use the bare hash.
pub fn code(hash: B256) -> Vec<u8> {
    [&[CODE], hash.as_slice()].concat()
}
