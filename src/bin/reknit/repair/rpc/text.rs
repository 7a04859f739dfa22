//! A repair's result and the next steps, for a tired operator.

use indicatif::HumanCount;
use reknit::geth::{Damage, Fault, Outcome, PeerFit, Report, Scheme};
use reknit::heal::Kind;
use serde::Serialize;

use crate::repair::flags::Flags;
use crate::shell::shell_word;

const FAULTS_SHOWN: usize = 20;
const CHECK_ALL: &str = "Run this without --error to check the whole trie.";
const NOT_CHECKED: &str = "Not checked: the flat state, from which geth answers; the engine's \
                           files; the journal; blocks; older states; indexes. For the first two, \
                           stop geth and run `reknit check DIR`.";
const HEAD_IS_NEWER: &str = "geth's head is newer than that state. If its newer blocks replaced \
                             those nodes, geth does not need them, and overwrites them by itself.";

#[derive(Serialize)]
pub struct Repaired {
    /// Whether geth itself holds the whole state. A patch that awaits its import is not enough.
    pub complete: bool,
    #[serde(flatten)]
    pub report: Report,
    /// The file that was written.
    pub patch: Option<String>,
    pub not_checked: Vec<&'static str>,
    /// What the error line shows by itself, as `explain` says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Damage>,
}

/// What a repair that ended so says nothing about, in the words of `check`.
pub fn not_checked(report: &Report, flags: &Flags) -> Vec<&'static str> {
    let mut words = Vec::new();
    if flags.error.is_some() {
        words.push("rest_of_trie");
    }
    if report.unrepaired > 0 {
        words.push("below_holes");
    }
    words.extend(["flat", "files", "journal", "blocks", "history", "indexes"]);
    words
}

pub fn describe(Repaired { report, patch, .. }: &Repaired, flags: &Flags) -> String {
    let scheme = if report.scheme == Scheme::Path { "path" } else { "hash" };
    let mut lines =
        vec![format!("geth has the state {} on disk, in the {scheme} scheme.", report.root)];
    if report.nodes_read > 0 {
        let resumed = if report.resumed { "Resumed; read" } else { "Read" };
        lines.push(format!(
            "{resumed} {} nodes in {:.1} s.",
            HumanCount(report.nodes_read),
            report.seconds
        ));
    }
    lines.push(verdict(report, flags));
    lines.extend(report.faults.iter().take(FAULTS_SHOWN).map(fault));
    if let more @ 1.. =
        report.unrepaired.saturating_sub(report.faults.len().min(FAULTS_SHOWN) as u64)
    {
        lines.push(format!("  and {} more places", HumanCount(more)));
    }
    if report.unrepaired > 0 {
        lines
            .extend(report.peer_trouble.iter().map(|line| format!("Peer {}", line.escape_debug())));
    }
    lines.push(NOT_CHECKED.into());
    if report.unrepaired > 0 {
        lines.extend(report.head_is_newer.then(|| HEAD_IS_NEWER.into()));
        lines.push(advice(report, flags).into());
    }
    match patch {
        Some(patch) => lines.push(import_steps(patch)),
        None if report.patched > 0 => {
            lines.push("Run this again with --out FILE to write the patch.".into())
        }
        None => {}
    }
    lines.join("\n")
}

fn verdict(report: &Report, flags: &Flags) -> String {
    let [patched, rebuilt, left] =
        [report.patched, report.rebuilt, report.unrepaired].map(HumanCount);
    let patch = format!("The patch holds {patched} keys ({rebuilt} rebuilt in this run).");
    match report.outcome {
        Outcome::Whole => "The trie and the code are whole, and need no patch.".into(),
        Outcome::Sound => format!("The place that the error names is intact. {CHECK_ALL}"),
        Outcome::Pruned => format!(
            "That error is not about the head's state, which geth can open. geth keeps only \
             recent states, and an archive node has the older ones. {CHECK_ALL}"
        ),
        Outcome::Head => "geth has no state for its head block, and no patch can bring it back. \
                          Stop geth, and run `reknit repair DIR` on its data directory."
            .into(),
        Outcome::Unknown => format!(
            "That state does not lead to what the error names, so the line cannot tell whether \
             there is damage. It may be about another state, or about a storage trie whose \
             account it leaves out. {CHECK_ALL}"
        ),
        Outcome::Patched if flags.error.is_some() => {
            format!("Repairable. {patch} Only the place that the error names was checked.")
        }
        Outcome::Patched => format!("Repairable. {patch} It mends all the damage found."),
        Outcome::Partial => {
            format!("Only partly repaired. {patch} Places left: {left}.")
        }
        _ => format!("The state is damaged. Places found: {left}."),
    }
}

fn advice(report: &Report, flags: &Flags) -> &'static str {
    match (report.peer_fit, &flags.follow) {
        (None, _) => {
            "This kind of damage is repairable: run this again with --peer enode://… --out FILE."
        }
        (Some(PeerFit::Silent), _) => {
            "No peer answers, so nothing shows that this cannot be mended. Check each --peer's \
             address and key, and run this again."
        }
        (Some(PeerFit::OtherState), None) => {
            "No peer has this state: they have moved on, or are on another chain. Check --peer, and \
             run this again with --follow and the JSON-RPC URL of a synced node."
        }
        (Some(PeerFit::OtherState), Some(_)) => {
            "No peer has the state that --follow names: they are on another chain, or not in sync. \
             Run this again with another --peer."
        }
        _ => "Stop geth, and run `reknit repair DIR` on its data directory: that can rebuild more.",
    }
}

fn fault(fault: &Fault) -> String {
    let Fault { hash, path, .. } = fault;
    let account = match (fault.address, fault.owner) {
        (Some(address), _) => format!("account {address:#x}"),
        (None, Some(owner)) => format!("the account with hashed address {owner}"),
        (None, None) if fault.kind == Kind::Code => "every account that uses it".into(),
        (None, None) => format!("every account whose hashed address starts with 0x{path}"),
    };
    match fault.kind {
        Kind::Code => format!("  code {hash}: affects {account}"),
        Kind::Node if fault.owner.is_none() => format!("  node {hash}: affects {account}"),
        Kind::Node => format!("  node {hash}: affects the hashed slots 0x{path}… of {account}"),
    }
}

fn import_steps(patch: &str) -> String {
    format!(
        "\nNext steps:\n\
         \x20 1. Stop geth. Keep its consensus client stopped too.\n\
         \x20 2. With geth's own data directory and network flags, run:\n\
         \x20      geth --datadir DIR db import {}\n\
         \x20 3. Start geth as it runs now, and run this command again to confirm.\n\
         If geth imports any block before step 2, delete the patch and start again.",
        shell_word(patch)
    )
}
