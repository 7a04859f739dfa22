//! What each step of a repair does to the chain, and what that costs.

use indicatif::HumanCount;
use reknit::check::repair::Step;

use crate::check::chain::part_name;
use crate::check::words::count;

/// It continues "The repair will".
pub fn describe(step: Step) -> String {
    match step {
        Step::WriteBlocks { part, count: blocks, .. } => format!(
            "write the {} of {}, proved by the chain's own hashes",
            part_name(part),
            count(blocks, "block")
        ),
        Step::RewriteTable { table, salvaged, blanks, .. } => rewrite(table, salvaged, blanks),
        Step::SetPointer { name, block, .. } => {
            format!("point {} at block {}", name.key(), HumanCount(block))
        }
        Step::TrimHistory { kept, dropped, is_archive, .. } => {
            let cost = match is_archive {
                true => "THIS IS AN ARCHIVE NODE, and it will no longer serve the older states",
                false => "That matters only in a reorg that deep, or for debug.setHead",
            };
            format!(
                "give up {} of the state history, so that geth can roll back {} at most. {cost}",
                count(dropped, "item"),
                count(kept, "block")
            )
        }
        Step::CutJournal { rewind: Some(blocks), .. } => format!(
            "drop the journal's newest states. geth will go back {} and execute them again",
            count(blocks, "block")
        ),
        Step::CutJournal { .. } => "drop the journal's newest states".into(),
        Step::HealHead { block, .. } => format!(
            "bring the state up to the head, block {}, so that geth need not go back",
            HumanCount(block)
        ),
        Step::SetBack { from, to, .. } => format!(
            "set the head back to block {}, the newest that has a state. geth will execute {} \
             again and rebuild its flat state. With a --peer that has the head's state, it need not",
            HumanCount(to),
            count(from - to, "block")
        ),
        other => format!("{other:?}"),
    }
}

fn rewrite(table: &str, salvaged: u64, blanks: u64) -> String {
    let mut text = format!("write a new index for the freezer's table `{table}`");
    if salvaged > 0 {
        text += &format!(", with {} found again in its data", count(salvaged, "item"));
    }
    if blanks > 0 {
        let blanks = count(blanks, "item");
        text += &format!(", with {blanks} left blank so that geth cuts no table");
    }
    text
}
