//! What each step of a repair does to the chain, and what that costs.

use indicatif::HumanCount;
use reknit_chain::Part;
use reknit_driver::count;

use super::chain::{history_name, part_name, side_file_name};
use crate::repair::step::Step;

/// It continues "The repair will".
pub fn describe(step: Step) -> String {
    match step {
        Step::WriteBlocks {
            part: part @ (Part::Blobs | Part::BorReceipts), count: blocks, ..
        } => {
            format!("copy the {} of {}", part_name(part), count(blocks, "block"))
        }
        Step::WriteBlocks { part, count: blocks, .. } => format!(
            "write the {} of {}, proved by the chain's own hashes",
            part_name(part),
            count(blocks, "block")
        ),
        Step::RewriteTable { table, salvaged, blanks, .. } => rewrite(table, salvaged, blanks),
        Step::SetPointer { name, block, .. } => {
            format!("point {} at block {}", name.key(), HumanCount(block))
        }
        Step::Thaw { first, .. } => format!(
            "keep the blocks from {} on out of the freezer, where a start would erase them",
            HumanCount(first)
        ),
        Step::WriteConfig => "write the chain's configuration".into(),
        Step::SetDiskStateId { id, .. } => format!("set LastStateID to {id}"),
        Step::ClearSyncFlag => "clear the flag of a snap sync, since the state is whole".into(),
        Step::MoveAside { file, .. } => {
            format!("move the damaged {} aside, so that it starts afresh", side_file_name(file))
        }
        Step::RestoreKeys { count: keys, .. } => {
            format!("copy {} whose values never change", count(keys, "lost key"))
        }
        Step::RestoreHistory { history, count: items, .. } => {
            format!("copy {} of the {}", count(items, "item"), history_name(history))
        }
        Step::WriteStateIds { count: ids, .. } => {
            format!("write the id of {} in the state history", count(ids, "state"))
        }
        Step::RestoreJournal => "copy the journal of the newest states".into(),
        Step::TrimHistory { history, kept, dropped: 0, .. } => format!(
            "have the {} start after its lost items, with {} left",
            history_name(history),
            count(kept, "item")
        ),
        Step::TrimHistory { history, kept, dropped, .. } => format!(
            "GIVE UP {} of the {}, and keep {}. No older state can be served or rolled back to",
            count(dropped, "item"),
            history_name(history),
            HumanCount(kept)
        ),
        Step::CutJournal { rewind: Some(blocks), .. } => format!(
            "keep the journal up to its first fault, so that {} must be executed again",
            count(blocks, "block")
        ),
        Step::CutJournal { .. } => "keep the journal up to its first fault".into(),
        Step::HealHead { block, .. } => {
            format!("write the state of block {}, to start from", HumanCount(block))
        }
        Step::SetBack { from, to, .. } => format!(
            "set the head back to block {}, the newest that has a state, so that {} must be \
             executed again",
            HumanCount(to),
            count(from - to, "block")
        ),
    }
}

fn rewrite(table: &str, salvaged: u64, blanks: u64) -> String {
    let mut text = format!("write a new index for the freezer's table `{table}`");
    if salvaged > 0 {
        text += &format!(", with {} found again in its data", count(salvaged, "item"));
    }
    if blanks > 0 {
        let blanks = count(blanks, "item");
        text += &format!(", with {blanks} left blank so that a start cuts no table");
    }
    text
}
