//! The keys that lie below a hole, and the request for their leaves.

use reknit_trie::{B256, Item, Nibbles, packed};

use crate::source::RangeRequest;

pub(super) const LAST_KEY: B256 = B256::repeat_byte(0xff);

/// The request for all leaves below `holes`: either roots of storage tries, or nodes of one trie
/// in path order. There is at least one.
pub fn request_for(root: B256, holes: &[Item], max_bytes: u64) -> RangeRequest {
    let mut accounts: Vec<B256> = holes.iter().filter_map(|hole| hole.owner).collect();
    accounts.dedup();
    let first = holes.first().map_or(B256::ZERO, |hole| packed(&hole.path));
    let last = holes.last().map_or(LAST_KEY, |hole| last_key(&hole.path));
    RangeRequest { root, accounts, first, last, max_bytes }
}

/// The last key that starts with `path`.
pub(crate) fn last_key(path: &Nibbles) -> B256 {
    let ones = Nibbles::unpack(LAST_KEY);
    packed(&path.join(&ones.slice(path.len()..)))
}

/// The share of all keys that lie from `first` to `last`, roughly.
pub(crate) fn share(first: B256, last: B256) -> f64 {
    let top = |key: B256| key.0.first_chunk().map_or(0, |bytes| u128::from_be_bytes(*bytes));
    top(last).saturating_sub(top(first)) as f64 / u128::MAX as f64
}
