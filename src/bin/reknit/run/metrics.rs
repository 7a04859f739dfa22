//! Prometheus metrics, made from the node's status at each scrape.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use reknit::Status;

use crate::heal;

type Label = [(&'static str, String); 1];

/// Names get the prefix `reknit_`, and counters the suffix `_total`.
pub struct Metrics(Registry);

impl Metrics {
    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.0.register(name, help, ConstGauge::new(value.into()));
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    /// One gauge for each value of `label`.
    pub fn gauges<K: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, f64)>,
    ) {
        let family = Family::<Label, Gauge<f64, AtomicU64>>::default();
        for (key, value) in values {
            family.get_or_create(&[(label, key.to_string())]).set(value);
        }
        self.0.register(name, help, family);
    }

    /// One counter for each value of `label`.
    pub fn counters<K: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, u64)>,
    ) {
        let family = Family::<Label, Counter>::default();
        for (key, value) in values {
            family.get_or_create(&[(label, key.to_string())]).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

pub fn render(status: &Status) -> String {
    let metrics = &mut Metrics(Registry::with_prefix("reknit"));
    metrics.gauge("healthy", "Whether every part answers", status.healthy);
    metrics.gauge(
        "ready",
        "Whether any heal is complete and any collection has ended",
        status.ready,
    );
    let alive = status.actors.alive.iter().map(|(actor, count)| (actor, *count as f64));
    metrics.gauges("actors", "Live actors", "actor", alive);
    metrics.counters(
        "actor_restarts",
        "Actors that failed",
        "actor",
        status.actors.restarts.clone(),
    );
    status.heal.iter().for_each(|status| heal::observe::metrics(status, metrics));
    status.node_server.iter().for_each(|status| heal::observe::server_metrics(status, metrics));
    status.evidence.iter().for_each(|status| crate::evidence::observe::metrics(status, metrics));
    status.guardian.iter().for_each(|status| crate::guardian::observe::metrics(status, metrics));

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &metrics.0)
        .expect("a string takes any text");
    text
}
