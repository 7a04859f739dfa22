//! A check's result and the next step, for a tired operator.

use reknit::check::{Defect, Fault, FaultCounts, Finding, FlatState, Report, Scheme, Unchecked};
use reknit::heal::{B256, Nibbles};

use super::words::{FAULTS_SHOWN, count};
use super::{chain, fukuii};

pub fn describe(report: &Report, is_ancient_named: bool) -> String {
    let mut lines = findings(report);
    lines.push(not_checked(&report.not_checked, report));
    lines.push(fukuii::rename(report, &next_step(report, is_ancient_named)));
    lines.join("\n")
}

/// Which database and state were checked, and what is wrong with them.
pub fn findings(report: &Report) -> Vec<String> {
    let mut lines = vec![format!("Database: {:?} ({})", report.database, report.engine)];
    lines.extend(state(report));
    lines.extend(report.chain.iter().flat_map(chain::overview));
    if !report.is_complete() {
        lines.push(format!("\nDamaged: {}.", counts(&report.faults)));
        lines.extend(faults(report));
        lines.push(String::new());
    }
    lines
}

pub fn not_checked(words: &[Unchecked], report: &Report) -> String {
    let parts: Vec<_> = words.iter().map(|what| unchecked(*what, report)).collect();
    format!("Not checked: {}.", parts.join("; "))
}

fn state(report: &Report) -> Vec<String> {
    let (Some(scheme), Some(root)) = (report.scheme, report.root) else {
        let reason = report.no_state.iter();
        let line = |reason| format!("State: not checked. Unless the damage misleads, {reason}.");
        return reason.map(line).collect();
    };
    let scheme = if scheme == Scheme::Path { "path" } else { "hash" };
    let root = if root.is_zero() { "root unknown".into() } else { root.to_string() };
    let mut lines = vec![format!("State: {root} ({scheme} scheme)")];
    if let Some(blocks) = report.rewind {
        lines.push(format!(
            "The head's state is not stored, as after an unclean stop. geth will go back {} to one \
             that is, and execute them again.",
            count(blocks, "block")
        ));
    }
    if report.not_checked.contains(&Unchecked::State) {
        return lines;
    }
    let read = if report.resumed { "Resumed, and read" } else { "Read" };
    lines.push(format!(
        "{read} {} in {:.1} s.",
        count(report.nodes_read, "trie node"),
        report.seconds
    ));
    lines
}

pub fn counts(faults: &FaultCounts) -> String {
    let kinds = [
        (faults.files, "file", " of the engine"),
        (faults.nodes, "trie node", ""),
        (faults.codes, "code", ""),
        (faults.flat, "value", " of the flat state"),
        (faults.blocks, "fault", " in the blocks"),
        (faults.history, "fault", " in the state history or the journal"),
    ];
    let found = kinds.into_iter().filter(|(number, ..)| *number > 0);
    found.map(|(number, noun, rest)| count(number, noun) + rest).collect::<Vec<_>>().join(", ")
}

fn faults(report: &Report) -> Vec<String> {
    let files = report.damage.iter().take(FAULTS_SHOWN).map(|damage| format!("  {damage}"));
    let mut lines: Vec<_> = files.collect();
    if report.damage.len() > FAULTS_SHOWN {
        lines.push("  and more in the files, which --json lists".into());
    }
    let findings = report.findings.iter().take(FAULTS_SHOWN);
    lines.extend(findings.map(|found| format!("  {}", finding(found))));
    if report.findings.len() > FAULTS_SHOWN {
        lines.push("  and more in the state".into());
    }
    lines.extend(report.chain.iter().flat_map(|own| chain::faults(&own.faults)));
    if report.scheme == Some(Scheme::Hash) && report.faults.nodes + report.faults.codes > 0 {
        lines.push("Other accounts with the same storage or code are affected too.".into());
    }
    match (&report.fault_list, report.unlisted) {
        (None, _) => {}
        (Some(list), 0) => lines.push(format!("Every fault in the state is listed in {list:?}.")),
        (Some(list), unlisted) => lines.push(format!(
            "All but {} in the state are listed in {list:?}.",
            count(unlisted, "fault")
        )),
    }
    lines
}

