//! The guardian part on the status screen and in the metrics.

use reknit::guardian::{
    CoordinatorAlert, KeyStatus, PassStatus, PublicKey, SeatState, ShareCount, Status, Step,
};
use serde_json::{Value, json};

use super::words::{ceremony, time};
use super::{danger, validator};
use crate::metrics::Metrics;

const MISSING: [(&str, SeatState); 3] = [
    ("skipped", SeatState::Skipped),
    ("deferred", SeatState::Deferred),
    ("lapsed", SeatState::Lapsed),
];

pub fn lines(status: &Status) -> Vec<String> {
    facts(status).iter().map(|(label, value)| format!("{label}: {value}")).collect()
}

pub fn shares_json(count: &ShareCount) -> Value {
    let mut json = json!(count);
    json["spare"] = count.spare().into();
    json["alert"] = json!(count.alert());
    json
}

fn facts(status: &Status) -> Vec<(&'static str, String)> {
    let head = &status.head;
    let votes = status.freeze_votes;
    let needed = status.freeze_votes_needed;
    let key = match status.frozen {
        true if !status.rivals.is_empty() => {
            "FROZEN: the roster has forked; see `guardian show`".into()
        }
        true => "FROZEN".into(),
        false if votes > 0 => format!(
            "not frozen ({votes} of {needed} freeze votes, by {})",
            PublicKey::names(&status.freeze_voters)
        ),
        false => format!("not frozen ({votes} of {needed} freeze votes)"),
    };
    let role = match status.key {
        Some(key) if key == head.coordinator => format!("coordinator {key:.10}"),
        Some(key) if head.standbys.contains(&key) => format!("standby {key:.10}"),
        Some(key) if head.guardians.contains(&key) => format!("guardian {key:.10}"),
        _ => "a follower with no seat".into(),
    };
    let threshold = head.threshold;
    let seats = head.guardians.len();
    let in_touch = status.in_touch.map(|age| format!("{} ago", time(age)));
    let mut lines = vec![
        ("key", key),
        ("roster", format!("version {}, {threshold} of {seats}; this is {role}", head.version)),
        ("in touch", in_touch.unwrap_or("never: check the roster's peers".into())),
    ];
    lines.extend(status.threshold_key.iter().map(|key| ("threshold key", key_line(status, key))));
    lines.extend(danger::share_count(status).map(|count| ("shares", count.to_string())));
    lines.extend(validator::facts(status));
    lines.extend(danger::alerts(status).into_iter().map(|alert| ("ALERT", alert)));
    if status.may_have_voted && status.key != Some(head.coordinator) {
        lines.push(("votes", "restored or rebuilt, so it sits out the next vote".into()));
    }
    lines.extend(status.ceremony.iter().map(|running| ("dealing shares", ceremony(running))));
    lines.extend(status.coordinator_alert.map(|alert| {
        ("ALERT", format!("{alert}; see `reknit guardian replace-coordinator --help`"))
    }));
    lines.extend(status.pass.iter().flat_map(pass_lines));
    if let Some(pass) = status.served_pass {
        let turns = status.counts.turns_taken;
        lines.push(("pass", format!("last answered {pass}; turns since the start: {turns}")));
    }
    let seated = status.key.is_some_and(|key| head.guardians.contains(&key));
    if let Some(floor) = status.floor.filter(|floor| seated && *floor > head.timing.short_window) {
        let window = time(head.timing.short_window);
        let floor = time(floor);
        lines.push((
            "floor",
            format!("NOT ANSWERING: the short window, {window}, is below {floor}"),
        ));
    }
    lines.extend(
        (status.requests > 0).then(|| ("requests", format!("{} waiting", status.requests))),
    );
    lines.extend(status.conflicts.iter().map(|key| ("conflict", format!("{key:.10} voted twice"))));
    lines.extend(status.store_error.iter().map(|error| ("disk", error.escape_debug().to_string())));
    lines
}

fn lacks_share(status: &Status, key: &KeyStatus) -> bool {
    !key.has_share && status.key.is_some_and(|own| status.head.guardians.contains(&own))
}

fn key_line(status: &Status, key: &KeyStatus) -> String {
    let mut line = format!("{} {:.10}, generation {}", key.key.scheme(), key.key, key.generation);
    for (holds, note) in [
        (key.has_share, "; this node has a share"),
        (lacks_share(status, key), "; this node has NO SHARE"),
        (key.moving, "; the shares have NOT YET MOVED to this roster"),
    ] {
        if holds {
            line += note;
        }
    }
    line
}

