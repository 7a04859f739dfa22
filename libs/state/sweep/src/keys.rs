//! Where geth keeps a state.

use reknit_trie::{B256, Nibbles};

/// Then the path, one nibble a byte. Alone, it is the key of the path scheme's root node.
pub const ACCOUNT_NODE: u8 = b'A';
/// Then the hashed address and the path.
pub const STORAGE_NODE: u8 = b'O';
/// Then the hashed address.
pub const FLAT_ACCOUNT: u8 = b'a';
/// Then the hashed address and the hashed slot.
pub const FLAT_SLOT: u8 = b'o';
/// Then the code's hash.
pub const CODE: u8 = b'c';

/// The path scheme's key of a node.
pub fn node(owner: Option<B256>, path: &Nibbles) -> Vec<u8> {
    let mut key = Vec::new();
    write_node(owner.as_ref(), path, &mut key);
    key
}

#[inline]
pub(crate) fn write_node(owner: Option<&B256>, path: &Nibbles, key: &mut Vec<u8>) {
    key.clear();
    match owner {
        None => key.push(ACCOUNT_NODE),
        Some(owner) => {
            key.push(STORAGE_NODE);
            key.extend_from_slice(owner.as_slice());
        }
    }
    key.extend((0..path.len()).map(|index| path.get_unchecked(index)));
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
