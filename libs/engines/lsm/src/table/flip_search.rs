//! Finds a flipped bit under XXH3, which cannot point at one, by trying every bit.

use std::collections::HashSet;

use parking_lot::Mutex;

use super::block_checksum::BlockChecksum;
use crate::checksum::Flip;

/// A search takes time in the square of the length: about a second for 32 KiB. At this size, random
/// damage passes for one bit with a chance of 1 in 8,000.
const MAX_LENGTH: usize = 64 << 10;
/// The bytes that all searches of one reader may hash, which takes about a minute.
const BUDGET: u64 = 512 << 30;
/// A sector that is lost reads as one byte over and over, and is more than one bit.
const SECTOR: usize = 512;

#[derive(Default)]
pub(crate) struct FlipSearch(Mutex<Searched>);

#[derive(Default)]
struct Searched {
    /// Files and offsets of the blocks in which no flip was found.
    in_vain: HashSet<(u64, u64)>,
    hashed: u64,
}

impl FlipSearch {
    /// `stored` lies at `offset` of the file with this number.
    pub fn find(
        &self,
        checksum: BlockChecksum,
        file: u64,
        offset: u64,
        stored: &mut [u8],
    ) -> Option<Flip> {
        let first_sector = (offset.next_multiple_of(SECTOR as u64) - offset) as usize;
        let mut sectors = stored.get(first_sector..).unwrap_or_default().chunks_exact(SECTOR);
        if stored.len() > MAX_LENGTH || sectors.any(|own| own.iter().all(|byte| *byte == own[0])) {
            return None;
        }
        let (mut searched, length) = (self.0.lock(), stored.len() as u64);
        if searched.hashed > BUDGET || searched.in_vain.contains(&(file, offset)) {
            return None;
        }
        // Each entry costs memory too.
        searched.hashed += (8 * length * length).max(BUDGET >> 16);
        let flip = checksum.try_flips(stored, offset, 0..length);
        if flip.is_none() {
            searched.in_vain.insert((file, offset));
        }
        flip
    }
}
