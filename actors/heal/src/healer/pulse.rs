//! Turns a run's standing into a rate, a time left and a periodic log line.

use std::time::Duration;

use tokio::time::Instant;

use crate::ledger::Standing;

/// The rate follows changes over about this long.
const SMOOTHING: Duration = Duration::from_secs(10);

pub struct Pulse {
    /// Work and time, both decayed.
    recent: (f64, f64),
    sampled: Instant,
    done: u64,
    logged: Instant,
}

impl Pulse {
    pub fn new(standing: &Standing, now: Instant) -> Self {
        Self { recent: (0.0, 0.0), sampled: now, done: standing.done, logged: now }
    }

    pub fn sample(&mut self, standing: &Standing, now: Instant) {
        let elapsed = now.duration_since(self.sampled).as_secs_f64();
        let decay = (-elapsed / SMOOTHING.as_secs_f64()).exp();
        let work = standing.done.saturating_sub(self.done) as f64;
        self.recent = (self.recent.0 * decay + work, self.recent.1 * decay + elapsed);
        (self.sampled, self.done) = (now, standing.done);
    }

    pub fn rate(&self) -> f64 {
        self.recent.0 / self.recent.1.max(1e-3)
    }

    pub fn seconds_left(&self, standing: &Standing) -> Option<u64> {
        (self.rate() >= 0.1).then(|| (standing.left / self.rate()).ceil() as u64)
    }

    pub fn log_if_due(&mut self, standing: &Standing, interval: Duration, now: Instant) {
        if now.duration_since(self.logged) < interval {
            return;
        }
        self.logged = now;
        let left = self.seconds_left(standing).map_or("an unknown time".into(), |seconds| {
            format!("about {}", humantime::format_duration(Duration::from_secs(seconds)))
        });
        tracing::info!(
            "[HEAL-PULSE] {:.1}% at {:.0}/s, {left} left; {} read, {} healed, {} queued, {} in the frontier",
            standing.percent,
            self.rate(),
            standing.counts.nodes_read,
            standing.healed_by_walk,
            standing.queued,
            standing.holes,
        );
    }
}
