//! A check's result and the next step, for a tired operator.

use reknit::check::{
    Defect, Engine, Fault, FaultCounts, Finding, FlatState, Report, Scheme, SideFile, Start,
    Unchecked,
};
use reknit::heal::{B256, Nibbles};

use super::chain;
use super::words::{FAULTS_SHOWN, count};

pub fn describe(report: &Report) -> String {
    let mut lines = findings(report);
    lines.push(not_checked(&report.not_checked, report));
    lines.push(report.next_step().to_string());
    lines.join("\n")
}

/// Which database and state were checked, and what is wrong with them.
pub fn findings(report: &Report) -> Vec<String> {
    let (client, engine) = (report.client_name(), report.engine);
    let mut lines = vec![format!("Database: {:?} ({client}, {engine})", report.database)];
    lines.extend(state(report));
    lines.extend(report.chain.iter().flat_map(chain::overview));
    if !report.unknown.is_empty() {
        lines.push(format!("Unknown, and left alone: {}.", report.unknown.join("; ")));
    }
    if !report.is_complete() {
        lines.push(format!("\nDamaged: {}.", counts(&report.faults)));
        lines.extend(faults(report));
        lines.extend(hazards(client, report.start.as_ref()));
        lines.push(String::new());
    }
    lines
}

/// What a start would do, if it is not safe.
pub fn hazards(client: &str, start: Option<&Start>) -> Option<String> {
    let hazards: Vec<String> = start?.hazards.iter().map(ToString::to_string).collect();
    if hazards.is_empty() {
        return None;
    }
    Some(format!("If it were started, {client} would {}.", hazards.join("; and ")))
}

pub fn side_files(files: &[SideFile]) -> Vec<String> {
    let line = |file: &SideFile| {
        format!("  {:?}: the {} is damaged", file.path, chain::side_file_name(file.kind))
    };
    files.iter().take(FAULTS_SHOWN).map(line).collect()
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
        (faults.metadata, "fault", " in the client's own notes"),
        (faults.indexes, "fault", " in the indexes"),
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
    lines.extend(side_files(&report.side_files));
    let is_shared =
        |found: &Finding| matches!(found.fault, Fault::Node { .. } | Fault::Code { .. });
    if report.scheme == Some(Scheme::Hash) && report.findings.iter().any(is_shared) {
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
        Unchecked::Flat if report.engine == Engine::RocksDb => {
            "Fukuii's flat accounts and slots".into()
        }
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
        Unchecked::Blocks => "blocks and receipts".into(),
        Unchecked::History => "the state history".into(),
        Unchecked::OldStates => "the values of states that are older than a reorg reaches".into(),
        Unchecked::ForkTypes => "bodies and receipts with a fork's own types of transaction".into(),
        Unchecked::OtherTables => "what no hash proves in the freezer's other tables".into(),
        Unchecked::Indexes => "the indexes of transactions and logs".into(),
        Unchecked::Unknown => "what is named above as unknown".into(),
        other => format!("{other:?}"),
    }
}

fn hex(path: &Nibbles) -> String {
    path.iter().fold("0x".into(), |text, nibble| format!("{text}{nibble:x}"))
}
