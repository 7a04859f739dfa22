//! Keeps reads to a rate, so that a check leaves the disk to a running client.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Time without a read earns no more than this, so that a pause is not followed by a burst.
const MAX_CREDIT: Duration = Duration::from_millis(100);

/// A rate that all threads share.
#[derive(Debug)]
pub struct ReadLimit {
    bytes_per_second: NonZeroU64,
    /// When all reads so far will have been paid for.
    paid_until: Mutex<Instant>,
}

impl ReadLimit {
    pub fn new(bytes_per_second: NonZeroU64, now: Instant) -> Self {
        Self { bytes_per_second, paid_until: Mutex::new(now) }
    }

    /// How long a read of `bytes` must wait.
    pub fn charge(&self, bytes: usize, now: Instant) -> Duration {
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second.get() as f64);
        let mut paid_until = self.paid_until.lock();
        *paid_until = now.checked_sub(MAX_CREDIT).unwrap_or(now).max(*paid_until) + cost;
        paid_until.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_queue_up_and_a_pause_earns_little() {
        let start = Instant::now();
        let limit = ReadLimit::new(NonZeroU64::new(1000).unwrap(), start);
        assert_eq!(limit.charge(500, start), Duration::from_millis(500));
        assert_eq!(limit.charge(500, start), Duration::from_secs(1));
        let later = start + Duration::from_secs(60);
        assert_eq!(limit.charge(1000, later), Duration::from_millis(900));
    }
}
