//! What a hashed column makes of a key: its first half is replaced by a salted hash of the whole.

use siphasher::sip128::SipHasher13;

use super::table::KEY_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SaltedKey {
    /// The first eight bytes, which place the key in the index.
    pub position: u64,
    /// The last bytes, which the key's slot holds before the value.
    pub in_slot: [u8; KEY_BYTES],
}

impl SaltedKey {
    pub fn new(hasher: &SipHasher13, key: &[u8; 32]) -> Self {
        let hash = hasher.hash(key);
        let mut salted = *key;
        salted[..16].copy_from_slice(&hash.as_bytes());
        let in_slot = std::array::from_fn(|index| salted[salted.len() - KEY_BYTES + index]);
        Self { position: hash.h1.swap_bytes(), in_slot }
    }
}

/// The [`SaltedKey::position`] of `key`.
pub fn position(hasher: &SipHasher13, key: &[u8]) -> u64 {
    hasher.hash(key).h1.swap_bytes()
}
