//! The start of a hash, which stands for all of it in the scratch files.

use reknit_trie::B256;

/// Among a trillion nodes, a lost one passes for another with a chance below 10^-16.
pub const ID_BYTES: usize = 12;

/// Ids sort as their hashes do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u128);

impl Id {
    #[inline]
    pub fn of(hash: &B256) -> Self {
        Self::from_bytes(&hash.0.as_chunks().0[0])
    }

    #[inline]
    pub fn from_bytes(bytes: &[u8; ID_BYTES]) -> Self {
        let mut padded = [0; 16];
        padded[..ID_BYTES].copy_from_slice(bytes);
        Self(u128::from_be_bytes(padded))
    }

    #[inline]
    pub fn bytes(self) -> [u8; ID_BYTES] {
        self.0.to_be_bytes().as_chunks().0[0]
    }

    /// Which of `count` equal shares of all ids it lies in.
    #[inline]
    pub fn share(self, count: usize) -> usize {
        ((self.0 >> 112) as usize * count) >> 16
    }
}

/// An id and a number in one word, which sorts by the id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tagged(u128);

impl Tagged {
    #[inline]
    pub fn new(id: Id, tag: u32) -> Self {
        Self(id.0 | u128::from(tag))
    }

    #[inline]
    pub fn id(self) -> Id {
        Id(self.0 & !u128::from(u32::MAX))
    }

    #[inline]
    pub fn tag(self) -> u32 {
        self.0 as u32
    }
}
