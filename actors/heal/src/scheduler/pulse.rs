//! Turns a run's progress into a rate, a time left and a periodic log line.

use std::time::Duration;

use tokio::time::Instant;

use crate::walker::Progress;

/// The rate follows changes over about this long.
const SMOOTHING: Duration = Duration::from_secs(10);
/// After this long with no work done, the last rate says nothing of the time left.
const STALL: Duration = Duration::from_secs(5);

pub struct Pulse {
    recent_work: f64,
    recent_seconds: f64,
    sampled: Instant,
    done: u64,
    logged: Instant,
    worked: Instant,
    countdown: Option<Countdown>,
}

/// The time left, which runs down by itself and leans towards each new estimate. Both the rate and
/// the work left swing from level to level, and their ratio alone would jump.
#[derive(Clone, Copy)]
struct Countdown {
    seconds: f64,
    age: f64,
}

impl Countdown {
    fn advance(self, elapsed: f64, estimate: f64) -> Self {
        let expected = (self.seconds - elapsed).max(0.0);
        // It has little to go by at first, and must not lag at the end.
        let inertia = (self.age.min(expected) / 2.0).max(0.5);
        let weight = 1.0 - (-elapsed / inertia).exp();
        Self { seconds: expected + weight * (estimate - expected), age: self.age + elapsed }
    }
}

impl Pulse {
    pub fn new(progress: &Progress, now: Instant) -> Self {
        let done = progress.done;
        Self {
            recent_work: 0.0,
            recent_seconds: 0.0,
            sampled: now,
            done,
            logged: now,
            worked: now,
            countdown: None,
        }
    }

    pub fn sample(&mut self, progress: &Progress, now: Instant) {
        let elapsed = now.duration_since(self.sampled).as_secs_f64();
        let decay = (-elapsed / SMOOTHING.as_secs_f64()).exp();
        let work = progress.done.saturating_sub(self.done) as f64;
        self.recent_work = self.recent_work * decay + work;
        self.recent_seconds = self.recent_seconds * decay + elapsed;
        self.sampled = now;
        self.done = progress.done;
        if work > 0.0 {
            self.worked = now;
        }
        let is_moving = now.duration_since(self.worked) < STALL && self.rate() >= 0.1;
        let estimate = progress.left / self.rate();
        self.countdown = is_moving.then(|| match self.countdown {
            Some(countdown) => countdown.advance(elapsed, estimate),
            None => Countdown { seconds: estimate, age: 0.0 },
        });
    }

    pub fn rate(&self) -> f64 {
        self.recent_work / self.recent_seconds.max(1e-3)
    }

    pub fn seconds_left(&self) -> Option<u64> {
        self.countdown.map(|countdown| countdown.seconds.ceil() as u64)
    }

    pub fn log_if_due(&mut self, progress: &Progress, interval: Duration, now: Instant) {
        if now.duration_since(self.logged) < interval {
            return;
        }
        self.logged = now;
        let left = self.seconds_left().map_or("an unknown time".into(), |seconds| {
            format!("about {}", humantime::format_duration(Duration::from_secs(seconds)))
        });
        tracing::info!(
            "[HEAL-PULSE] {:.1}% at {:.0}/s, {left} left; {} read, {} healed, {} queued, {} in the frontier",
            progress.percent,
            self.rate(),
            progress.counts.nodes_read,
            progress.healed_by_walk,
            progress.queued,
            progress.holes,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time left after each second, given the work done and left by then.
    fn shown(seconds: u64, work: impl Fn(u64) -> (u64, f64)) -> Vec<Option<u64>> {
        let start = Instant::now();
        let mut progress = Progress::default();
        let mut pulse = Pulse::new(&progress, start);
        let sample = |second: u64| {
            (progress.done, progress.left) = work(second);
            pulse.sample(&progress, start + Duration::from_secs(second));
            pulse.seconds_left()
        };
        (1..=seconds).map(sample).collect()
    }

    #[test]
    fn a_walk_that_is_stuck_has_no_time_left_until_it_moves() {
        let done = |second: u64| 10_000 * second.min(10) + second.saturating_sub(70);
        let shown = shown(80, |second| (done(second), 30.0));
        assert_eq!(shown[9], Some(1));
        assert!(shown[14..70].iter().all(Option::is_none), "{shown:?}");
        assert!(shown[70].is_some());
    }

    #[test]
    fn a_swinging_estimate_gives_a_steady_countdown() {
        let swing = |second: u64| if (second / 5).is_multiple_of(2) { 0.55 } else { 1.45 };
        let shown =
            shown(120, |second| (1000 * second, 1000.0 * (120 - second) as f64 * swing(second)));
        for (second, shown) in (1u64..).zip(shown).skip(30) {
            let truth = 120 - second;
            assert!(shown.unwrap().abs_diff(truth) <= truth / 10 + 3, "{shown:?} for {truth}");
        }
    }
}
