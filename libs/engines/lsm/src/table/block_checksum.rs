//! The checksum that ends each block of a table.

use xxhash_rust::xxh3::xxh3_64;

use crate::checksum::{self, Algorithm, Flip, Flipped};

/// RocksDB mixes a block's last byte, its compression type, into XXH3 by this factor.
const LAST_BYTE_FACTOR: u32 = 0x6b90_83d9;

/// How one table's blocks are summed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BlockChecksum {
    pub algorithm: Algorithm,
    /// From RocksDB's format 6 on, a random number for each table that is added in together with
    /// the block's offset. Otherwise 0.
    pub context: u32,
}

impl BlockChecksum {
    pub fn plain(algorithm: Algorithm) -> Self {
        Self { algorithm, context: 0 }
    }

    /// Of the bytes at `offset`.
    #[inline]
    pub fn of(self, covered: &[u8], offset: u64) -> u32 {
        let sum = match (self.algorithm, covered.split_last()) {
            (Algorithm::Xxh3, Some((last, rest))) => with_last_byte(xxh3_64(rest), *last),
            _ => checksum::checksum(covered),
        };
        sum.wrapping_add(self.addend(offset))
    }

    pub fn addend(self, offset: u64) -> u32 {
        let place = (offset as u32).wrapping_add((offset >> 32) as u32);
        if self.context == 0 { 0 } else { self.context ^ place }
    }

    /// `stored` is a block with its trailer.
    #[inline]
    pub fn is_sound(self, stored: &[u8], offset: u64) -> bool {
        let parts = stored.split_last_chunk();
        parts.is_some_and(|(covered, sum)| self.of(covered, offset) == u32::from_le_bytes(*sum))
    }

    /// The flipped bit that the checksum points at. XXH3 points only at one of its own.
    pub fn find_flip(self, stored: &[u8], offset: u64) -> Option<Flip> {
        let (covered, sum) = stored.split_last_chunk()?;
        let sum = u32::from_le_bytes(*sum);
        if let Some(flip) = Flip::between(self.of(covered, offset), sum) {
            return Some(flip.moved_by(covered.len() as u64));
        }
        if self.algorithm != Algorithm::Crc32c {
            return None;
        }
        match checksum::find_flip(covered, sum.wrapping_sub(self.addend(offset)))? {
            Flipped::Data(flip) => Some(flip),
            Flipped::Checksum(_) => None,
        }
    }

    /// Tries each bit of the bytes at `places`, and leaves `stored` as it was.
    pub fn try_flips(
        self,
        stored: &mut [u8],
        offset: u64,
        places: impl Iterator<Item = u64>,
    ) -> Option<Flip> {
        let mut flips =
            places.flat_map(|at| (0..8).map(move |bit| Flip { offset: at, mask: 1 << bit }));
        flips.find(|flip| {
            flip.apply(stored);
            let is_sound = self.is_sound(stored, offset);
            flip.apply(stored);
            is_sound
        })
    }
}

/// XXH3's checksum of a block, from the hash of all before its last byte.
pub(crate) fn with_last_byte(hash: u64, last: u8) -> u32 {
    hash as u32 ^ u32::from(last).wrapping_mul(LAST_BYTE_FACTOR)
}
