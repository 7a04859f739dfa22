//! `--follow` on the status screen, in `/ready` and in the metrics.

use std::time::Duration;

use humantime::format_duration;
use reknit::follow::FollowStatus;

use crate::metrics::Metrics;

pub fn lines(status: &FollowStatus) -> Vec<String> {
    let followed = match status.block.zip(status.age_seconds) {
        Some((block, age)) => {
            let verdict = if status.stale { "STALE: " } else { "" };
            format!("{verdict}block {block}, {} old", format_duration(Duration::from_secs(age)))
        }
        None => "no block yet".into(),
    };
    [followed].into_iter().chain(status.error.clone()).collect()
}

pub fn metrics(status: &FollowStatus, metrics: &mut Metrics) {
    metrics.gauge(
        "follow_block",
        "The block whose state is the target, or 0 before the first",
        status.block.unwrap_or(0) as f64,
    );
    metrics.gauge(
        "follow_age_seconds",
        "The time since that block was the endpoint's newest",
        status.age_seconds.unwrap_or(0) as f64,
    );
    metrics.gauge("follow_stale", "Whether the endpoint is down or refuses us", status.stale);
}
