//! Rosters, proposals and receipts in plain words, each with its JSON.

use std::time::Duration;

use reknit::guardian::{
    Bundle, CeremonyStatus, Proposal, PublicKey, Receipt, Record, Roster, Timing, Verdict,
};
use reknit::supervise::text::printable;
use serde_json::json;

use super::command_result::CommandResult;
use super::validator;

pub const LAPSE_CAVEAT: &str =
    "Turns that start and then lapse are outside that bound: each costs up to one turn limit.";

pub const OVERLAP_BOUND: &str =
    "Turns overlap, so a whole pass ends within two turn limits and one grace window.";

/// What the bound on stall leaves out, or what takes its place.
fn stall_note(timing: &Timing) -> &'static str {
    if timing.overlap { OVERLAP_BOUND } else { LAPSE_CAVEAT }
}

pub fn ceremony(ceremony: &CeremonyStatus) -> String {
    let mut text = if ceremony.waiting_for.is_empty() {
        "the coordinator will try again".into()
    } else {
        format!("waiting for {}", PublicKey::names(&ceremony.waiting_for))
    };
    if !ceremony.unlinked.is_empty() {
        text +=
            &format!("; the coordinator has no link to {}", PublicKey::names(&ceremony.unlinked));
    }
    if let Some(cause) = &ceremony.last_failure {
        text += &format!("; the last try failed: {}", printable(cause.chars().take(400)));
    }
    text
}

/// The start of bytes from outside, as text that is safe to print.
pub fn quoted(bytes: &[u8]) -> String {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    format!("{start:?}{}", if bytes.len() > 200 { "…" } else { "" })
}

fn refresh(record: &Record) -> String {
    record.refreshes_every().map_or("never".into(), |every| format!("every {}", time(every)))
}

pub fn time(time: Duration) -> String {
    humantime::format_duration(time).to_string()
}

