//! The wait before another try: it doubles with each failure, up to a cap.
//!
//! Callers count their own failures, since each has its own rule for forgetting them. That is why
//! this is a function of the count, where the `backon` crate has an iterator.

use std::time::Duration;

/// An exponential backoff with no jitter.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Waits that begin at `first` and never pass `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The wait after this many failures in a row. With none, there is no wait.
    pub fn after(self, failures: u32) -> Duration {
        let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
        let factor = 2u32.saturating_pow(doublings);
        self.first.saturating_mul(factor).min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap_and_stays_there() {
        let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(1));
        let waits = [0, 1, 2, 3, 4, 33, u32::MAX].map(|count| backoff.after(count).as_millis());
        assert_eq!(waits, [0, 200, 400, 800, 1000, 1000, 1000]);
    }

    #[test]
    fn the_cap_holds_for_the_first_wait_too() {
        let backoff = Backoff::new(Duration::MAX, Duration::from_secs(1));
        assert_eq!([backoff.after(1), backoff.after(2)], [Duration::from_secs(1); 2]);
    }
}
