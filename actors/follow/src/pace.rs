//! How often the endpoint is polled: by the chain's speed, since hosted ones have daily quotas.

use std::time::Duration;

use reknit_supervise::backoff::Backoff;
use tokio::time::Instant;

/// A pivot is then at most this much older than it should be when it moves.
const BLOCKS_PER_POLL: u32 = 16;
const FIRST: Duration = Duration::from_secs(2);
const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(60);
/// A chain that stands still is polled this many times in the time for which it has.
const POLLS_PER_HALT: u32 = 30;
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), LONGEST);
/// A spent quota may ask for a day, but a mistaken header must not end all polling.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Polls that may be missed. Peers forget the pivot soon after.
const MISSED_POLLS: u32 = 3;
const SHORTEST_OUTAGE: Duration = Duration::from_secs(10);

pub struct Pace {
    interval: Duration,
    /// The head's number, and when it was first seen.
    head: Option<(u64, Instant)>,
    failures: u32,
}

impl Default for Pace {
    fn default() -> Self {
        Self { interval: FIRST, head: None, failures: 0 }
    }
}

impl Pace {
    /// The wait after a poll that showed this head.
    pub fn answered(&mut self, head: u64, now: Instant) -> Duration {
        self.failures = 0;
        let (last, seen) = *self.head.get_or_insert((head, now));
        if head == last {
            return ((now - seen) / POLLS_PER_HALT).clamp(self.interval, LONGEST);
        }
        if head > last {
            let block_time = (now - seen) / u32::try_from(head - last).unwrap_or(u32::MAX);
            // One slow block says little, so the interval grows by steps.
            let longest = (self.interval * 2).min(LONGEST);
            self.interval = block_time.saturating_mul(BLOCKS_PER_POLL).clamp(SHORTEST, longest);
        }
        self.head = Some((head, now));
        self.interval
    }

    /// The wait after a poll that failed.
    pub fn failed(&mut self, retry_after: Duration) -> Duration {
        self.failures = self.failures.saturating_add(1);
        RETRY.after(self.failures).max(retry_after.min(LONGEST_RETRY_AFTER))
    }
}

/// How long after a good poll, whose successor is due in `wait`, the pivot can be relied on.
pub fn grace(wait: Duration) -> Duration {
    (wait * MISSED_POLLS).max(SHORTEST_OUTAGE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::follower::MAX_AGE;

    /// The polls in a day, and the greatest age in blocks that a pivot reaches.
    fn follow_for_a_day(block_time: Duration) -> (u32, u64) {
        let start = Instant::now();
        let mut pace = Pace::default();
        let mut elapsed = Duration::ZERO;
        let (mut polls, mut pivot, mut oldest) = (0, 0, 0);
        while elapsed < Duration::from_secs(86_400) {
            let head = elapsed.div_duration_f64(block_time) as u64;
            oldest = oldest.max(head - pivot);
            pivot = if head - pivot >= MAX_AGE { head } else { pivot };
            polls += 1;
            elapsed += pace.answered(head, start + elapsed);
        }
        (polls, oldest)
    }

    #[test]
    fn polls_a_slow_or_halted_chain_about_once_a_minute() {
        for block_time in [Duration::from_secs(12), Duration::from_secs(1 << 20)] {
            let (polls, oldest) = follow_for_a_day(block_time);
            assert!(polls < 1600 && oldest <= MAX_AGE + 5, "{polls} polls, {oldest} blocks");
        }
    }

    #[test]
    fn leaves_a_fast_chains_pivot_long_before_peers_forget_it() {
        for milliseconds in [450, 250, 50] {
            let (_, oldest) = follow_for_a_day(Duration::from_millis(milliseconds));
            assert!(oldest <= MAX_AGE + 18, "{oldest} blocks of {milliseconds} ms");
        }
    }

    #[test]
    fn waits_as_long_as_it_is_asked_to_and_backs_off() {
        let mut pace = Pace::default();
        let asked = [0, 0, 0, 90, 0, 1 << 40].map(Duration::from_secs);
        assert_eq!(asked.map(|wait| pace.failed(wait).as_secs()), [1, 2, 4, 90, 16, 3600]);
        pace.answered(1, Instant::now());
        assert_eq!(pace.failed(Duration::ZERO).as_secs(), 1);
    }
}
