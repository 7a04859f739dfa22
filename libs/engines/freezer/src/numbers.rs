//! A set of item numbers, in at most a bit for each.

use std::ops::Range;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

/// A freezer counts its items in 32 bits, and so does this. A larger number is in no set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Numbers(RoaringBitmap);

impl Numbers {
    /// The first number that no set can hold.
    pub const END: u64 = u32::MAX as u64;

    /// Adds a number.
    pub fn insert(&mut self, number: u64) {
        self.0.extend(u32::try_from(number));
    }

    /// Adds a range.
    pub fn insert_range(&mut self, range: Range<u64>) {
        self.0.insert_range(range.start.min(Self::END) as u32..range.end.min(Self::END) as u32);
    }

    /// Adds all of another set.
    pub fn merge(&mut self, other: &Self) {
        self.0 |= &other.0;
        self.0.optimize();
    }

    /// Those that `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// Those in a range.
    pub fn within(&self, range: Range<u64>) -> Self {
        Self(&self.0 & Self::from(range).0)
    }

    /// Whether it has `number`.
    pub fn contains(&self, number: u64) -> bool {
        u32::try_from(number).is_ok_and(|number| self.0.contains(number))
    }

    /// How many it has.
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lowest.
    pub fn first(&self) -> Option<u64> {
        self.0.min().map(u64::from)
    }

    /// The highest that is less than `end`.
    pub fn last_before(&self, end: u64) -> Option<u64> {
        self.0.range(..end.min(Self::END) as u32).next_back().map(u64::from)
    }

    /// Each run of adjoining numbers, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let mut numbers = self.0.iter();
        let runs = std::iter::from_fn(move || numbers.next_range());
        runs.map(|run| u64::from(*run.start())..u64::from(*run.end()) + 1)
    }
}

impl From<Range<u64>> for Numbers {
    fn from(range: Range<u64>) -> Self {
        let mut numbers = Self::default();
        numbers.insert_range(range);
        numbers
    }
}
