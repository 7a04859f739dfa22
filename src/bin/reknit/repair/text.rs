//! A repair's plan, its outcome and the next step, for a tired operator.

use bytesize::ByteSize;
use reknit::check::repair::Summary;
use reknit::check::{FaultCounts, count};

use crate::check::text as check;

pub fn has_plan(summary: &Summary) -> bool {
    !summary.found.is_complete() || summary.has_writes() || summary.saves_blocks
}

/// What is broken, what will be written, and what that costs.
pub fn plan(summary: &Summary) -> String {
    let mut lines = check::findings(&summary.found);
    if summary.has_writes() {
        lines.push("The repair will:".into());
        lines.extend(check::indented(&writes(summary)));
    }
    if summary.saves_blocks
        && let Some(start) = &summary.start
    {
        lines.push(format!(
            "When it starts, {} will erase its newest {}. reknit can save a copy in its own data \
             directory.",
            summary.found.client_name,
            count(start.erases, "block")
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
    let (client, written) = (summary.found.client_name, summary.written);
    let mut lines = Vec::new();
    if written.files > 0 {
        let files = count(written.files, "damaged file");
        lines.push(format!("replace {files} with all that survives"));
    }
    let FaultCounts { nodes, codes, flat, .. } = written;
    let values = FaultCounts { nodes, codes, flat, ..FaultCounts::default() };
    if !values.is_zero() {
        lines.push(format!("write {values}, each proved by the state's own hashes"));
    }
    if summary.is_log_cut {
        lines.push(format!(
            "drop the writes that follow the lost ones in the log, as after a power cut. {client} \
             will go back some blocks and import them again"
        ));
    }
    lines.extend(summary.step_lines.clone());
    lines.push(format!(
        "take up to {} of disk, and keep every file that it replaces, for --undo",
        ByteSize(summary.bytes).display().si()
    ));
    lines
}

/// What follows the plan, or stands alone if there was none.
pub fn outcome(summary: &Summary) -> String {
    let next_step = summary.next_step().to_string();
    if summary.has_writes() && !summary.is_applied() {
        return next_step;
    }
    let client = summary.found.client_name;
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
    lines.extend(summary.notes.clone());
    lines.extend(peers(summary));
    lines.push(check::not_checked(&summary.not_checked));
    lines.push(next_step);
    lines.join("\n")
}

fn peers(summary: &Summary) -> Vec<String> {
    let troubles = summary.peer_trouble.iter().map(|trouble| format!("Peer {trouble}"));
    troubles.chain(summary.discovery.iter().map(|census| format!("Peers: {census}."))).collect()
}

fn left(summary: &Summary) -> Vec<String> {
    let mut lines = summary.left_lines.clone();
    if summary.left.files > 0 {
        let why = if summary.is_applied() { "did not read back" } else { "cannot be replaced" };
        lines.push(format!("{} that {why}", count(summary.left.files, "file")));
    }
    let mut lines = check::indented(&lines);
    if let Some(list) = &summary.left_list {
        lines.push(format!("What is left in the state is listed in {list:?}."));
    }
    lines
}
