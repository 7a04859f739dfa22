//! Matches a reply to its request by hash.

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Map;
use bytes::Bytes;
use reknit_trie::Item;

use crate::range::RangeResult;
use crate::source::FetchError;

/// The result of one request.
pub(crate) enum Answer {
    Replied(Matched),
    Ranged(RangeResult),
    TimedOut,
    Failed(FetchError),
}

pub(crate) struct Matched {
    /// The value of each item of the request, if the reply had it.
    pub values: Vec<Option<Vec<u8>>>,
    /// Whether the reply had a value that is none of them.
    pub unrequested: bool,
}

impl Matched {
    pub fn new(items: &[Item], reply: Vec<Bytes>) -> Self {
        let index_of: B256Map<usize> =
            items.iter().enumerate().map(|(i, item)| (item.hash, i)).collect();
        let mut matched = Self { values: vec![None; items.len()], unrequested: false };
        // An empty string is geth's way to say that a path leads nowhere.
        for value in reply.into_iter().filter(|value| !value.is_empty()) {
            match index_of.get(&keccak256(&value)) {
                Some(&index) => matched.values[index] = Some(value.into()),
                // Besu's way, for the root of a trie: the node of an empty one.
                None if value[..] == [alloy_rlp::EMPTY_STRING_CODE] => {}
                None => matched.unrequested = true,
            }
        }
        matched
    }
}
