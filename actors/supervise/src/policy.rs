//! The limits on restarting a long-lived actor.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::backoff::Backoff;

/// How often and how fast a long-lived actor is restarted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RestartPolicy {
    /// Restarts allowed for one actor within `window`. One more death stops it for good.
    pub max_restarts: usize,
    /// How long a restart counts toward the cap.
    #[serde(with = "crate::duration")]
    pub window: Duration,
    /// The wait before a first restart. It doubles with each one that still counts.
    #[serde(with = "crate::duration")]
    pub min_backoff: Duration,
    /// The longest wait before a restart.
    #[serde(with = "crate::duration")]
    pub max_backoff: Duration,
}

impl Default for RestartPolicy {
    fn default() -> Self {
        Self {
            max_restarts: 10,
            window: Duration::from_secs(300),
            min_backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(5),
        }
    }
}

impl RestartPolicy {
    /// Notes a death at `now`, and gives the wait before the restart, or none past the cap.
    pub(crate) fn backoff(&self, deaths: &mut VecDeque<Instant>, now: Instant) -> Option<Duration> {
        deaths.retain(|death| now.duration_since(*death) < self.window);
        deaths.push_back(now);
        if deaths.len() > self.max_restarts {
            return None;
        }
        let backoff = Backoff::new(self.min_backoff, self.max_backoff);
        Some(backoff.after(deaths.len() as u32))
    }
}
