//! The writes that are held back, in the form in which they are read and flushed.

use std::io;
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
}

/// The bin for a key at `position` in the index.
pub fn bin_of(position: u64) -> usize {
    (position >> (u64::BITS - BINS.ilog2())) as usize
}
