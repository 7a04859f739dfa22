//! When the next bin is emptied, and when parity-db's log must be.

use std::time::{Duration, Instant};

pub const BINS: usize = 128;

/// A lap brings this many values for each page of the index, unless that is too many to look up.
const VALUES_PER_PAGE: u64 = 16;
/// A larger value counts as several, so that a bin always fits in memory.
const USUAL_VALUE_BYTES: usize = 600;

#[derive(Clone)]
pub struct Limits {
    /// A short run of writes is over before a lap could help it.
    pub unspooled_values: u64,
    /// A smaller index is cheap to write out whole.
    pub index_bits: u32,
    /// Half of them wait at any time, at about 15 bytes of memory each.
    pub lap_values: u64,
    /// With the last lap's they take twice this.
    pub lap_record_bytes: usize,
    /// A crash loses the values of one lap at most, and the records of two.
    pub lap_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unspooled_values: 50_000,
            index_bits: 17,
            lap_values: 7_000_000,
            lap_record_bytes: 24 << 20,
            lap_time: Duration::from_secs(180),
        }
    }
}

/// How far a lap should have come: as far as whichever of its limits is nearest.
pub struct Pace {
    limits: Limits,
    began: Instant,
    values: u64,
    record_bytes: usize,
}

impl Pace {
    pub fn new(limits: &Limits, index_bits: u32, now: Instant) -> Self {
        let lap_values = limits.lap_values.min(VALUES_PER_PAGE << index_bits);
        let limits = Limits { lap_values, ..limits.clone() };
        Self { limits, began: now, values: 0, record_bytes: 0 }
    }

    pub fn add_value(&mut self, len: usize) {
        self.values += 1 + (len / USUAL_VALUE_BYTES) as u64;
    }

    pub fn set_record_bytes(&mut self, bytes: usize) {
        self.record_bytes = bytes;
    }

    /// Whether it is time for step number `step`: one for each bin, and then the records.
    pub fn is_due(&self, step: usize, now: Instant) -> bool {
        let by_values = self.values as f64 / self.limits.lap_values as f64;
        let by_records = self.record_bytes as f64 / self.limits.lap_record_bytes as f64;
        let by_time = (now - self.began).div_duration_f64(self.limits.lap_time);
        by_values.max(by_records).max(by_time) * BINS as f64 >= (step + 1).min(BINS) as f64
    }
}

/// parity-db holds its log in memory too, with 540 bytes for each index page that it touches. It
/// retires the log only by size and has no setting for that, so it would take up to 700 MB.
#[derive(Default)]
pub struct LogLoad {
    pages: usize,
    bytes: usize,
}

impl LogLoad {
    /// What its table holds at 35 MB. One more would double it.
    const MAX_PAGES: usize = 56_000;
    const MAX_BYTES: usize = 48 << 20;

    /// Counts a commit, and says whether the log must be retired before it.
    pub fn add(&mut self, pages: usize, bytes: usize) -> bool {
        let is_full = self.pages + pages > Self::MAX_PAGES || self.bytes + bytes > Self::MAX_BYTES;
        if is_full {
            *self = Self::default();
        }
        self.pages += pages;
        self.bytes += bytes;
        is_full
    }
}
