//! The engines' masked CRC-32C, and how it points at a single flipped bit.

const MASK_DELTA: u32 = 0xa282_ead8;
const REFLECTED_POLYNOMIAL: u32 = 0x82f6_3b78;

/// Random damage passes for one flipped bit with a chance of `bits / 2^32`: 1 in 131,000 for a
/// usual block of 4 KiB, and 1 in 2,000 at this size. Longer blocks are not corrected.
const MAX_CORRECTED_LENGTH: usize = 256 << 10;

/// Each has the number by which a table's footer names it. Only RocksDB's tables use XXH3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Algorithm {
    #[default]
    Crc32c = 1,
    Xxh3 = 4,
}

/// One flipped bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flip {
    pub offset: u64,
    pub mask: u8,
}

impl Flip {
    /// The one bit in which two checksums differ.
    pub fn between(computed: u32, stored: u32) -> Option<Self> {
        let bit = Some(computed ^ stored).filter(|bits| bits.is_power_of_two())?.trailing_zeros();
        Some(Self { offset: (bit / 8).into(), mask: 1 << (bit % 8) })
    }

    pub fn apply(self, bytes: &mut [u8]) {
        bytes[self.offset as usize] ^= self.mask;
    }

    pub fn moved_by(self, distance: u64) -> Self {
        Self { offset: self.offset + distance, ..self }
    }
}

/// Where a flipped bit lies.
pub(crate) enum Flipped {
    Data(Flip),
    Checksum(Flip),
}

pub(crate) fn mask(crc: u32) -> u32 {
    crc.rotate_right(15).wrapping_add(MASK_DELTA)
}

pub(crate) fn checksum(data: &[u8]) -> u32 {
    mask(crc32c::crc32c(data))
}

/// The one bit whose flip explains why `data` does not have the checksum `stored`.
pub(crate) fn find_flip(data: &[u8], stored: u32) -> Option<Flipped> {
    let crc = crc32c::crc32c(data);
    if let Some(flip) = Flip::between(mask(crc), stored) {
        return Some(Flipped::Checksum(flip));
    }
    if data.len() > MAX_CORRECTED_LENGTH {
        return None;
    }
    // A CRC is linear: what a flip does to it depends only on the bit's distance from the end.
    let syndrome = crc ^ stored.wrapping_sub(MASK_DELTA).rotate_left(15);
    let mut effect = 1_u32;
    for bit in (0..data.len() as u64 * 8).rev() {
        effect = (effect >> 1) ^ ((effect & 1) * REFLECTED_POLYNOMIAL);
        if effect == syndrome {
            return Some(Flipped::Data(Flip { offset: bit / 8, mask: 1 << (bit % 8) }));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_is_located() {
        let data: Vec<u8> = (0..100).collect();
        for bit in 0..800 {
            let flip = Flip { offset: bit / 8, mask: 1 << (bit % 8) };
            let mut harmed = data.clone();
            flip.apply(&mut harmed);
            let found = find_flip(&harmed, checksum(&data));
            assert!(matches!(found, Some(Flipped::Data(found)) if found == flip));
        }
    }

    #[test]
    fn two_flipped_bits_are_not_taken_for_one() {
        assert!(find_flip(b"bb", checksum(b"cc")).is_none());
    }
}
