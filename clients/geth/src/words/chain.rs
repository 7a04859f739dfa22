//! Words for the blocks, the client's notes and indexes, the histories and the journal.

use indicatif::HumanCount;
use reknit_chain::{HistoryKind, Index, Part};
use reknit_driver::{count, first_lines};
use reknit_freezer::Flaw;

use crate::chain::faults::{ChainFault, ConfigFlaw};
use crate::chain::path_scheme::JournalState;
use crate::chain::report::ChainReport;
use crate::note::LostKeys;
use crate::surroundings::{SideFile, SideFileKind};

/// The name of a fork's profile, as a sentence has it.
pub fn client_name(profile: &'static str) -> &'static str {
    match profile {
        "bsc" => "BSC",
        "nitro" => "Nitro",
        other => other,
    }
}

/// What was checked, and what the operator should know although it is no damage.
pub fn overview(chain: &ChainReport) -> Vec<String> {
    let (head, frozen) = (HumanCount(chain.head), count(chain.frozen, "block"));
    let checked = count(chain.blocks, "block");
    let mut lines = vec![format!("Chain: head {head}, with {frozen} frozen. Read {checked}.")];
    let is_erased = chain.faults.iter().any(|own| matches!(own, ChainFault::ErasedBodies { .. }));
    if chain.pruned_before > 0 && !is_erased {
        let first = HumanCount(chain.pruned_before);
        lines.push(format!("The bodies and receipts before block {first} are pruned."));
    }
    if chain.ends_early {
        lines.push(
            "The freezer ends too early. If geth runs with --datadir.ancient, this one is an old \
             copy: run this again with --ancient and that folder."
                .into(),
        );
    }
    if chain.journal == Some(JournalState::Unusable) {
        lines.push("The journal of the newest states is out of date or unreadable.".into());
    }
    lines
}

/// One line for each of the first faults.
pub fn faults(faults: &[ChainFault]) -> Vec<String> {
    first_lines(faults.iter().copied().map(fault), "and more in the chain")
}

pub fn side_files(files: &[SideFile]) -> Vec<String> {
    let line =
        |file: &SideFile| format!("{:?}: the {} is damaged", file.path, side_file_name(file.kind));
    first_lines(files.iter().map(line), "and more such files")
}

pub fn part_name(part: Part) -> &'static str {
    match part {
        Part::Hash => "canonical hash",
        Part::Header => "header",
        Part::Body => "body",
        Part::Receipts => "receipts",
        Part::Number => "number record",
        Part::Difficulty => "total difficulty",
        Part::Blobs => "blob sidecars",
        Part::BorReceipts => "state-sync receipt",
        _ => "access list",
    }
}

pub fn history_name(history: HistoryKind) -> &'static str {
    if history == HistoryKind::State { "state history" } else { "history of trie nodes" }
}

pub fn index_name(index: Index) -> &'static str {
    match index {
        Index::Transactions => "index of transactions",
        Index::Logs => "index of logs",
        Index::History => "index of state history",
        Index::TrieNodeHistory => "index of the history of trie nodes",
        Index::Downloads => "list of downloaded headers",
        _ => "flat state",
    }
}

pub fn side_file_name(kind: SideFileKind) -> &'static str {
    match kind {
        SideFileKind::BlobPool => "pool of pending blob transactions",
        SideFileKind::Nodes => "list of known peers",
        SideFileKind::Secret => "JWT secret",
    }
}

pub fn lost_name(kind: LostKeys) -> &'static str {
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

fn fault(fault: ChainFault) -> String {
    match fault {
        ChainFault::Blocks { part, first, last } => {
            format!("missing or wrong {}: {}", part_name(part), run("block", first, last))
        }
        ChainFault::ErasedBodies { before } => format!(
            "the bodies and receipts before block {} were erased after damage, and not pruned",
            HumanCount(before)
        ),
        ChainFault::Table { table, flaw } => {
            let file = if flaw == Flaw::Meta { "meta file" } else { "index" };
            format!("wrong {file} of the freezer's table `{table}`")
        }
        ChainFault::Pointer { name } => {
            format!("the head pointer {} is lost or out of date", name.key())
        }
        ChainFault::Config { flaw } => match flaw {
            ConfigFlaw::Missing => "the chain's configuration is lost",
            ConfigFlaw::Outdated => "the chain's configuration lacks a fork that its blocks have",
            ConfigFlaw::Doubted => {
                "a damaged file may have held a newer configuration of the chain"
            }
        }
        .into(),
        ChainFault::DiskStateId { stored, right } => {
            format!("LastStateID is {stored}, and the state on disk has the id {right}")
        }
        ChainFault::SyncFlag => "the flag of a running snap sync is set, on a whole state".into(),
        ChainFault::Index { index } => {
            format!("missing or wrong entries in the {}", index_name(index))
        }
        ChainFault::HeadState => "no state for the head, or for any block to go back to".into(),
        ChainFault::GenesisState => {
            "missing root node of the genesis state, which marks the hash scheme".into()
        }
        ChainFault::OldStates { first, last } => {
            format!("missing or wrong nodes or code in the state of {}", run("block", first, last))
        }
        ChainFault::FlatBase => "damage in the state that a crash would go back to".into(),
        ChainFault::History { history, first, last } => {
            format!("unusable {}: {}", history_name(history), run("item", first, last))
        }
        ChainFault::HistoryGap { history, state, start, end } => format!(
            "a gap in the {}: it leads from state {start} to {end}, and must reach {state}",
            history_name(history)
        ),
        ChainFault::StateIds { first, last } => {
            format!("missing or wrong id in the state history: {}", run("state", first, last))
        }
        ChainFault::Journal { layer } => {
            format!("the journal is wrong or unreadable from its layer {layer} on")
        }
    }
}

fn run(noun: &str, first: u64, last: u64) -> String {
    if first == last {
        format!("{noun} {}", HumanCount(first))
    } else {
        format!("{noun}s {} to {}", HumanCount(first), HumanCount(last))
    }
}
