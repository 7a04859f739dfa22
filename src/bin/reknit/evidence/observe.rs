//! The evidence part on the status screen and in the metrics.

use bytesize::ByteSize;
use reknit::evidence::{Counts, EXPORT_SLOTS, MAX_REQUESTS, Reason, Report, Status};

use crate::metrics::Metrics;

fn attempts(counts: &Counts) -> String {
    let Counts { requests, completed_non_empty, completed_empty, failed, partial, .. } = counts;
    format!(
        "{requests} of {MAX_REQUESTS} attempts used: {completed_non_empty} with evidence, \
         {completed_empty} empty, {failed} failed ({partial} partial)"
    )
}

pub fn summary(report: &Report) -> String {
    format!("{} ({})\n{}", report.outcome, report.reason, attempts(&report.counts))
}

fn is_exhausted(status: &Status) -> bool {
    let ran_out =
        |last: Report| matches!(last.reason, Reason::WindowExhausted | Reason::RequestsExhausted);
    !status.collecting() && status.collector.last.is_some_and(ran_out)
}

pub fn lines(status: &Status) -> Vec<String> {
    let Status { collector, exports, pool, .. } = status;
    let state = match (&collector.collection, &collector.last, collector.active) {
        (Some(open), ..) => {
            let left = humantime::format_duration(open.window_left);
            let running = open.counts.running();
            format!(
                "collecting from {running} peers, {left} of the window left\n{}",
                attempts(&open.counts)
            )
        }
        (_, Some(last), _) => summary(last),
        _ if !collector.enabled => "serving only: give --active or --thornode to collect".into(),
        (.., None) => "waiting for a first status check".into(),
        (.., Some(_)) => "not an active validator, so nothing is collected".into(),
    };
    let mut lines: Vec<String> = state.lines().map(String::from).collect();
    if is_exhausted(status) {
        lines.push("EXHAUSTED: to collect again, restart the node once its peers serve".into());
    }
    lines.extend(collector.check_error.iter().map(|error| format!("STATUS UNKNOWN: {error}")));
    lines.extend(pool.store_error.iter().map(|error| format!("CANNOT WRITE: {error}")));
    let [size, quota] = [pool.bytes, pool.quota_bytes].map(ByteSize);
    lines.push(format!(
        "{} attestations in {} buckets, {size} of {quota}",
        pool.attestations, pool.buckets
    ));
    lines.push(format!(
        "{} of {EXPORT_SLOTS} export slots in use; {} served, {} refused",
        exports.running, exports.completed, exports.refused
    ));
    lines
}

pub fn metrics(status: &Status, metrics: &mut Metrics) {
    let Status { collector, exports, pool, .. } = status;
    for (name, help, value) in [
        ("collecting", "Whether recovery is still to come or under way", status.collecting()),
        (
            "exhausted",
            "Whether the last collection ran out of attempts or time",
            is_exhausted(status),
        ),
        ("active", "Whether this node is an active validator", collector.active == Some(true)),
        (
            "status_check_failing",
            "Whether the last status check failed",
            collector.check_error.is_some(),
        ),
        ("store_failing", "Whether the last write of the pool failed", pool.store_error.is_some()),
    ] {
        metrics.gauge(&format!("evidence_{name}"), help, value);
    }
    let open = collector.collection.as_ref();
    let latest = open.map(|open| open.counts).or(collector.last.map(|last| last.counts));
    for (name, help, value) in [
        (
            "attempts_used",
            "Attempts of the latest activation",
            latest.map_or(0, |counts| counts.requests),
        ),
        (
            "window_seconds_left",
            "What is left of the window",
            open.map_or(0, |open| open.window_left.as_secs()),
        ),
        ("export_slots_used", "Snapshots being served", exports.running),
        ("pool_buckets", "Buckets held", pool.buckets),
        ("pool_attestations", "Attestations held", pool.attestations),
        ("pool_bytes", "The pool's size", pool.bytes),
        ("pool_quota_bytes", "The pool's quota", pool.quota_bytes),
    ] {
        metrics.gauge(&format!("evidence_{name}"), help, value as f64);
    }
    let outcome = collector.last.map(|last| (last.outcome, 1.0));
    metrics.gauges("evidence_outcome", "The outcome of the last collection", "outcome", outcome);

    let Counts { completed_non_empty, completed_empty, failed, partial, .. } = collector.total;
    let ended = [
        ("completed_non_empty", completed_non_empty),
        ("completed_empty", completed_empty),
        ("failed", failed),
    ];
    metrics.counters("evidence_attempts", "Attempts that have ended", "result", ended);
    metrics.counter("evidence_partial_attempts", "Failed attempts that brought evidence", partial);
    let tally = pool.imported;
    let offered = [
        ("accepted", tally.accepted),
        ("duplicate", tally.duplicates),
        ("rejected", tally.rejected),
    ];
    metrics.counters(
        "evidence_attestations",
        "Attestations offered to the pool",
        "result",
        offered,
    );
    let dropped = [("evicted", pool.evicted), ("expired", pool.expired)];
    metrics.counters("evidence_dropped", "Attestations dropped from the pool", "cause", dropped);
    metrics.counter(
        "evidence_damaged_records",
        "Stored records found damaged",
        pool.damaged_records,
    );
    let served = [
        ("completed", exports.completed),
        ("failed", exports.failed),
        ("refused", exports.refused),
    ];
    metrics.counters("evidence_exports", "Requests for a snapshot", "result", served);
}
