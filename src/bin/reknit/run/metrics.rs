//! Prometheus metrics, made from the node's status at each scrape.

use reknit::Status;

use crate::metrics::Metrics;
use crate::{evidence, guardian, heal};

pub fn render(status: &Status) -> String {
    let metrics = &mut Metrics::new();
    metrics.gauge("healthy", "Whether every part answers", status.healthy);
    metrics.gauge(
        "ready",
        "Whether any heal is complete and any collection has ended",
        status.ready,
    );
    metrics.gauge(
        "damaged_parts",
        "Parts whose stored files are damaged",
        status.damaged.len() as f64,
    );
    let alive = status.actors.alive.iter().map(|(actor, count)| (actor, *count as f64));
    metrics.gauges("actors", "Live actors", "actor", alive);
    metrics.counters(
        "actor_restarts",
        "Actors that failed",
        "actor",
        status.actors.restarts.clone(),
    );
    if let Some(status) = &status.heal {
        heal::observe::metrics(status, metrics);
    }
    if let Some(status) = &status.follow {
        heal::follow::metrics(status, metrics);
    }
    if let Some(status) = &status.node_server {
        heal::observe::server_metrics(status, metrics);
    }
    if let Some(status) = &status.evidence {
        evidence::observe::metrics(status, metrics);
    }
    if let Some(status) = &status.guardian {
        guardian::observe::metrics(status, metrics);
    }
    metrics.encode()
}