fn values(timing: &Timing) -> [(&'static str, Duration); 5] {
    [
        ("turn limit", timing.turn_limit),
        ("grace window", timing.grace_window),
        ("short window", timing.short_window),
        ("probe interval", timing.probe_interval),
        ("pause", timing.pause),
    ]
}

fn terms(record: &Record) -> Vec<String> {
    let seats = record.guardians.len();
    let blocking = record.blocking_count();
    let mut lines = vec![format!("  coordinator     {}", record.coordinator)];
    lines.extend(record.standbys.iter().map(|key| format!("  standby         {key}")));
    lines
        .extend(record.guardians.iter().zip(1..).map(|(key, n)| format!("  guardian {n:<7}{key}")));
    lines.push(format!(
        "  threshold       {} of {seats}; {blocking} can freeze the key",
        record.threshold
    ));
    lines
        .extend(values(&record.timing).map(|(name, value)| format!("  {name:<16}{}", time(value))));
    lines.push(format!("  new shares      {}", refresh(record)));
    lines.push(format!(
        "Guardians who are cut off stall a pass for less than {}, however many they are.\n{}",
        time(record.timing.worst_stall()),
        stall_note(&record.timing)
    ));
    lines
}

/// `has_key` if the guardians share a threshold key.
fn changes(old: &Record, new: &Record, has_key: bool) -> Vec<String> {
    if new.epoch > old.epoch {
        return vec!["unfreezes the key, and changes nothing else".into()];
    }
    let only_in = |a: &Record, b: &Record, wanted: bool| -> Vec<_> {
        a.guardians.iter().filter(|key| b.guardians.contains(key) != wanted).copied().collect()
    };
    let mut changes: Vec<_> =
        only_in(new, old, true).iter().map(|key| format!("seats {key}")).collect();
    let unseated = only_in(old, new, true).into_iter();
    let share =
        if has_key { "new shares will make its own useless" } else { "this revokes no key share" };
    changes.extend(unseated.map(|key| format!("unseats {key} ({share})")));
    if only_in(old, new, false) != only_in(new, old, false) {
        changes.push("reorders the guardians".into());
    }
    if new.coordinator != old.coordinator {
        changes.push(format!("makes {} the coordinator", new.coordinator));
    }
    for key in new.standbys.iter().filter(|key| !old.standbys.contains(key)) {
        changes.push(format!("lets {key} ask for a validator's votes, as a standby"));
    }
    for key in old.standbys.iter().filter(|key| !new.standbys.contains(key)) {
        changes.push(format!("removes the standby {key}"));
    }
    let verb = |lower: bool| if lower { "lowers" } else { "raises" };
    let was = old.threshold;
    let is = new.threshold;
    if was != is {
        changes.push(format!("{} the threshold from {was} to {is}", verb(is < was)));
    }
    let staying = only_in(old, new, false).len();
    let is_same = staying == old.guardians.len() && staying == new.guardians.len() && was == is;
    if has_key && !is_same {
        changes.push("deals new shares of the same key, once all its guardians are running".into());
    }
    if has_key && staying < was {
        let needed = was - staying;
        changes.push(format!("needs {needed} of those who leave to keep running until then"));
    }
    if has_key && !is_same && new.spare_guardians() == 0 {
        changes.push("LEAVES NO SPARE GUARDIAN: one lost share would lose the key".into());
    }
    for claim in new.claims() {
        changes.push(format!("deals the share of {} to the claim {claim}", claim.guardian()));
    }
    if let Some(generation) = new.recovers_from() {
        changes.push(format!("deals the key from the older shares of generation {generation}"));
    }
    if old.refreshes_every() != new.refreshes_every() {
        changes.push(format!("deals new shares {}", refresh(new)));
    }
    match (old.timing.overlap, new.timing.overlap) {
        (false, true) => changes.push("lets turns overlap".into()),
        (true, false) => changes.push("runs turns one at a time".into()),
        _ => {}
    }
    let stall = |record: &Record| [("worst stall", record.timing.worst_stall())];
    let [before, after] =
        [old, new].map(|record| values(&record.timing).into_iter().chain(stall(record)));
    for ((name, was), (_, is)) in before.zip(after).filter(|(was, is)| was != is) {
        changes.push(format!("{} the {name} from {} to {}", verb(is < was), time(was), time(is)));
    }
    changes.push("clears the marks that skips and lapses left".into());
    changes
}

fn votes(proposal: &Proposal, parent: Option<&Record>) -> String {
    let verdict = match (proposal.missing(parent), parent) {
        ((0, 0), _) => "it has enough".into(),
        (_, Some(parent)) if proposal.is_defeated(parent) => {
            "it is defeated, and its signers are free".into()
        }
        ((old, new), Some(parent)) if parent.guardians != proposal.record.guardians => {
            format!("it needs {old} more from the present guardians, and {new} from the proposed")
        }
        ((old, new), _) => format!("it needs {} more", old.max(new)),
    };
    format!("{} signed, {} refused; {verdict}", proposal.signatures.len(), proposal.refusals.len())
}

pub fn proposal(bundle: &Bundle) -> anyhow::Result<CommandResult> {
    let (proposal, parent) = bundle.subject()?;
    let record = &proposal.record;
    let (mut has_key, mut is_validator) = (false, false);
    if let Some(parent) = parent {
        // What it changes is only as true as the chain that leads to its parent.
        let roster = Roster::from_bundle(bundle)?;
        has_key = roster.threshold_key().is_some();
        is_validator = roster.validator_chain().is_some();
        let mut certified = roster.chain().chain(roster.rivals().iter().map(|rival| &rival.record));
        anyhow::ensure!(
            certified.any(|record| record == parent),
            "its parent record never passed a vote"
        );
    }
    let changes = parent.map(|parent| changes(parent, record, has_key)).unwrap_or_default();
    let mut lines = match parent {
        None => vec![format!("The first record of group {}", bundle.group())],
        Some(_) => vec![
            format!("Version {} of group {}", record.version, bundle.group()),
            format!("Record {}, which:", record.hash()),
        ],
    };
    lines.extend(changes.iter().map(|change| format!("  - {change}")));
    if parent.is_some() {
        lines.push("The roster is then:".into());
    }
    lines.extend(terms(record));
    if is_validator {
        lines.push(validator::survival(record));
    }
    lines.push(format!("Votes: {}.", votes(&proposal, parent)));
    for (verb, voters) in [("signed", &proposal.signatures), ("refused", &proposal.refusals)] {
        lines.extend(voters.keys().map(|key| format!("  {verb:<16}{key}")));
    }
    let json = json!({
        "group": bundle.group(),
        "hash": record.hash(),
        "record": record,
        "changes": changes,
        "worst_stall_ms": record.timing.worst_stall().as_millis() as u64,
        "worst_stall_note": stall_note(&record.timing),
        "signed": Vec::from_iter(proposal.signatures.keys()),
        "refused": Vec::from_iter(proposal.refusals.keys()),
        "certified": proposal.missing(parent) == (0, 0),
    });
    Ok(CommandResult::new(lines.join("\n"), json))
}

/// Where the roster stands: its head, the freeze, and the votes under way.
pub fn tally(roster: &Roster) -> CommandResult {
    let (head, (held, needed)) = (roster.head(), roster.freeze_votes());
    let state = if roster.is_frozen() { "FROZEN" } else { "not frozen" };
    let mut lines = vec![
        format!("Version {} of group {}", head.version, roster.group()),
        format!("The key is {state}. Freeze votes: {held} of the {needed} that freeze it."),
    ];
    let voters = roster.freeze_voters();
    lines.extend(voters.iter().map(|voter| format!("  {voter} has voted to freeze")));
    let threshold_key = roster.threshold_key();
    lines
        .extend(threshold_key.map(|key| format!("The roster has the {} key {key}.", key.scheme())));
    lines.extend(validator::purpose(roster));
    if roster.is_frozen() && roster.validator_chain().is_some() {
        lines.push(format!("While the key is frozen, {}.", validator::JAIL));
    }
    if roster.is_key_moving() {
        lines.push(
            "Its shares have not moved to this roster yet. That takes every guardian running: follow \
             it with `reknit guardian status` on the coordinator. Until they have, keep the guardians \
             who left running, and delete nothing of theirs."
                .into(),
        );
    }
    for open in roster.open() {
        lines.push(format!("Proposal {:.10}: {}.", open.record.hash(), votes(open, Some(head))));
    }
    for rival in roster.rivals().iter().map(|rival| &rival.record) {
        lines.push(format!(
            "FORKED at version {}. Choose with `reknit guardian pin`:",
            rival.version
        ));
        let ours = roster.chain().filter(|record| record.version == rival.version);
        for (whose, record) in ours.map(|ours| ("ours", ours)).chain([("rival", rival)]) {
            let parent = record.parent.and_then(|parent| roster.record(parent));
            lines.push(format!("  {whose} {}", record.hash()));
            let changes = parent
                .map(|parent| changes(parent, record, threshold_key.is_some()))
                .unwrap_or_default();
            lines.extend(changes.iter().map(|change| format!("    - {change}")));
        }
    }
    lines.extend(roster.conflicts().iter().map(|proof| format!("{} voted twice.", proof.guardian)));
    let hashes = |list: &[Proposal]| Vec::from_iter(list.iter().map(|held| held.record.hash()));
    let mut json = json!({
        "group": roster.group(),
        "version": head.version,
        "hash": head.hash(),
        "record": head,
        "frozen": roster.is_frozen(),
        "freeze_votes": held,
        "freeze_voters": voters,
        "open": hashes(roster.open()),
        "rivals": hashes(roster.rivals()),
        "conflicts": roster.conflicts(),
    });
    if let Some(key) = threshold_key {
        json["threshold_key"] = json!(key);
        json["threshold_key"]["moving"] = roster.is_key_moving().into();
    }
    CommandResult::new(lines.join("\n"), json)
}

pub fn roster(roster: &Roster) -> CommandResult {
    let mut result = tally(roster);
    result.text += &format!("\n{}", terms(roster.head()).join("\n"));
    result
}

pub fn receipts(receipts: &[Receipt], request: &[u8], roster: &Roster) -> CommandResult {
    let as_hex = |bytes: &[u8]| format!("0x{}", hex::encode(bytes));
    let head = roster.head();
    let mut lines = vec![format!("Request {} to group {}", quoted(request), roster.group())];
    let mut listed = Vec::new();
    let mut approved = 0;
    for receipt in receipts {
        let guardian = receipt.guardian();
        let pass = receipt.pass();
        let outcome = receipt.outcome();
        let seated = head.guardians.contains(&guardian);
        let said = match outcome.verdict {
            Verdict::Approved => format!("approved: {}", quoted(&outcome.output)),
            Verdict::Declined => format!("declined: {}", quoted(&outcome.output)),
            _ => "checked in".into(),
        };
        approved += usize::from(seated && outcome.verdict == Verdict::Approved);
        let since = if seated { "" } else { " (since unseated, so not counted)" };
        lines.push(format!("  {guardian:.10}  pass {pass}  {said}{since}"));
        listed.push(json!({
            "guardian": guardian, "pass": pass, "verdict": outcome.verdict, "output": as_hex(&outcome.output),
        }));
    }
    lines.push(format!(
        "Verified receipts: {} of {} guardians. Approvals: {approved}; the threshold is {}.",
        receipts.len(),
        head.guardians.len(),
        head.threshold
    ));
    let json = json!({
        "group": roster.group(), "request": as_hex(request), "receipts": listed,
        "approved": approved, "threshold": head.threshold,
    });
    CommandResult::new(lines.join("\n"), json)
}
