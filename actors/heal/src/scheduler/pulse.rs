//! Turns a run's progress into a rate, a time left and a periodic log line.

use std::time::Duration;

use tokio::time::Instant;

use crate::walker::Progress;

/// The rate follows changes over about this long.
const SMOOTHING: Duration = Duration::from_secs(10);

pub struct Pulse {
    recent_work: f64,
    recent_seconds: f64,
    sampled: Instant,
    done: u64,
    logged: Instant,
}

impl Pulse {
    pub fn new(progress: &Progress, now: Instant) -> Self {
        let done = progress.done;
        Self { recent_work: 0.0, recent_seconds: 0.0, sampled: now, done, logged: now }
    }

    pub fn sample(&mut self, progress: &Progress, now: Instant) {
        let elapsed = now.duration_since(self.sampled).as_secs_f64();
        let decay = (-elapsed / SMOOTHING.as_secs_f64()).exp();
        let work = progress.done.saturating_sub(self.done) as f64;
        self.recent_work = self.recent_work * decay + work;
        self.recent_seconds = self.recent_seconds * decay + elapsed;
        self.sampled = now;
        self.done = progress.done;
    }

    pub fn rate(&self) -> f64 {
        self.recent_work / self.recent_seconds.max(1e-3)
    }

    pub fn seconds_left(&self, progress: &Progress) -> Option<u64> {
        (self.rate() >= 0.1).then(|| (progress.left / self.rate()).ceil() as u64)
    }

    pub fn log_if_due(&mut self, progress: &Progress, interval: Duration, now: Instant) {
        if now.duration_since(self.logged) < interval {
            return;
        }
        self.logged = now;
        let left = self.seconds_left(progress).map_or("an unknown time".into(), |seconds| {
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
