//! Cuts a check into tasks that between them read every block of every file.

use std::ops::Range;

use reknit_freezer::Table;
use reknit_sweep::{KeyRange, Position, Scheme, Span, keys};
use serde::Serialize;

use crate::chain::ChainSurvey;
use crate::error::Error;
use crate::files::Files;
use crate::survey::State;
use crate::task::{TASKS, Task, shares};

/// Below this, opening its cursors costs a task more than reading them.
const MIN_TASK_BYTES: u64 = 64 << 10;
/// About a second of work, which is the most that an interruption wastes.
const MAX_TASK_BYTES: u64 = 256 << 20;

/// What reading a block or an item of history costs besides its bytes, in bytes.
const ITEM_BYTES: u64 = 1024;

// The time that a stored byte takes, roughly, in multiples of the time for its checksum.
const KEYS_COST: u64 = 4;
const SWEEP_COST: u64 = 12;
const WALK_COST: u64 = 100;
const REHASH_COST: u64 = 48;
/// For a byte of the flat state, if its nodes are looked up one by one.
const COMPARE_COST: u64 = 500;

/// It follows from the files alone, so a resumed check makes the same one.
#[derive(Debug, Serialize)]
pub struct Plan {
    /// Each with its cost.
    pub tasks: Vec<(Task, u64)>,
    /// The cost of the healer's walk; 0 if there is none.
    pub walk_cost: u64,
}

impl Plan {
    /// With `reads_keys` false, the keys outside the state get only their checksums verified.
    pub fn new(files: &dyn Files, state: Option<&State>, reads_keys: bool) -> Self {
        let all_bytes = files.size(&Span::ALL.keys_under(&[]));
        let task_bytes = (all_bytes / TASKS).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES);
        let mut plan = Self { tasks: vec![(Task::Metadata, all_bytes / 100)], walk_cost: 0 };
        let mut add = |task: fn(Span) -> Task, span: Span, cost, ranges: &dyn Fn(Span) -> _| {
            let size = |span| size_of_all(files, ranges(span));
            let slowness = u64::div_ceil(cost, SWEEP_COST * 4);
            let parts = span.split(MIN_TASK_BYTES.max(task_bytes / slowness), size);
            let costed = |(span, bytes): (Span, u64)| (task(span), bytes.saturating_mul(cost));
            plan.tasks.extend(parts.into_iter().map(costed));
        };

        for gap in gaps(&prefixes_read(state)) {
            let keys = |span: Span| vec![span.keys_under(&[])];
            if reads_keys {
                add(Task::Keys, gap, KEYS_COST, &keys);
            } else {
                add(Task::Checksums, gap, 1, &keys);
            }
        }
        let Some(state) = state else { return plan };
        add(Task::Codes, Span::ALL, SWEEP_COST, &|span| vec![span.keys_under(&[keys::CODE])]);
        let flat = |span: Span| match state.flat {
            Some(_) => vec![span.flat_accounts(), span.flat_slots()],
            None => Vec::new(),
        };
        if state.scheme == Scheme::Path {
            let all = |span: Span| [vec![span.account_nodes(), span.storage_nodes()], flat(span)];
            add(Task::Sweep, Span::ALL, SWEEP_COST, &|span| all(span).concat());
            return plan;
        }
        if state.flat.is_some() {
            let cost = if state.can_rehash() { REHASH_COST } else { COMPARE_COST };
            add(Task::Compare, Span::ALL, cost, &flat);
        }
        // Only hashes start beyond ASCII, and half of them do.
        let half_of_nodes = files.size(&KeyRange { from: vec![0x80], to: Vec::new() });
        plan.walk_cost = half_of_nodes.saturating_mul(2 * WALK_COST).max(1);
        plan
    }

    pub fn add_chain(&mut self, files: &dyn Files, survey: &ChainSurvey) -> Result<(), Error> {
        if let Some(chain) = survey.chain.as_ref().filter(|_| survey.checks_chain) {
            self.add_items(
                Task::Blocks,
                chain.numbers(),
                &chain.tables.values().collect::<Vec<_>>(),
            )?;
        }
        if let Some(path) = survey.path.as_ref().filter(|_| survey.checks_chain) {
            for history in &path.histories {
                let task = |start, end| Task::History(history.kind, start, end);
                self.add_items(
                    task,
                    history.numbers(),
                    &history.tables.iter().collect::<Vec<_>>(),
                )?;
            }
            let bytes = path
                .journal
                .as_ref()
                .and_then(|journal| journal.layers.last())
                .map_or(0, |last| last.end);
            self.tasks.push((Task::Journal, bytes as u64 * SWEEP_COST * 8));
        }
        let Some(state) = survey.state.as_ref().filter(|_| survey.checks_state) else {
            return Ok(());
        };
        if let Some(chain) = survey.chain.as_ref().filter(|_| state.scheme == Scheme::Hash) {
            self.add_items(Task::OldStates, chain.numbers(), &[])?;
        }
        if survey.rehashes_flat_base {
            let bytes = size_of_all(files, vec![Span::ALL.flat_accounts(), Span::ALL.flat_slots()]);
            self.tasks
                .extend((0..16).map(|nibble| (Task::FlatHash(nibble), bytes / 16 * REHASH_COST)));
        } else if state.flat_base.is_some() {
            self.tasks.push((Task::FlatBase, 0));
        }
        Ok(())
    }

    fn add_items(
        &mut self,
        task: impl Fn(u64, u64) -> Task,
        numbers: Range<u64>,
        tables: &[&Table],
    ) -> Result<(), Error> {
        let bytes_before = |number| -> Result<u64, Error> {
            tables.iter().map(|table| Ok(table.bytes_before(number)?)).sum()
        };
        let all_bytes: u64 = tables.iter().map(|table| table.bytes()).sum();
        for Range { start, end } in shares(numbers) {
            // A wrong index entry must not throw the estimate far off.
            let bytes = bytes_before(end)?.saturating_sub(bytes_before(start)?).min(all_bytes / 16);
            self.tasks.push((task(start, end), (bytes + (end - start) * ITEM_BYTES) * SWEEP_COST));
        }
        Ok(())
    }
}

fn size_of_all(files: &dyn Files, ranges: Vec<KeyRange>) -> u64 {
    ranges.iter().map(|range| files.size(range)).fold(0, u64::saturating_add)
}

/// The prefixes of which checking the state reads every key, in order.
fn prefixes_read(state: Option<&State>) -> Vec<u8> {
    let Some(state) = state else { return Vec::new() };
    let mut prefixes = vec![keys::CODE];
    if state.scheme == Scheme::Path {
        prefixes.extend([keys::ACCOUNT_NODE, keys::STORAGE_NODE]);
    }
    if state.flat.is_some() {
        prefixes.extend([keys::FLAT_ACCOUNT, keys::FLAT_SLOT]);
    }
    prefixes.sort_unstable();
    prefixes
}

/// The keys that start with none of `prefixes`, as spans of the whole key space. Each reaches a
/// little into the prefixes beside it, so that no key of an odd length falls between them.
fn gaps(prefixes: &[u8]) -> Vec<Span> {
    let starting_with = |prefix: u8, mut position: Position| {
        position.account[0] = prefix;
        position
    };
    let firsts = prefixes.iter().map(|prefix| starting_with(*prefix, Position::MAX));
    let lasts = prefixes.iter().map(|prefix| starting_with(prefix - 1, Position::MAX));
    let firsts = [Position::MIN].into_iter().chain(firsts);
    firsts.zip(lasts.chain([Position::MAX])).map(|(first, last)| Span { first, last }).collect()
}
