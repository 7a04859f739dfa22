//! A repair's plan, its outcome and the next step, for a tired operator.

use std::path::Path;

use bytesize::ByteSize;
use reknit::check::FaultCounts;
use reknit::check::repair::{Index, LostKeys, Summary};

use crate::check::text::{self as check, FAULTS_SHOWN, count};
use crate::repair::flags::Flags;

/// What is broken, what will be written, and what that costs.
pub fn plan(summary: &Summary) -> String {
    let mut lines = check::findings(&summary.found);
    if !summary.has_writes() {
        return lines.join("\n");
    }
    lines.push("The repair will:".into());
    let written = summary.written;
    if written.files > 0 {
        lines.push(format!(
            "  replace {} with all that survives",
            count(written.files, "damaged file")
        ));
    }
    let mut values = written;
    values.files = 0;
    if values != FaultCounts::default() {
        let values = check::counts(&values);
        lines.push(format!("  write {values}, each proved by the state's own hashes"));
    }
    if summary.is_log_cut {
        let cost = "as after a power cut. geth will go back some blocks and import them again";
        lines.push(format!("  drop the writes that follow the lost ones in the log, {cost}"));
    }
    let rebuilt = summary.reset.iter().map(|index| index_name(*index));
    lines.extend(rebuilt.map(|name| format!("  have geth build {name} again, in the background")));
    lines.push(format!(
        "  take up to {} of disk, and keep every file that it replaces, for --undo",
        ByteSize(summary.bytes).display().si()
    ));
    if !summary.is_complete() {
        lines.push("It cannot mend all of it:".into());
        lines.extend(left(summary));
    }
    lines.join("\n")
}

/// What follows the plan, or stands alone if there was no damage.
pub fn outcome(summary: &Summary, dir: &Path, flags: &Flags) -> String {
    if summary.has_writes() && summary.kept.is_none() {
        return "Nothing was written. To carry this out, run it again with --yes.".into();
    }
    let mut lines = Vec::new();
    match &summary.kept {
        Some(kept) => lines.push(format!(
            "\nWritten, and checked again. The old files are in {kept:?}: until geth starts, --undo \
             puts them back. Delete that folder once geth runs well."
        )),
        None if summary.found.is_complete() => lines.extend(check::findings(&summary.found)),
        None => {}
    }
    if !summary.is_complete() {
        lines.push("Not mended:".into());
        lines.extend(left(summary));
    }
    let notes = summary.lost.iter().filter(|kind| is_dispensable(**kind));
    lines.extend(
        notes.map(|kind| format!("Perhaps lost, and not needed to run: {}.", lost_name(*kind))),
    );
    if summary.harmless > 0 {
        lines.push(format!(
            "Harmless: {} on disk, in values that geth's journal has already replaced. `check` will \
             list such a fault until geth writes over it, so stop geth only cleanly until then.",
            count(summary.harmless, "fault")
        ));
    }
    lines.extend(summary.peer_trouble.iter().map(|trouble| format!("Peer {trouble}")));
    lines.push(check::not_checked(&summary.not_checked, &summary.found));
    lines.push(next_step(summary, dir, flags));
    lines.join("\n")
}

fn left(summary: &Summary) -> Vec<String> {
    let shown = summary.left_findings.iter().take(FAULTS_SHOWN);
    let mut lines: Vec<_> = shown.map(|found| format!("  {}", check::finding(found))).collect();
    if summary.left_findings.len() > FAULTS_SHOWN {
        let list = summary.left_list.iter().map(|list| format!(", all listed in {list:?}"));
        lines.push(format!("  and more{}", list.collect::<String>()));
    }
    if summary.left.files > 0 {
        lines.push(format!("  {} that did not read back", count(summary.left.files, "file")));
    }
    let needed = summary.lost.iter().filter(|kind| !is_dispensable(**kind));
    lines.extend(
        needed.map(|kind| format!("  perhaps lost with the damaged files: {}", lost_name(*kind))),
    );
    lines
}

/// One line, which must be true whatever else was found.
fn next_step(summary: &Summary, dir: &Path, flags: &Flags) -> String {
    let has_lost = |kind: LostKeys| summary.lost.contains(&kind);
    if summary.is_complete() {
        let verdict = match (&summary.kept, summary.found.faults.files) {
            (None, _) => "Nothing that was checked needs a repair.",
            (Some(_), 0) => "All that was found is mended.",
            (Some(_), _) => "All that was found is mended, but test the disk and the RAM.",
        };
        return format!("{verdict} Start geth, and if it fails, look at what was not checked.");
    }
    if summary.left.files > 0 {
        return format!(
            "The disk is still damaging files. Copy {dir:?} to a sound one, and run this there."
        );
    }
    if !summary.left_findings.is_empty() {
        return next_source(summary, flags);
    }
    if [LostKeys::Head, LostKeys::ChainConfig, LostKeys::State].into_iter().any(has_lost) {
        return "geth may take this database for an older or an empty one, and drop its blocks. \
                Copy the data directory before you start geth, or restore a backup."
            .into();
    }
    "The state is whole, and reknit cannot tell whether geth needs what may be lost. Copy the data \
     directory if you have room, then start geth and watch its log."
        .into()
}

/// Names a source that has not been tried. Only after all of them is a resync the answer.
fn next_source(summary: &Summary, flags: &Flags) -> String {
    const FROM: &str = "--from DIR (a backup or another node's files, of any age)";
    let has_answer = summary.peer_trouble.len() < flags.peers.len();
    let needs_nodes = summary.left.nodes > 0;
    let source = match (flags.from.is_empty(), flags.peers.is_empty()) {
        (true, true) if needs_nodes => format!("with {FROM}, or with --peer ENODE --follow URL"),
        (true, true) => format!("with --peer ENODE, since any peer has code, or with {FROM}"),
        (false, true) => "with --peer ENODE --follow URL as well".into(),
        _ if !has_answer => "with a --peer that answers: check its address and its key".into(),
        _ if needs_nodes && flags.follow.is_none() => {
            "with --follow URL as well, which names a state that peers still serve".into()
        }
        (true, false) => format!("with {FROM}, or with an archive node as the --peer"),
        (false, false) => {
            return "The head needs what is lost, and no source has it. Unless you have another \
                    copy or an archive peer, resync."
                .into();
        }
    };
    format!("geth's head needs what is left, so keep geth stopped. Run this again {source}.")
}

fn is_dispensable(kind: LostKeys) -> bool {
    matches!(kind, LostKeys::OldStates | LostKeys::Preimages | LostKeys::Other)
}

fn lost_name(kind: LostKeys) -> &'static str {
    match kind {
        LostKeys::Head => "the record of which block is the head",
        LostKeys::Blocks => "headers, bodies or receipts of recent blocks",
        LostKeys::ChainConfig => "the chain's configuration or genesis",
        LostKeys::History => "the numbers or the journal of recent states",
        LostKeys::OldStates => "parts of states older than the head's",
        LostKeys::Preimages => "the addresses behind hashes",
        LostKeys::Other => "notes that geth writes anew, such as that of its last crashes",
        _ => "parts of the state, which could not be checked",
    }
}

fn index_name(index: Index) -> &'static str {
    match index {
        Index::Transactions => "its index of transactions",
        Index::Logs => "its index of logs",
        Index::History => "its index of state history",
        _ => "its flat state",
    }
}
