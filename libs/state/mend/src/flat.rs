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
    if value.is_empty() {
        return None;
    }
    if owner.is_some() {
        let slot = B256::try_from(key.get(B256::len_bytes()..)?).ok()?;
        return Some(Leaf { key: slot, value: value.into() });
    }
    Some(Leaf { key: B256::try_from(key).ok()?, value: decode_account(value)?.encode().into() })
}
