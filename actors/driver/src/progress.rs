//! How far a check has come.

use std::time::Duration;

use serde::Serialize;

use crate::counts::FaultCounts;

/// A rate measured over less than this says little.
const SETTLING_TIME: Duration = Duration::from_millis(500);

/// How far a check has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// An estimate, which is 100 only at the end.
    pub percent: f64,
    /// An estimate, absent at first.
    pub seconds_left: Option<u64>,
    /// Trie nodes read in this run.
    pub nodes_read: u64,
    /// What has been found so far, also by the run that this one resumes.
    pub faults: FaultCounts,
}

/// Work, in the units of the plan's costs.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Work {
    pub total: f64,
    pub done: f64,
    /// The part of `done` that earlier runs did. It says nothing of the speed.
    pub inherited: f64,
}

impl Work {
    pub fn percent(&self) -> f64 {
        (100.0 * self.done / self.total.max(1.0)).min(99.9)
    }

    pub fn seconds_left(&self, elapsed: Duration) -> Option<u64> {
        let rate = (self.done - self.inherited) / elapsed.as_secs_f64();
        if elapsed >= SETTLING_TIME && rate > 0.0 {
            Some(((self.total - self.done) / rate).ceil() as u64)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_speed_of_this_run_alone() {
        let work = Work { total: 1000.0, done: 600.0, inherited: 500.0 };
        assert_eq!(work.percent(), 60.0);
        assert_eq!(work.seconds_left(Duration::from_secs(10)), Some(40));
        assert_eq!(work.seconds_left(Duration::ZERO), None);
        assert_eq!(Work { done: 500.0, ..work }.seconds_left(Duration::from_secs(10)), None);
        assert!(Work { done: 1000.0, ..work }.percent() < 100.0);
    }
}
