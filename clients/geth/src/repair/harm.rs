//! The rule that no plan may break: whatever geth could read or do before, it can afterwards.
//!
//! Each stage of a repair is meant to keep to it. This compares the check of the files with that of
//! the preview, and so does not depend on any of them being right.

use std::collections::BTreeSet;
use std::fmt;

use reknit_chain::{Chain, History, Part};
use reknit_driver::Discard;
use reknit_freezer::Numbers;
use serde::Serialize;

use crate::chain::inspection::ChainInspection;
use crate::chain::report::ChainFound;

/// What a plan would take away. Such a plan is not carried out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Harm {
    /// geth starts safely now, and would not.
    Start,
    /// geth would erase more blocks when it starts.
    ErasedBlocks,
    /// A part of a block that is sound now would be gone.
    Blocks,
    /// An item of a history that is sound now would be gone.
    History,
    /// The state is whole now, and would not be.
    State,
}

impl Harm {
    /// What the operator can allow, to have the plan carried out anyway.
    pub(crate) fn allowed_by(self) -> Option<Discard> {
        match self {
            Self::ErasedBlocks => Some(Discard::Blocks),
            Self::History => Some(Discard::History),
            Self::Start | Self::Blocks | Self::State => None,
        }
    }
}

impl fmt::Display for Harm {
    /// It continues "the repair would".
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Start => "leave a database that is not safe to start",
            Self::ErasedBlocks => "lead to blocks being erased",
            Self::Blocks => "lose blocks that are sound",
            Self::History => "lose state history that is sound",
            Self::State => "leave holes in a state that is whole",
        })
    }
}

/// A database as a check sees it.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub inspection: &'a ChainInspection,
    pub found: &'a ChainFound,
    pub is_state_whole: bool,
}

/// The first harm that `discard` does not allow.
pub fn find(before: Seen<'_>, after: Seen<'_>, discard: &BTreeSet<Discard>) -> Option<Harm> {
    let (old, new) = (&before.inspection.start, &after.inspection.start);
    let harms = [
        (Harm::Start, old.hazards.is_empty() && !new.hazards.is_empty()),
        (Harm::ErasedBlocks, new.hazards.is_empty() && new.erased > old.erased),
        (Harm::Blocks, loses_blocks(before, after)),
        (
            Harm::History,
            before.inspection.histories().iter().any(|own| loses_items(own, before, after)),
        ),
        (Harm::State, before.is_state_whole && old.hazards.is_empty() && !after.is_state_whole),
    ];
    let mut found = harms.into_iter().filter(|(_, applies)| *applies).map(|(harm, _)| harm);
    found.find(|harm| harm.allowed_by().is_none_or(|kind| !discard.contains(&kind)))
}

fn loses_blocks(before: Seen<'_>, after: Seen<'_>) -> bool {
    let sound = |seen: Seen<'_>, part: Part| match &seen.inspection.chain {
        Some(chain) => sound_blocks(chain, seen.found, part),
        None => Numbers::default(),
    };
    // A block under a lost header is not known to be sound, and may prove to be another branch's.
    let doubted = |part: Part| {
        let mut doubted = before.found.blocks.unproven.clone();
        if part == Part::Header || part == Part::Hash {
            doubted = before.found.blocks.blocks();
        }
        doubted
    };
    [Part::Hash, Part::Header, Part::Body, Part::Receipts].into_iter().any(|part| {
        !sound(before, part).without(&doubted(part)).without(&sound(after, part)).is_empty()
    })
}

fn sound_blocks(chain: &Chain, found: &ChainFound, part: Part) -> Numbers {
    let all = match part {
        Part::Body | Part::Receipts => chain.tail..chain.full.min(chain.tip.number + 1),
        _ => chain.numbers(),
    };
    Numbers::from(all).without(found.blocks.parts.get(&part).unwrap_or(&Numbers::default()))
}

/// Items after the state that geth starts from do not count: it writes them again.
fn loses_items(old: &History, before: Seen<'_>, after: Seen<'_>) -> bool {
    let sound = Numbers::from(old.numbers()).without(&before.found.bad_items(old.kind));
    let Some(new) = after.inspection.history(old.kind) else { return !sound.is_empty() };
    let is_afresh = new.id == 0 && new.tables.iter().all(|table| table.indexed() == 0);
    let needed = if is_afresh { sound } else { sound.within(0..new.id) };
    // An item beside a bad one may prove bad itself, so only its place counts.
    !needed.without(&new.numbers().into()).is_empty()
}
