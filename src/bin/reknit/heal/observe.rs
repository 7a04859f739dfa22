//! The heal part on the status screen and in the metrics.

use std::time::Duration;

use indicatif::HumanCount;
use reknit::heal::{Outcome, ServerStatus, Status};

use crate::metrics::Metrics;

/// The percentage, the rate and the time left.
pub fn pace(status: &Status) -> String {
    let left = match status.seconds_left {
        Some(seconds) => {
            format!("about {} left", humantime::format_duration(Duration::from_secs(seconds)))
        }
        None if status.holes > 0 => "waiting for peers".into(),
        None if status.percent > 0.0 => "time left unknown".into(),
        None => "starting".into(),
    };
    let [rate, healed] = [status.rate as u64, status.healed_by_walk].map(HumanCount);
    format!("{:.1}%, {rate} nodes/s, {healed} healed, {left}", status.percent)
}

pub fn lines(status: &Status) -> Vec<String> {
    let Some(root) = status.root else { return vec!["idle: no root was asked for".into()] };
    let state = match (status.outcome, &status.error) {
        _ if status.running => pace(status),
        (_, Some(error)) => format!("FAILED: {error}"),
        (Some(Outcome::Complete), _) => {
            format!("100%, complete; {} healed", HumanCount(status.healed_by_walk))
        }
        (outcome, _) => format!(
            "INCOMPLETE at {:.1}% ({:?})",
            status.percent,
            outcome.unwrap_or(Outcome::Incomplete)
        ),
    };
    let mut lines = vec![state, format!("root {root}")];
    if status.running {
        let [queued, holes] = [status.queued, status.holes].map(HumanCount);
        let well = status.peers.iter().filter(|peer| peer.trouble.is_none()).count();
        lines.push(format!(
            "{queued} to walk, {holes} to fetch, {well} of {} peers in good order",
            status.peers.len()
        ));
        let troubled = status
            .peers
            .iter()
            .filter_map(|peer| Some(format!("{}: {}", peer.name, peer.trouble.as_ref()?)));
        lines.extend(troubled.take(3));
    }
    lines
}

pub fn metrics(status: &Status, metrics: &mut Metrics) {
    let complete = status.outcome == Some(Outcome::Complete);
    let banned = status.peers.iter().filter(|peer| peer.banned).count();
    let well = status.peers.iter().filter(|peer| peer.trouble.is_none()).count();
    metrics.gauge("heal_running", "Whether a heal is running", status.running);
    metrics.gauge("heal_complete", "Whether the last heal ended with a complete state", complete);
    metrics.gauge(
        "heal_failed",
        "Whether the last heal failed on this node",
        status.error.is_some(),
    );
    metrics.gauge(
        "heal_progress_ratio",
        "The estimated share of the heal that is done",
        status.percent / 100.0,
    );
    metrics.gauge(
        "heal_seconds_left",
        "The estimated time left, or 0 if unknown",
        status.seconds_left.unwrap_or(0) as f64,
    );
    metrics.gauge("heal_queue_entries", "Entries in the walk queue", status.queued as f64);
    metrics.gauge("heal_frontier_entries", "Holes found and not yet healed", status.holes as f64);
    let peers =
        [("well", well), ("cooling", status.peers.len() - well - banned), ("banned", banned)];
    metrics.gauges(
        "heal_peers",
        "Sources of nodes",
        "state",
        peers.map(|(state, count)| (state, count as f64)),
    );
    metrics.counter("heal_nodes_read", "Trie nodes read by walks", status.counts.nodes_read);
    metrics.counter(
        "heal_nodes_healed",
        "Trie nodes fetched and stored",
        status.counts.nodes_healed,
    );
    metrics.counter("heal_codes_healed", "Codes fetched and stored", status.counts.codes_healed);
}

pub fn server_metrics(status: &ServerStatus, metrics: &mut Metrics) {
    metrics.gauge(
        "node_server_streams",
        "Streams that peers hold open for state",
        status.streams as f64,
    );
    metrics.counter("node_server_requests", "Requests for state answered", status.requests);
    metrics.counter("node_server_values", "Nodes and codes sent", status.values);
}
