//! How much one peer is asked for, and when.

use std::time::Duration;

use reknit_supervise::backoff::Backoff;
use tokio::time::Instant;

use crate::range::RangeResult;
use crate::report::PeerStatus;
use crate::snap::MAX_ITEMS;

const MIN_REQUEST: usize = 16;
const FIRST_REQUEST: usize = 256;
const COOL_DOWN: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
const MIN_RANGE_BYTES: u64 = 16 << 10;
const FIRST_RANGE_BYTES: u64 = 128 << 10;
/// As geth asks.
const MAX_RANGE_BYTES: u64 = 512 << 10;
/// How long a peer that gave no range is asked only for single nodes and code.
const RANGE_REST: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

pub struct Peer {
    pub status: PeerStatus,
    pub paths_may_be_stale: bool,
    pub in_flight: usize,
    pub request_size: usize,
    /// Fruitless rounds in a row, and when the last was counted.
    strikes: Option<(u32, Instant)>,
    pub range_bytes: u64,
    /// The same, for ranges alone.
    range_strikes: Option<(u32, Instant)>,
}

impl Peer {
    pub fn new(name: String, paths_may_be_stale: bool) -> Self {
        Self {
            status: PeerStatus { name, supplied: 0, trouble: None, banned: false },
            paths_may_be_stale,
            in_flight: 0,
            request_size: FIRST_REQUEST,
            strikes: None,
            range_bytes: FIRST_RANGE_BYTES,
            range_strikes: None,
        }
    }

    pub fn is_healthy(&self) -> bool {
        !self.status.banned && self.strikes.is_none()
    }

    /// A peer in trouble gets one request at a time, after its cool-down.
    pub fn can_take_request(&self, now: Instant, max_in_flight: usize) -> bool {
        match self.strikes {
            _ if self.status.banned => false,
            None => self.in_flight < max_in_flight,
            Some((strikes, at)) => self.in_flight == 0 && now >= at + COOL_DOWN.after(strikes),
        }
    }

    /// Sizes requests so that, at the rate just measured, they take `target`.
    pub fn supplied(&mut self, count: usize, asked: usize, took: Duration, target: Duration) {
        self.reward(count);
        // A small request that came back in time shows the round trip, not the rate.
        if took > target || asked * 2 >= self.request_size {
            let fitting = asked as f64 * target.as_secs_f64() / took.as_secs_f64().max(1e-6);
            let size = (fitting as usize).clamp(self.request_size / 2, self.request_size * 2);
            self.request_size = size.clamp(MIN_REQUEST, MAX_ITEMS);
        }
    }

    /// As [`Self::supplied`].
    pub fn supplied_range(&mut self, result: &RangeResult, took: Duration, target: Duration) {
        self.reward(result.node_count());
        self.range_strikes = None;
        if took > target || result.leaf_bytes * 4 >= self.range_bytes {
            let rate = result.leaf_bytes as f64 / took.as_secs_f64().max(1e-6);
            let fitting = (rate * target.as_secs_f64()) as u64;
            let bytes = fitting.clamp(self.range_bytes / 2, self.range_bytes * 2);
            self.range_bytes = bytes.clamp(MIN_RANGE_BYTES, MAX_RANGE_BYTES);
        }
    }

    fn reward(&mut self, count: usize) {
        self.status.supplied += count as u64;
        if !self.status.banned {
            self.strikes = None;
            self.status.trouble = None;
        }
    }

    pub fn takes_ranges(&self, now: Instant) -> bool {
        self.range_strikes.is_none_or(|(strikes, at)| now >= at + RANGE_REST.after(strikes))
    }

    pub fn rest_from_ranges(&mut self, sent: Instant, now: Instant) {
        if self.range_strikes.is_some_and(|(_, at)| sent <= at) {
            return;
        }
        let strikes = self.range_strikes.map_or(0, |(strikes, _)| strikes);
        self.range_strikes = Some((strikes.saturating_add(1), now));
    }

    pub fn timed_out(&mut self) {
        self.range_bytes = (self.range_bytes / 2).max(MIN_RANGE_BYTES);
        self.request_size = (self.request_size / 2).max(MIN_REQUEST);
    }

    /// Requests that were in flight together fail together, and count once.
    pub fn cool_down(&mut self, sent: Instant, now: Instant, trouble: String) {
        if self.status.banned || self.strikes.is_some_and(|(_, at)| sent <= at) {
            return;
        }
        let strikes = self.strikes.map_or(0, |(strikes, _)| strikes);
        self.strikes = Some((strikes.saturating_add(1), now));
        if self.status.trouble.as_ref() != Some(&trouble) {
            tracing::warn!(
                peer = self.status.name,
                trouble,
                "a peer yields nothing; it will be asked again"
            );
        }
        self.status.trouble = Some(trouble);
    }

    /// What a peer lacked under the last root says nothing about the next.
    pub fn begin_run(&mut self) {
        self.in_flight = 0;
        self.strikes = None;
        self.range_strikes = None;
    }

    pub fn ban(&mut self, trouble: String) {
        if self.status.banned {
            return;
        }
        tracing::warn!(peer = self.status.name, trouble, "a peer is banned");
        self.status.banned = true;
        self.status.trouble = Some(trouble);
    }
}
