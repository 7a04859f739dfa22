//! The healer's settings.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// How the healer walks and fetches. No setting changes which holes it finds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Level readers. They outnumber cores because a cold walk waits on the disk.
    pub readers: usize,
    /// Hashes that a reader takes at once.
    pub chunk_size: usize,
    /// Storage roots and code hashes remembered as already queued, at about 100 bytes each.
    pub visited_cap: usize,
    /// Holes held in memory for fetching. The rest of the frontier waits on disk.
    pub frontier_window: usize,
    /// Whether progress and complete roots outlive the healer.
    pub persist: bool,
    /// Whether a subtree that is missing altogether is fetched as ranges of leaves.
    pub ranges: bool,
    /// Requests in flight to one peer.
    pub requests_per_peer: usize,
    /// How long a peer may take to answer.
    #[serde(with = "reknit_supervise::duration")]
    pub request_timeout: Duration,
    /// The time between progress lines in the log.
    #[serde(with = "reknit_supervise::duration")]
    pub pulse_interval: Duration,
    /// Holes that a report lists one by one.
    pub report_limit: usize,
    /// Where an import sorts what does not fit in memory; the system's choice if none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch_dir: Option<PathBuf>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            readers: 16,
            chunk_size: 50_000,
            visited_cap: 4_000_000,
            frontier_window: 32_768,
            persist: true,
            ranges: true,
            requests_per_peer: 8,
            request_timeout: Duration::from_secs(10),
            pulse_interval: Duration::from_secs(5),
            report_limit: 100,
            scratch_dir: None,
        }
    }
}

impl Config {
    /// Names the first setting that is out of range.
    pub fn check(&self) -> Result<(), Error> {
        const DAY_MS: u128 = 86_400_000;
        check_ranges(&[
            ("readers", self.readers as u128, 256),
            ("chunk_size", self.chunk_size as u128, 10_000_000),
            ("visited_cap", self.visited_cap as u128, u32::MAX.into()),
            ("frontier_window", self.frontier_window as u128, 10_000_000),
            ("requests_per_peer", self.requests_per_peer as u128, 64),
            ("request_timeout (in ms)", self.request_timeout.as_millis(), DAY_MS),
            ("pulse_interval (in ms)", self.pulse_interval.as_millis(), DAY_MS),
        ])
    }
}

/// Each of `settings` is a name, a value and its maximum. The minimum is 1.
pub(crate) fn check_ranges(settings: &[(&str, u128, u128)]) -> Result<(), Error> {
    match settings.iter().find(|(_, value, max)| !(1..=*max).contains(value)) {
        Some((name, value, max)) => {
            Err(Error::Config(format!("{name} is {value}, but must be from 1 to {max}")))
        }
        None => Ok(()),
    }
}
