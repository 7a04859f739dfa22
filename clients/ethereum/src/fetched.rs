//! What peers have sent in one round of a repair.

use alloy_primitives::map::B256Map;
use reknit_trie::B256;

/// The rest is asked for in the next round.
const MAX_BYTES: usize = 64 << 20;
/// What a value takes in memory besides its bytes.
const VALUE_OVERHEAD: usize = 100;

#[derive(Default)]
pub struct Fetched {
    pub values: B256Map<Vec<u8>>,
    bytes: usize,
}

impl Fetched {
    /// `value` has `hash`.
    pub fn insert(&mut self, hash: B256, value: Vec<u8>) {
        self.bytes += value.len() + VALUE_OVERHEAD;
        self.values.insert(hash, value);
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }
}
