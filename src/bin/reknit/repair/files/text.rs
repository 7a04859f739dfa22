//! A repair's plan, its outcome and the next step, for a tired operator.

use std::path::Path;

use bytesize::ByteSize;
use reknit::check::FaultCounts;
use reknit::check::repair::{Index, LostKeys, Summary};

use super::{advice, steps};
use crate::check::words::{FAULTS_SHOWN, count};
use crate::check::{chain, fukuii, text as check};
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
    (values.files, values.blocks, values.history) = (0, 0, 0);
    if values != FaultCounts::default() {
        let values = check::counts(&values);
        lines.push(format!("  write {values}, each proved by the state's own hashes"));
    }
    lines.extend(summary.steps.iter().map(|step| format!("  {}", steps::describe(*step))));
    if summary.is_log_cut {
        let cost = "as after a power cut. geth will go back some blocks and import them again";
        let cost = fukuii::rename(&summary.found, cost);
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
        lines.extend(peers(summary));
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
        Some(kept) => {
            let folders = [kept].into_iter().chain(&summary.kept_beside);
            let folders: Vec<_> = folders.map(|folder| format!("{folder:?}")).collect();
            let undo = "until geth starts, --undo puts them back. Delete them once geth runs well";
            lines.push(format!(
                "\nWritten, and checked again. The old files are in {}: {}.",
                folders.join(" and "),
                fukuii::rename(&summary.found, undo)
            ));
        }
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
    lines.extend(peers(summary));
    lines.push(check::not_checked(&summary.not_checked, &summary.found));
    lines.push(advice::next_step(summary, dir, flags));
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
    if summary.unrestored > 0 {
        let blocks = count(summary.unrestored, "pruned block");
        lines.push(format!("  {blocks} that no source has, so none is restored"));
    }
    if summary.left.files > 0 {
        let why = if summary.kept.is_some() { "did not read back" } else { "cannot be replaced" };
        lines.push(format!("  {} that {why}", count(summary.left.files, "file")));
    }
    let needed = summary.lost.iter().filter(|kind| !is_dispensable(**kind));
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
        Index::Downloads => "its list of downloaded headers",
        _ => "its flat state",
    }
}
