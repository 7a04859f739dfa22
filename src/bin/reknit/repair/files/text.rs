//! A repair's plan, its outcome and the next step, for a tired operator.

use bytesize::ByteSize;
use reknit::check::FaultCounts;
use reknit::check::repair::{LostKeys, Summary};

use super::steps;
use crate::check::words::{FAULTS_SHOWN, count};
use crate::check::{chain, text as check};

pub fn has_plan(summary: &Summary) -> bool {
    !summary.found.is_complete() || summary.has_writes() || summary.saves_blocks
}

/// What is broken, what will be written, and what that costs.
pub fn plan(summary: &Summary) -> String {
    let mut lines = check::findings(&summary.found);
    if summary.has_writes() {
        lines.push("The repair will:".into());
        lines.extend(writes(summary).into_iter().map(|line| format!("  {line}")));
    }
    if let Some(start) = summary.start.as_ref().filter(|_| summary.saves_blocks) {
        lines.push(format!(
            "When it starts, {} will erase its newest {}. reknit can save a copy in its own data \
             directory.",
            summary.found.client_name(),
            count(start.erases(), "block")
        ));
    }
    if summary.has_writes() && !summary.is_complete() {
        lines.push("It cannot mend all of it:".into());
        lines.extend(left(summary));
        lines.extend(peers(summary));
    }
    lines.join("\n")
}

/// Each continues "The repair will".
fn writes(summary: &Summary) -> Vec<String> {
    let (client, written) = (summary.found.client_name(), summary.written);
    let mut lines = Vec::new();
    if written.files > 0 {
        let files = count(written.files, "damaged file");
        lines.push(format!("replace {files} with all that survives"));
    }
    let mut values = FaultCounts::default();
    (values.nodes, values.codes, values.flat) = (written.nodes, written.codes, written.flat);
    if !values.is_zero() {
        let values = check::counts(&values);
        lines.push(format!("write {values}, each proved by the state's own hashes"));
    }
    lines.extend(summary.steps.iter().map(|step| steps::describe(*step)));
    if summary.is_log_cut {
        lines.push(format!(
            "drop the writes that follow the lost ones in the log, as after a power cut. {client} \
             will go back some blocks and import them again"
        ));
    }
    for index in &summary.reset {
        let name = chain::index_name(*index);
        lines.push(format!("have {client} build its {name} again, in the background"));
    }
    lines.push(format!(
        "take up to {} of disk, and keep every file that it replaces, for --undo",
        ByteSize(summary.bytes).display().si()
    ));
    lines
}

/// What follows the plan, or stands alone if there was none.
pub fn outcome(summary: &Summary) -> String {
    let next_step = summary.next_step().to_string();
    if summary.has_writes() && summary.kept.is_none() {
        return next_step;
    }
    let client = summary.found.client_name();
    let mut lines = if has_plan(summary) { Vec::new() } else { check::findings(&summary.found) };
    if let Some(kept) = &summary.kept {
        let folders = [kept].into_iter().chain(&summary.kept_beside);
        let folders: Vec<_> = folders.map(|folder| format!("{folder:?}")).collect();
        lines.push(format!(
            "\nWritten, and checked again. The old files are in {}. Until {client} starts, --undo \
             puts them back. Once it runs well, --clean deletes them.",
            folders.join(" and "),
        ));
    }
    if !summary.is_complete() {
        lines.push("Not mended:".into());
        lines.extend(left(summary));
        lines.extend(check::hazards(client, summary.start.as_ref()));
    }
    let notes = summary.lost.iter().filter(|kind| is_dispensable(**kind));
    lines.extend(
        notes.map(|kind| format!("Perhaps lost, and not needed to run: {}.", lost_name(*kind))),
    );
    lines.extend(peers(summary));
    lines.push(check::not_checked(&summary.not_checked, &summary.found));
    lines.push(next_step);
    lines.join("\n")
}

fn peers(summary: &Summary) -> Vec<String> {
    let troubles = summary.peer_trouble.iter().map(|trouble| format!("Peer {trouble}"));
    troubles.chain(summary.discovery.iter().map(|census| format!("Peers: {census}."))).collect()
}

fn left(summary: &Summary) -> Vec<String> {
    let shown = summary.left_findings.iter().take(FAULTS_SHOWN);
    let mut lines: Vec<_> = shown.map(|found| format!("  {}", check::finding(found))).collect();
    if summary.left_findings.len() > FAULTS_SHOWN {
        let list = summary.left_list.iter().map(|list| format!(", all listed in {list:?}"));
        lines.push(format!("  and more{}", list.collect::<String>()));
    }
    lines.extend(chain::faults(&summary.left_chain));
    lines.extend(check::side_files(&summary.left_side_files));
    if summary.unrestored > 0 {
        let blocks = count(summary.unrestored, "pruned block");
        lines.push(format!("  {blocks} that no source has, so none is restored"));
    }
    if summary.left.files > 0 {
        let why = if summary.kept.is_some() { "did not read back" } else { "cannot be replaced" };
        lines.push(format!("  {} that {why}", count(summary.left.files, "file")));
    }
    // A doubt about the configuration is among the chain's faults.
    let is_listed = |kind: LostKeys| is_dispensable(kind) || kind == LostKeys::ChainConfig;
    let needed = summary.lost.iter().filter(|kind| !is_listed(**kind));
    lines.extend(
        needed.map(|kind| format!("  perhaps lost with the damaged files: {}", lost_name(*kind))),
    );
    lines
}

fn is_dispensable(kind: LostKeys) -> bool {
    matches!(kind, LostKeys::OldStates | LostKeys::Preimages | LostKeys::Other)
}

fn lost_name(kind: LostKeys) -> &'static str {
    match kind {
        LostKeys::Head => "the record of which block is the head",
        LostKeys::Blocks => "headers, bodies or receipts of recent blocks",
        LostKeys::History => "the numbers or the journal of recent states",
        LostKeys::OldStates => "parts of states that no reorg reaches",
        LostKeys::Preimages => "the addresses behind hashes",
        LostKeys::Other => "notes that the client writes anew, such as that of its last crashes",
        _ => "parts of the state, which could not be checked",
    }
}
