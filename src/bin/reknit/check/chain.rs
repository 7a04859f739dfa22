//! Words for the blocks, the state history and the journal.

use indicatif::HumanCount;
use reknit::check::{ChainFault, ChainReport, Flaw, JournalState, Part};

use super::words::{FAULTS_SHOWN, count};

/// What was checked, and what the operator should know although it is no damage.
pub fn overview(chain: &ChainReport) -> Vec<String> {
    let (head, frozen) = (HumanCount(chain.head), HumanCount(chain.frozen));
    let checked = count(chain.blocks, "block");
    let mut lines =
        vec![format!("Chain: head {head}, with {frozen} blocks frozen. Read {checked}.")];
    if chain.ancient_elsewhere {
        lines.push(
            "The folder `ancient` has nothing, so the old blocks and the state history were not \
             checked. If geth runs with --datadir.ancient, name that folder with --ancient. If it \
             does not, they are lost: name the empty folder, and a repair can fetch the blocks."
                .into(),
        );
    }
    if chain.pruned_before > 0 {
        lines.push(format!(
            "The bodies and receipts before block {} are pruned. If nobody pruned them, geth has \
             erased them, and `reknit repair --restore-pruned` fetches them again.",
            HumanCount(chain.pruned_before)
        ));
    }
    if chain.journal == Some(JournalState::Unusable) {
        lines.push("geth will discard its journal, as out of date or unreadable.".into());
    }
    lines
}

/// One indented line for each.
pub fn faults(faults: &[ChainFault]) -> Vec<String> {
    let shown = faults.iter().take(FAULTS_SHOWN);
    let mut lines: Vec<_> = shown.map(|own| format!("  {}", fault(*own))).collect();
    if faults.len() > FAULTS_SHOWN {
        lines.push("  and more in the chain".into());
    }
    lines
}

pub fn part_name(part: Part) -> &'static str {
    match part {
        Part::Hash => "canonical hash",
        Part::Header => "header",
        Part::Body => "body",
        Part::Receipts => "receipts",
        Part::Number => "number record",
        Part::Difficulty => "total difficulty",
        _ => "access list",
    }
}

fn fault(fault: ChainFault) -> String {
    match fault {
        ChainFault::Blocks { part, first, last, .. } => {
            format!("missing or wrong {}: {}", part_name(part), run("block", first, last))
        }
        ChainFault::Table { table, flaw, .. } => {
            let file = if flaw == Flaw::Meta { "meta file" } else { "index" };
            format!("wrong {file} of the freezer's table `{table}`")
        }
        ChainFault::Pointer { name, .. } => {
            format!("the head pointer {} is lost or out of date", name.key())
        }
        ChainFault::HeadState => {
            "the head has no state, and geth would go back to the genesis".into()
        }
        ChainFault::History { first, last, .. } => {
            format!("unusable state history: {}", run("item", first, last))
        }
        ChainFault::HistoryGap { state, start, end, .. } => format!(
            "a gap in the state history: it leads from state {start} to {end}, and geth needs it \
             to end at {state}"
        ),
        ChainFault::Journal { layer, .. } => {
            format!("a wrong value in layer {layer} of the journal, which geth would take as it is")
        }
        other => format!("{other:?}"),
    }
}

fn run(noun: &str, first: u64, last: u64) -> String {
    match first == last {
        true => format!("{noun} {}", HumanCount(first)),
        false => format!("{noun}s {} to {}", HumanCount(first), HumanCount(last)),
    }
}
