//! The hash scheme's other states: those that a reorg starts from, and all of an archive's.
//!
//! geth takes a state for whole if its root node is stored. Each such state is compared with its
//! neighbour, which is proved in the same way, and only the nodes that differ are read.

use std::ops::Range;

use alloy_primitives::keccak256;
use reknit_chain::{Blocks, Chain, GethState};
use reknit_driver::Error;
use reknit_kv::CancellationToken;
use reknit_sweep::{Defect, Fault, Scheme, StateReader, judge_code};
use reknit_trie::{B256, EMPTY_ROOT_HASH, Item, Kind, children};

use super::rollback::REORG_DEPTH;
use crate::files::{Files, code_of};
use crate::start::rewind::has_root_node;

/// The states on each side of one that tell whether it lies in an archive.
const NEIGHBOURS: usize = 32;
/// Of those, an archive has more than this share even after heavy damage. Any other node has three
/// states for each time that it stopped.
const ARCHIVE_PERCENT: usize = 40;
/// Blocks that are tried before a range is taken not to be an archive's.
const PROBES: u64 = 8;

/// A state, by the first block that has it.
#[derive(Clone, Copy)]
pub struct OldState {
    pub number: u64,
    pub root: B256,
    is_stored: bool,
}

pub struct OldStates<'a> {
    pub files: &'a dyn Files,
    pub chain: &'a Chain,
    /// The block and the root of the state that is checked in full.
    pub proved: (u64, B256),
    pub cancel: &'a CancellationToken,
}

impl OldStates<'_> {
    /// Visits each fault of the states that geth needs among the blocks in `numbers`.
    pub fn check(
        &self,
        numbers: Range<u64>,
        visit: &mut dyn FnMut(OldState, Fault),
    ) -> Result<(), Error> {
        let (proved_block, proved_root) = self.proved;
        let recent = proved_block.saturating_sub(REORG_DEPTH);
        if numbers.end <= recent && !self.may_be_archive(&numbers)? {
            return Ok(());
        }
        let margin = 2 * NEIGHBOURS as u64;
        let all = self.chain.numbers();
        let states = self.states(
            numbers.start.saturating_sub(margin).max(all.start)..all.end.min(numbers.end + margin),
        )?;
        for (index, state) in states.iter().enumerate() {
            if !numbers.contains(&state.number) || state.root == proved_root {
                continue;
            }
            let (older, newer) = (&states[..index], &states[index + 1..]);
            let is_older = state.number < proved_block;
            let is_recent =
                state.is_stored && (newer.first().is_none_or(|next| next.number > recent));
            let may_be_skipped = !state.is_stored && self.chain.profile.may_skip_states;
            if !is_recent && (may_be_skipped || !(is_older && is_archive(older, newer))) {
                continue;
            }
            let neighbour = if is_older {
                newer.iter().find(|own| own.is_stored && own.number < proved_block)
            } else {
                older.iter().rfind(|own| own.is_stored && own.number > proved_block)
            };
            let neighbour = neighbour.map_or(proved_root, |own| own.root);
            compare(self.files, state.root, neighbour, self.cancel, &mut |fault| {
                visit(*state, fault)
            })?;
        }
        Ok(())
    }

    fn may_be_archive(&self, numbers: &Range<u64>) -> Result<bool, Error> {
        let step = (numbers.end - numbers.start).div_ceil(PROBES).max(1);
        let mut stored = 0;
        for number in numbers.clone().step_by(step as usize) {
            stored += self.states(number..number + 1)?.iter().filter(|own| own.is_stored).count();
        }
        Ok(stored >= 2 || numbers.end - numbers.start < PROBES)
    }

    fn states(&self, numbers: Range<u64>) -> Result<Vec<OldState>, Error> {
        let mut blocks = Blocks::in_place(self.files, self.chain, numbers.end);
        let mut states: Vec<OldState> = Vec::new();
        for number in numbers {
            let Some(header) = blocks.canonical_header(number)? else { continue };
            if states.last().is_none_or(|last| last.root != header.root) {
                let is_stored = has_root_node(self.files, header.root)?;
                states.push(OldState { number, root: header.root, is_stored });
            }
        }
        Ok(states)
    }
}

fn is_archive(older: &[OldState], newer: &[OldState]) -> bool {
    let older = &older[older.len().saturating_sub(NEIGHBOURS)..];
    let newer = &newer[..newer.len().min(NEIGHBOURS)];
    let is_dense = |side: &[OldState]| {
        100 * side.iter().filter(|own| own.is_stored).count() >= ARCHIVE_PERCENT * side.len()
    };
    older.len() + newer.len() >= NEIGHBOURS && is_dense(older) && is_dense(newer)
}

/// Visits the faults among the nodes and codes that the state `root` has and `neighbour` lacks.
pub fn compare(
    files: &dyn Files,
    root: B256,
    neighbour: B256,
    cancel: &CancellationToken,
    visit: &mut dyn FnMut(Fault),
) -> Result<(), Error> {
    // Each item comes with the neighbour's items that lie at, above or below its place.
    let mut waiting = vec![(Item::root(root), vec![Item::root(neighbour)])];
    while let Some((item, mut theirs)) = waiting.pop() {
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        while let Some(above) = theirs.iter().position(|own| own.covers(&item) && !own.is_at(&item))
        {
            let opened = children_of(files, &theirs.swap_remove(above))?.unwrap_or_default();
            theirs.extend(opened.into_iter().filter(|own| is_on_one_path(own, &item)));
        }
        if item.hash == EMPTY_ROOT_HASH || theirs.contains(&item) {
            continue;
        }
        if item.kind == Kind::Code {
            judge_code(&code_of(files), item.hash)?
                .into_iter()
                .for_each(|defect| visit(Fault::of_item(&item, defect)));
            continue;
        }
        let Some(below) = children_of(files, &item)? else {
            let is_stored =
                GethState { snapshot: files, scheme: Scheme::Hash }.item(&item)?.is_some();
            let defect = if is_stored { Defect::Wrong } else { Defect::Missing };
            visit(Fault::of_item(&item, defect));
            continue;
        };
        if let Some(same) = theirs.iter().position(|own| own.is_at(&item)) {
            let opened = children_of(files, &theirs.swap_remove(same))?;
            theirs.extend(opened.unwrap_or_default());
        }
        for child in below {
            waiting.push((
                child,
                theirs.iter().copied().filter(|own| is_on_one_path(own, &child)).collect(),
            ));
        }
    }
    Ok(())
}

fn is_on_one_path(a: &Item, b: &Item) -> bool {
    a.is_at(b) || a.covers(b) || b.covers(a)
}

/// None if the node is damaged.
fn children_of(files: &dyn Files, item: &Item) -> Result<Option<Vec<Item>>, Error> {
    let node = GethState { snapshot: files, scheme: Scheme::Hash }
        .item(item)?
        .filter(|node| keccak256(node) == item.hash);
    Ok(node.and_then(|node| children(item, &node).ok()))
}