pub fn finding(finding: &Finding) -> String {
    let name = |account: B256| match finding.address {
        Some(address) => format!("account {address:#x}"),
        None => format!("the account with hashed address {account}"),
    };
    match finding.fault {
        Fault::Node { defect, hash, account, path } => {
            let affected = match (account, path.is_empty()) {
                (None, true) => "every account".into(),
                (None, false) => {
                    format!("every account whose hashed address starts with {}", hex(&path))
                }
                (Some(account), true) => format!("all storage of {}", name(account)),
                (Some(account), false) => {
                    format!("the hashed slots {}… of {}", hex(&path), name(account))
                }
            };
            format!("{} node {hash}: affects {affected}", adjective(defect))
        }
        Fault::Code { defect, hash, account } => {
            let affected = match (account, finding.count) {
                (None, _) => "any account that has it".into(),
                (Some(account), ..=1) => name(account),
                (Some(account), all) => {
                    format!("{} and {}", name(account), count(all - 1, "other"))
                }
            };
            format!("{} code {hash}: affects {affected}", adjective(defect))
        }
        Fault::FlatAccount { defect, account } => {
            format!("{} flat account: affects {}", adjective(defect), name(account))
        }
        Fault::FlatSlot { defect, account, .. } => {
            let slots = count(finding.count, &format!("{} flat slot", adjective(defect)));
            format!("{slots}: affects {}", name(account))
        }
        other => format!("{other:?}"),
    }
}

fn adjective(defect: Defect) -> &'static str {
    match defect {
        Defect::Missing => "missing",
        Defect::Extra => "extra",
        Defect::Malformed => "malformed",
        _ => "wrong",
    }
}

fn unchecked(what: Unchecked, report: &Report) -> String {
    match what {
        Unchecked::Flat if fukuii::is_its(report) => "Fukuii's flat accounts and slots".into(),
        Unchecked::State => "the trie, the flat state and code".into(),
        Unchecked::BelowHoles if report.out_of_reach == 0 => "all below the damaged nodes".into(),
        Unchecked::BelowHoles => format!(
            "all below the damaged nodes, where the flat state has {}",
            count(report.out_of_reach, "value")
        ),
        Unchecked::Flat => match report.flat_state {
            Some(FlatState::Unfinished) => "the part of the flat state that geth has yet to build",
            Some(FlatState::OtherRoot) => "the flat state, whose own trie is not whole on disk",
            _ => "the flat state, as there is none in use",
        }
        .into(),
        Unchecked::Journal => "the journal of the newest states".into(),
        Unchecked::Blocks if report.chain.is_some() => "the frozen blocks".into(),
        Unchecked::Blocks => "blocks and receipts".into(),
        Unchecked::History => "the state history".into(),
        Unchecked::OldStates => "the values of older states".into(),
        Unchecked::ForkTypes => "bodies and receipts with a fork's own types of transaction".into(),
        Unchecked::OtherTables => "the freezer's other tables".into(),
        Unchecked::Indexes => "geth's indexes".into(),
        other => format!("{other:?}"),
    }
}

fn next_step(report: &Report, is_ancient_named: bool) -> String {
    if let Some(line) = fukuii::beyond_repair(report) {
        return line.into();
    }
    let is_elsewhere = report.chain.as_ref().is_some_and(|chain| chain.ancient_elsewhere);
    match report.is_complete() {
        true if is_elsewhere => {
            "No damage in what was checked, but the old blocks were not found. \
                                 Run this again with --ancient before you start geth."
                .into()
        }
        true => "No damage in what was checked, so there is nothing here to repair. If geth still \
                 fails, look at what was not checked."
            .into(),
        false => format!(
            "Keep geth stopped, and run `reknit repair` on the same folder{}. It shows what it can \
             mend, and asks before it writes.",
            if is_ancient_named { ", with the same --ancient" } else { "" }
        ),
    }
}

fn hex(path: &Nibbles) -> String {
    path.iter().fold("0x".into(), |text, nibble| format!("{text}{nibble:x}"))
}
