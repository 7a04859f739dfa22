//! Decides when the next bin is flushed.

use std::time::{Duration, Instant};

pub const BINS: usize = 128;

/// Values in one flush cycle for each page of the index, up to [`Limits::cycle_values`].
const VALUES_PER_PAGE: u64 = 16;
/// Bytes that count as one value. A larger value counts as several, so that a bin fits in memory.
const USUAL_VALUE_BYTES: usize = 600;

#[derive(Clone)]
pub struct Limits {
    /// Values to write directly before spooling starts. A shorter run would gain nothing from it.
    pub unspooled_values: u64,
    /// Bytes that the due bins must hold before they are flushed. Each flush reopens the database
    /// and syncs its tables, but reads wait for it, and a kill loses it.
    pub flush_bytes: usize,
    /// Values in one flush cycle. Half of them wait at any time, at about 15 bytes of memory each.
    pub cycle_values: u64,
    /// Bytes of records in one flush cycle. The records of two cycles are in memory at once.
    pub cycle_record_bytes: usize,
    /// Bytes of the log in one flush cycle. That of two cycles is on disk, and read after a crash.
    pub cycle_log_bytes: u64,
    /// The longest flush cycle.
    pub cycle_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            unspooled_values: 50_000,
            flush_bytes: 64 << 20,
            cycle_values: 3_500_000,
            cycle_record_bytes: 12 << 20,
            cycle_log_bytes: 1 << 30,
            cycle_time: Duration::from_secs(180),
        }
    }
}

/// Spreads the steps of a flush cycle evenly, by whichever of its limits is closest.
pub struct Pace {
    limits: Limits,
    began: Instant,
    values: u64,
    record_bytes: usize,
    log_bytes: u64,
    /// The share of the cycle's time that had passed before a restart.
    earlier_time: f64,
}

impl Pace {
    pub fn new(limits: &Limits, index_bits: u8, now: Instant) -> Self {
        let cycle_values = limits.cycle_values.min(VALUES_PER_PAGE << index_bits);
        let limits = Limits { cycle_values, ..limits.clone() };
        Self { limits, began: now, values: 0, record_bytes: 0, log_bytes: 0, earlier_time: 0.0 }
    }

    /// Counts the time of the steps before `step` as passed, so that restarts prolong no cycle.
    pub fn resume_at(&mut self, step: usize) {
        self.earlier_time = step as f64 / BINS as f64;
    }

    pub fn add_value(&mut self, len: usize) {
        self.values += 1 + (len / USUAL_VALUE_BYTES) as u64;
    }

    pub fn set_record_bytes(&mut self, bytes: usize) {
        self.record_bytes = bytes;
    }

    pub fn set_log_bytes(&mut self, bytes: u64) {
        self.log_bytes = bytes;
    }

    /// Whether it is time for step number `step`: one for each bin, and then the records.
    pub fn is_due(&self, step: usize, now: Instant) -> bool {
        let by_values = self.values as f64 / self.limits.cycle_values as f64;
        let by_records = self.record_bytes as f64 / self.limits.cycle_record_bytes as f64;
        let by_log = self.log_bytes as f64 / self.limits.cycle_log_bytes as f64;
        let by_time =
            self.earlier_time + (now - self.began).div_duration_f64(self.limits.cycle_time);
        by_values.max(by_records).max(by_log).max(by_time) * BINS as f64
            >= (step + 1).min(BINS) as f64
    }
}
