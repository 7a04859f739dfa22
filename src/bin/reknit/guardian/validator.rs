//! A validator's key in plain words, on the status screen and in the metrics.

use anyhow::{Result, bail, ensure};
use reknit::guardian::{
    GuardianStore, MarkStatus, Record, Roster, Setup, SignerStatus, Status, Unsigned,
};
use reknit::store::DataDir;
use reknit::supervise::text::printable;

use crate::metrics::Metrics;

pub const JAIL: &str = "the validator misses every block, and will be jailed";

const REFUSALS: [(&str, Unsigned); 6] = [
    ("malformed", Unsigned::Malformed),
    ("other_chain", Unsigned::OtherChain),
    ("raw_bytes", Unsigned::RawBytes),
    ("regression", Unsigned::Regression),
    ("conflict", Unsigned::Conflict),
    ("frozen", Unsigned::Frozen),
];

/// Fails if `--privval` could never be served from here.
pub fn check_can_serve(datadir: &DataDir, setup: &Setup) -> Result<()> {
    let Some(key) = setup.key.as_ref().map(|key| key.public()) else {
        bail!("--privval needs the key of the roster's coordinator, or of a standby");
    };
    // Starting the part says what is wrong with the files.
    let Ok(roster) = GuardianStore::open(datadir).and_then(|store| store.roster()) else {
        return Ok(());
    };
    let head = roster.head();
    ensure!(
        !head.guardians.contains(&key),
        "--privval is for the coordinator or a standby, not a guardian"
    );
    if roster.threshold_key().is_none() {
        tracing::warn!(
            "no CometBFT node is dialled until `reknit guardian keygen --validator` or `import`"
        );
    } else if roster.validator_chain().is_none() {
        bail!(
            "--privval needs a validator's key, and this roster's signs requests: found a new roster"
        );
    }
    if key != head.coordinator && !head.standbys.contains(&key) {
        tracing::warn!(
            "no CometBFT node is dialled until a vote makes this the coordinator or a standby"
        );
    }
    Ok(())
}

/// What the key is for, if it is a validator's.
pub fn purpose(roster: &Roster) -> Option<String> {
    let origin = if roster.is_key_imported() { "was imported, and " } else { "" };
    let (chain, survival) = (roster.validator_chain()?, survival(roster.head()));
    Some(format!("It {origin}signs only the votes and proposals of the chain {chain}.\n{survival}"))
}

pub fn survival(record: &Record) -> String {
    let seats = format!("{} of {}", record.threshold, record.guardians.len());
    match record.survives_dishonest() {
        0 => format!(
            "{seats} survives NO dishonest guardian: one that lies or forgets could make it sign twice."
        ),
        1 => format!("{seats} survives 1 dishonest guardian without signing twice."),
        count => format!("{seats} survives {count} dishonest guardians without signing twice."),
    }
}

fn signer(status: &Status) -> Option<&SignerStatus> {
    status.validator.as_ref()?.signer.as_ref()
}

fn shortfall(signer: &SignerStatus) -> Option<String> {
    if signer.ready.len() >= signer.quorum || signer.leader.is_some() {
        return None;
    }
    let mut text =
        format!("it takes {} guardians, and {} can sign", signer.quorum, signer.ready.len());
    text.extend(absences(signer).map(|absence| format!("; {absence}")));
    Some(text)
}

fn absences(signer: &SignerStatus) -> impl Iterator<Item = String> {
    let cause = |cause: &str| printable(cause.chars().take(240));
    signer.absent.iter().map(move |(guardian, it)| format!("{guardian:.10}: {}", cause(it)))
}

/// Why no coordinator or standby among these nodes could have a vote signed.
pub fn why_unable(statuses: &[Status]) -> Option<String> {
    let shortfalls: Option<Vec<_>> = statuses.iter().filter_map(signer).map(shortfall).collect();
    shortfalls?.into_iter().next()
}

pub fn facts(status: &Status) -> Vec<(&'static str, String)> {
    let Some(validator) = &status.validator else { return Vec::new() };
    let mut facts = vec![("validator", format!("on {}", validator.chain_id))];
    facts.extend(validator.mark.map(|mark| ("mark", mark_line(mark))));
    if status.frozen {
        facts.push(("ALERT", format!("the key is frozen, so {JAIL}")));
    }
    let Some(signer) = &validator.signer else { return facts };
    let via = signer.leader.map(|leader| format!(", through {leader:.10}")).unwrap_or_default();
    facts.push(("nodes", format!("{} of {} served{via}", signer.nodes_served, signer.nodes)));
    let last = signer.last_signed.map(|place| format!("; the last at {place}")).unwrap_or_default();
    let (signed, missed) = (signer.signed, count(signer, Unsigned::Missed));
    let refused: u64 = REFUSALS.iter().map(|(_, kind)| count(signer, *kind)).sum();
    facts.push(("requests", format!("{signed} signed, {refused} refused, {missed} missed{last}")));
    match shortfall(signer) {
        Some(cause) if !status.frozen => {
            facts.push(("ALERT", format!("no vote is signed: {cause}")))
        }
        _ => facts.extend(absences(signer).map(|absence| ("not signing", absence))),
    }
    facts
}

fn mark_line(mark: MarkStatus) -> String {
    if mark.confirmed {
        mark.place.to_string()
    } else if mark.remembered {
        format!("{}; NOT SIGNING until a threshold of guardians confirm it", mark.place)
    } else {
        "missing or restored; NOT SIGNING until the other guardians confirm it. If this \
         lasts while they all run, see `reknit guardian set-mark --help`"
            .into()
    }
}

fn count(signer: &SignerStatus, kind: Unsigned) -> u64 {
    signer.unsigned.get(&kind).copied().unwrap_or(0)
}

/// They are zero where they don't apply, so that an alert sees the first increase.
pub fn metrics(status: &Status, metrics: &mut Metrics) {
    let idle = SignerStatus::default();
    let signer = signer(status).unwrap_or(&idle);
    let mark = status.validator.as_ref().and_then(|validator| validator.mark);
    let height = mark.map(|mark| mark.place).or(signer.last_signed).map_or(0, |it| it.height());
    let is_unconfirmed = mark.is_some_and(|mark| !mark.confirmed);
    let spare = signer.ready.len() as f64 - signer.quorum as f64;
    for (name, help, value) in [
        ("height", "The height of this guardian's mark, or of the last signature", height as f64),
        (
            "mark_unconfirmed",
            "Whether this guardian's mark awaits confirmation",
            is_unconfirmed.into(),
        ),
        ("nodes", "CometBFT nodes that are dialled", signer.nodes as f64),
        (
            "nodes_served",
            "CometBFT nodes that send their requests here",
            signer.nodes_served as f64,
        ),
        ("guardians_ready", "Guardians who could sign now", signer.ready.len() as f64),
        ("guardians_spare", "Those of them beyond a threshold; negative with too few", spare),
    ] {
        metrics.gauge(&format!("validator_{name}"), help, value);
    }
    let time = signer.signing_time.as_micros() as u64;
    for (name, help, value) in [
        ("signed", "Requests of nodes that got a signature", signer.signed),
        ("signing_microseconds", "The time that those requests took", time),
        (
            "missed",
            "Requests that too few guardians signed in time",
            count(signer, Unsigned::Missed),
        ),
    ] {
        metrics.counter(&format!("validator_{name}"), help, value);
    }
    let refusals = REFUSALS.map(|(label, kind)| (label, count(signer, kind)));
    metrics.counters("validator_refused", "Requests that a rule forbade", "reason", refusals);
}
