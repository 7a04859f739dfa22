//! The writes that are held back, in the form in which they are read and flushed.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use super::bin::Bin;
use super::pace::BINS;
use super::records::Records;

pub struct Waiting {
    pub bins: Vec<Bin>,
    pub records: Records,
}

impl Waiting {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let bins = (0..BINS).map(|_| Bin::new(folder)).collect::<io::Result<_>>()?;
        Ok(Self { bins, records: Records::default() })
    }

    pub fn value_count(&self) -> u64 {
        self.bins.iter().map(Bin::value_count).sum()
    }

    /// The shortest run at the start of `bins` that holds `bytes`, if all of them hold as much.
    pub fn first_holding(&self, bins: Range<usize>, bytes: usize) -> Option<Range<usize>> {
        let mut held = 0;
        let last = bins.clone().find(|bin| {
            held += self.bins[*bin].bytes();
            held >= bytes
        })?;
        Some(bins.start..last + 1)
    }
}

/// The bin for a key at `position` in the index.
pub fn bin_of(position: u64) -> usize {
    (position >> (u64::BITS - BINS.ilog2())) as usize
}

/// The positions of the keys in `bins`, which are at least one.
pub fn positions_of(bins: &Range<usize>) -> RangeInclusive<u64> {
    let shift = u64::BITS - BINS.ilog2();
    (bins.start as u64) << shift..=((bins.end - 1) as u64) << shift | ((1 << shift) - 1)
}
