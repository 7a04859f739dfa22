//! A hashed column's index: a header, then two to the power of `bits` pages of 64 entries.
//!
//! The first bits of a key's *position* are the number of its page. An entry holds the next bits
//! of the position, and then the address of the value. An unused entry is zero.

pub const HEADER_BYTES: u64 = 16 << 10;
pub const PAGE_BYTES: u64 = 512;
pub const MIN_BITS: u8 = 16;
/// An address has this many bits more than the number of a page.
const EXTRA_ADDRESS_BITS: u8 = 14;
/// An entry and its page tell this many bits of a position, in an index of any size.
pub const KNOWN_POSITION_BITS: u8 = 64 - EXTRA_ADDRESS_BITS;

/// The layout of an index of one size.
#[derive(Debug, Clone, Copy)]
pub struct Layout {
    bits: u8,
}

impl Layout {
    /// None if parity-db has no index of that size.
    pub fn new(bits: u8) -> Option<Self> {
        (MIN_BITS..48).contains(&bits).then_some(Self { bits })
    }

    pub fn file_len(self) -> u64 {
        HEADER_BYTES + (PAGE_BYTES << self.bits)
    }

    /// Where the page for `position` starts in the file.
    pub fn page_offset(self, position: u64) -> u64 {
        HEADER_BYTES + (position >> (64 - self.bits)) * PAGE_BYTES
    }

    /// None if an index of this size cannot hold so high an address.
    pub fn entry(self, position: u64, address: u64) -> Option<u64> {
        let mask = self.address_mask();
        (address <= mask).then_some((position << self.bits) & !mask | address)
    }

    pub fn address(self, entry: u64) -> u64 {
        entry & self.address_mask()
    }

    /// Whether `entry` may be that of the key at `position`, on whose page it is.
    pub fn matches(self, entry: u64, position: u64) -> bool {
        entry != 0 && (entry ^ (position << self.bits)) <= self.address_mask()
    }

    /// As much of its key's position as `entry` tells, on the page at `offset`. That is as much as
    /// an index of any size needs.
    pub fn position(self, offset: u64, entry: u64) -> u64 {
        let page = (offset - HEADER_BYTES) / PAGE_BYTES;
        page << (64 - self.bits) | (entry & !self.address_mask()) >> self.bits
    }

    fn address_mask(self) -> u64 {
        (1 << (self.bits + EXTRA_ADDRESS_BITS)) - 1
    }
}

/// The entries of a page, used or not.
pub fn entries(page: &[u8]) -> impl Iterator<Item = u64> {
    page.as_chunks().0.iter().map(|entry| u64::from_le_bytes(*entry))
}
