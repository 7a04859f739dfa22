//! A repair's last line, which must be true whatever else was found.

use std::path::Path;

use reknit::check::repair::{LostKeys, Summary};
use reknit::check::{ChainFault, Part};

use crate::check::fukuii;
use crate::check::words::count;
use crate::repair::flags::Flags;

const FROM: &str = "--from DIR (a backup or another node's files, of any age)";
const ANY_PEER: &str = "--discover, which finds peers, or --peer ENODE (any node of this chain)";
const SILENT_PEER: &str = "with a --peer that answers and is on this chain: check its address and \
                           its key";

pub fn next_step(summary: &Summary, dir: &Path, flags: &Flags) -> String {
    if summary.is_complete() {
        return fukuii::rename(&summary.found, &all_is_well(summary));
    }
    if let Some(line) = fukuii::beyond_repair(&summary.found) {
        return line.into();
    }
    if summary.left.files > 0 {
        return format!(
            "The disk is still damaging files. Copy {dir:?} to a sound one, and run this there."
        );
    }
    if !summary.left_findings.is_empty() {
        return fukuii::rename(&summary.found, &next_source(summary, flags));
    }
    if let Some(advice) = stopping_fault(summary, flags) {
        return advice;
    }
    let has_lost = |kind: LostKeys| summary.lost.contains(&kind);
    if [LostKeys::Head, LostKeys::ChainConfig, LostKeys::State].into_iter().any(has_lost) {
        return "geth may take this database for an older or an empty one, and drop its blocks. \
                Copy the data directory before you start geth, or restore a backup."
            .into();
    }
    if summary.unrestored > 0 || summary.left_chain.iter().any(is_of_blocks) {
        return format!(
            "geth can start, but cannot serve the old blocks that are left. To get them, run this \
             again {}.",
            block_source(summary, flags)
        );
    }
    if !summary.left_chain.is_empty() {
        return "geth can start, but cannot serve the old states that need those items. Only a \
                backup of the folder `ancient/state` has them."
            .into();
    }
    "The state is whole, and reknit cannot tell whether geth needs what may be lost. Copy the data \
     directory if you have room, then start geth and watch its log."
        .into()
}

fn all_is_well(summary: &Summary) -> String {
    if summary.found.chain.as_ref().is_some_and(|chain| chain.ancient_elsewhere) {
        return "Nothing that was checked is left to mend, but the old blocks were not found. Run \
                this again with --ancient before you start geth."
            .into();
    }
    let verdict = match (&summary.kept, summary.found.faults.files) {
        (None, _) => "Nothing that was checked needs a repair.",
        (Some(_), 0) => "All that was found is mended.",
        (Some(_), _) => "All that was found is mended, but test the disk and the RAM.",
    };
    let rewind =
        summary.rewind.map(|blocks| format!(", which goes back {}", count(blocks, "block")));
    let rewind = rewind.unwrap_or_default();
    format!("{verdict} Start geth{rewind}, and if it fails, look at what was not checked.")
}

/// For a fault in the chain with which geth must not start.
fn stopping_fault(summary: &Summary, flags: &Flags) -> Option<String> {
    let chain = summary.found.chain.as_ref()?;
    // geth reads the genesis, and the blocks from its state on, and it freezes no block with a gap.
    let unneeded = 1..chain.frozen.min(chain.head.saturating_sub(summary.rewind.unwrap_or(0)));
    let stops_geth = |fault: &&ChainFault| match **fault {
        ChainFault::Blocks { part: Part::Body | Part::Receipts, first, last, .. } => {
            !unneeded.contains(&first) || !unneeded.contains(&last)
        }
        ChainFault::History { .. } => false,
        _ => true,
    };
    let faults: Vec<_> = summary.left_chain.iter().filter(stops_geth).copied().collect();
    let how = match *faults.first()? {
        _ if faults.iter().any(is_of_blocks) => block_source(summary, flags),
        ChainFault::HeadState if !flags.has_peers() || summary.has_useful_peer => format!(
            "with a --peer that has the state of block {}, such as an archive node, or --from a \
             copy that has it",
            chain.head
        ),
        ChainFault::HeadState => other_peers(flags),
        _ if chain.blocks == 0 => {
            return Some("No block is left, so nothing names a state. Restore a backup.".into());
        }
        _ => "as it is, since mending the rest has brought this to light".into(),
    };
    Some(format!("geth needs what is left, so keep geth stopped. Run this again {how}."))
}

fn is_of_blocks(fault: &ChainFault) -> bool {
    matches!(fault, ChainFault::Blocks { .. })
}

/// For when no peer was of any use.
fn other_peers(flags: &Flags) -> String {
    match flags.discovers() {
        true => "with a --bootnode of this chain that answers over UDP, or a longer \
                 --give-up-after if peers were full, or a --peer that admits you"
            .into(),
        false => format!("{SILENT_PEER}; or with --discover"),
    }
}

fn block_source(summary: &Summary, flags: &Flags) -> String {
    match flags.has_ethereum_peers() {
        false => format!("with {ANY_PEER}, or with {FROM}"),
        true if !summary.has_useful_peer => other_peers(flags),
        true => format!("with another --peer, which has not pruned them, or with {FROM}"),
    }
}

/// Names a source that has not been tried. Only after all of them is a resync the answer.
fn next_source(summary: &Summary, flags: &Flags) -> String {
    let has_newer_root = flags.follow.is_some() || flags.has_ethereum_peers();
    let source = match (flags.from.is_empty(), flags.has_peers()) {
        (true, false) => format!("with {ANY_PEER}, or with {FROM}"),
        (false, false) => format!("also with {ANY_PEER}"),
        _ if !summary.has_useful_peer => other_peers(flags),
        _ if summary.left.nodes > 0 && !has_newer_root => {
            "with --discover, or with --follow URL, which names a state that peers still serve"
                .into()
        }
        (true, true) => format!("with {FROM}, or with an archive node as the --peer"),
        (false, true) => {
            return "The head needs what is lost, and no source has it. Unless you have another \
                    copy or an archive peer, resync."
                .into();
        }
    };
    format!("geth's head needs what is left, so keep geth stopped. Run this again {source}.")
}