fn pass_lines(pass: &PassStatus) -> Vec<(&'static str, String)> {
    let doing = match pass.current {
        Some((Step::Window, key)) => format!("waiting for {key:.10}"),
        Some(_) if pass.turns.len() > 1 => format!("the turns of {} guardians", pass.turns.len()),
        Some((_, key)) => format!("the turn of {key:.10}"),
        None if pass.running => "running".into(),
        None => "ended".into(),
    };
    let done = pass.with(SeatState::Done).count();
    let seats = pass.seats.len();
    let stall = time(pass.stall);
    let mut lines =
        vec![("pass", format!("{}, {doing}; {done} of {seats} done, stalled {stall}", pass.id))];
    for (label, standing) in MISSING {
        let keys: Vec<_> = pass.with(standing).map(|key| format!("{key:.10}")).collect();
        if !keys.is_empty() {
            lines.push((label, keys.join(" ")));
        }
    }
    // Those skipped in an earlier pass, who would otherwise vanish from the screen in this one.
    let marked =
        pass.seats.iter().filter(|seat| seat.marked && seat.standing == SeatState::Waiting);
    let marked: Vec<_> = marked.map(|seat| format!("{:.10}", seat.guardian)).collect();
    if !marked.is_empty() {
        lines.push(("skipped or lapsed before", marked.join(" ")));
    }
    lines
}

pub fn metrics(status: &Status, metrics: &mut Metrics) {
    validator::metrics(status, metrics);
    let counts = status.counts;
    let votes = status.freeze_votes as f64;
    let in_touch = status.in_touch.map_or(f64::INFINITY, |age| age.as_secs_f64());
    let pass = status.pass.as_ref();
    let pass_id = pass.map(|pass| pass.id).or(status.served_pass).unwrap_or(0);
    let stall = pass.map_or(0.0, |pass| pass.stall.as_secs_f64());
    let bound = pass.map_or(status.head.timing, |pass| pass.timing).worst_stall().as_secs_f64();
    let mut gauge =
        |name, help, value: f64| metrics.gauge(&format!("guardian_{name}"), help, value);
    gauge("frozen", "Whether the key must not be used", status.frozen.into());
    gauge("forked", "Whether a certified rival awaits a pin", (!status.rivals.is_empty()).into());
    gauge("freeze_votes", "Freeze votes held for this epoch", votes);
    gauge(
        "roster_version",
        "The version of the newest certified record",
        status.head.version as f64,
    );
    gauge("conflicts", "Guardians proven to have voted twice", status.conflicts.len() as f64);
    gauge("in_touch_age_seconds", "Time since the last news of the roster", in_touch);
    gauge("store_failing", "Whether the disk cannot be used", status.store_error.is_some().into());
    gauge("requests", "Requests that wait for turns", status.requests as f64);
    gauge("pass", "The pass that this node runs or last answered", pass_id as f64);
    gauge("stall_seconds", "Time with no turn running in that pass", stall);
    gauge("stall_bound_seconds", "The bound on stall, which leaves out turns that lapse", bound);
    let key = status.threshold_key.as_ref();
    let generation = key.map_or(0, |key| key.generation) as f64;
    let is_moving = key.is_some_and(|key| key.moving);
    let is_lacking = key.is_some_and(|key| lacks_share(status, key));
    let alerts = |alert: CoordinatorAlert| f64::from(status.coordinator_alert == Some(alert));
    gauge("key_generation", "How often shares of the threshold key were dealt", generation);
    gauge("key_moving", "Whether the shares have yet to follow the roster", is_moving.into());
    gauge("share_missing", "Whether this guardian lacks its share", is_lacking.into());
    gauge("keys_elsewhere", "Keys that spoke from another peer id", status.elsewhere.len() as f64);
    if let Some(count) = danger::share_count(status) {
        gauge("shares_held", "Guardians known to hold a share", count.holding.len() as f64);
        gauge("shares_lost", "Guardians that have lost their share", count.lacking.len() as f64);
        gauge(
            "shares_spare",
            "Shares that could be lost without losing the key",
            count.spare() as f64,
        );
    }
    let is_in_danger = danger::share_count(status).and_then(ShareCount::alert).is_some();
    gauge("key_alert", "Whether the key's survival is in danger", is_in_danger.into());
    gauge(
        "key_lost",
        "Whether too few shares are left to sign",
        danger::is_key_lost(status).into(),
    );
    gauge(
        "coordinator_silent",
        "Whether the coordinator is out of reach",
        alerts(CoordinatorAlert::Silent),
    );
    gauge(
        "starved",
        "Whether this guardian is offered no turn",
        alerts(CoordinatorAlert::Starving),
    );
    let seats = MISSING.map(|(label, standing)| {
        (label, pass.map_or(0, |pass| pass.with(standing).count()) as f64)
    });
    metrics.gauges("guardian_missing", "Guardians without a turn in that pass", "standing", seats);
    for (name, help, count) in [
        ("passes", "Passes ended", counts.passes),
        ("turns_done", "Turns that ended in a result", counts.done),
        ("skips", "Windows that ended unanswered", counts.skips),
        ("deferrals", "Guardians queued with no window", counts.deferrals),
        ("lapses", "Turns that reached the limit", counts.lapses),
        ("turns_taken", "Turns that this guardian took", counts.turns_taken),
        ("below_floor", "Passes not served for being below the floor", counts.below_floor),
        ("signatures", "Threshold signatures made", key.map_or(0, |key| key.signatures)),
        ("bad_shares", "Signature shares that were not valid", key.map_or(0, |key| key.bad_shares)),
    ] {
        metrics.counter(&format!("guardian_{name}"), help, count);
    }
}
