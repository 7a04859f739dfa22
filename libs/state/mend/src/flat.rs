//! Turns entries of the flat state into leaves of the trie.

use std::borrow::Cow;

use reknit_kv::{Entry, KeyRange};
use reknit_sweep::{Column, Span};
use reknit_trie::{Account, B256, Nibbles};

/// A key and its value in a trie.
pub struct Leaf<'a> {
    pub key: B256,
    pub value: Cow<'a, [u8]>,
}

/// The keys, in [`Column::of_leaves`], of the leaves below `path`.
pub fn flat_range(owner: Option<B256>, path: &Nibbles) -> KeyRange {
    Span::below(owner, path).keys_in(Column::of_leaves(owner))
}

/// The leaf that an entry of [`flat_range`] stands for. `None` if the entry is malformed or empty.
pub fn flat_leaf<'a>(
    owner: Option<B256>,
    (key, value): Entry<'a>,
    decode_account: impl FnOnce(&'a [u8]) -> Option<Account<'a>>,
) -> Option<Leaf<'a>> {
    let key = if owner.is_some() { key.get(B256::len_bytes()..)? } else { key };
    Some(Leaf { key: B256::try_from(key).ok()?, value: leaf_value(owner, value, decode_account)? })
}

/// The value in the trie that a stored flat value stands for.
pub fn leaf_value<'a>(
    owner: Option<B256>,
    stored: &'a [u8],
    decode_account: impl FnOnce(&'a [u8]) -> Option<Account<'a>>,
) -> Option<Cow<'a, [u8]>> {
    if stored.is_empty() {
        return None;
    }
    Some(if owner.is_some() { stored.into() } else { decode_account(stored)?.encode().into() })
}
