//! Cuts a check into tasks that between them read every block of every file.

use std::ops::Range;

use reknit_chain::state_keys;
use reknit_driver::Error;
use reknit_freezer::Table;
use reknit_kv::KeyRange;
use reknit_sweep::{Column, Position, Scheme, Span};

use crate::chain::inspection::ChainInspection;
use crate::chain::path_scheme::PathScheme;
use crate::files::Files;
use crate::inspect::state::State;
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
const WALK_COST: u64 = 10;
const REHASH_COST: u64 = 36;
/// For a byte of the flat state, if its nodes are looked up one by one.
const COMPARE_COST: u64 = 500;

const NODE_COLUMNS: [Column; 2] = [Column::AccountNodes, Column::StorageNodes];
const FLAT_COLUMNS: [Column; 2] = [Column::Accounts, Column::Slots];

/// The tasks of one check, each with its cost.
pub struct TaskList {
    pub tasks: Vec<(Task, u64)>,
    /// The cost of the hash scheme's descent; 0 if there is none.
    pub walk_cost: u64,
}

impl TaskList {
    /// With `reads_keys` false, the keys outside the state get only their checksums verified.
    pub fn new(files: &dyn Files, state: Option<&State>, reads_keys: bool) -> Self {
        let all_bytes = files.size(&Span::ALL.keys());
        let task_bytes = (all_bytes / TASKS).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES);
        let mut list = Self { tasks: vec![(Task::Metadata, all_bytes / 100)], walk_cost: 0 };
        let mut add = |task: fn(Span) -> Task, span: Span, cost, ranges: &dyn Fn(Span) -> _| {
            let size = |span| size_of_all(files, ranges(span));
            let slowness = u64::div_ceil(cost, SWEEP_COST * 4);
            let parts = span.split(MIN_TASK_BYTES.max(task_bytes / slowness), size);
            let costed = |(span, bytes): (Span, u64)| (task(span), bytes.saturating_mul(cost));
            list.tasks.extend(parts.into_iter().map(costed));
        };

        let keys = |span: Span| vec![span.keys()];
        if state.is_some_and(|state| state.scheme == Scheme::Hash) {
            // Its nodes lie under every prefix.
            add(Task::Outline, Span::ALL, SWEEP_COST, &keys);
        } else {
            for gap in gaps(&prefixes_read(state)) {
                if reads_keys {
                    add(Task::Keys, gap, KEYS_COST, &keys);
                } else {
                    add(Task::Checksums, gap, 1, &keys);
                }
            }
        }
        let Some(state) = state else { return list };
        add(Task::Codes, Span::ALL, SWEEP_COST, &|span| key_ranges(&[Column::Codes], span));
        let flat: &[Column] = if state.flat.is_some() { &FLAT_COLUMNS } else { &[] };
        if state.scheme == Scheme::Path {
            let columns = [&NODE_COLUMNS, flat].concat();
            add(Task::Sweep, Span::ALL, SWEEP_COST, &|span| key_ranges(&columns, span));
            return list;
        }
        if state.flat.is_some() {
            let cost = if state.can_rehash() { REHASH_COST } else { COMPARE_COST };
            add(Task::Compare, Span::ALL, cost, &|span| key_ranges(flat, span));
        }
        // Only hashes start beyond ASCII, and half of them do.
        let half_of_nodes = files.size(&KeyRange { from: vec![0x80], to: Vec::new() });
        list.walk_cost = half_of_nodes.saturating_mul(2 * WALK_COST).max(1);
        list
    }

    pub fn add_chain(
        &mut self,
        files: &dyn Files,
        inspection: &ChainInspection,
    ) -> Result<(), Error> {
        if inspection.checks_chain
            && let Some(chain) = &inspection.chain
        {
            self.add_items(
                Task::Blocks,
                chain.numbers(),
                &chain.tables.values().collect::<Vec<_>>(),
            )?;
        }
        if inspection.checks_chain
            && let Some(path) = &inspection.path
        {
            for history in &path.histories {
                let task = |start, end| Task::History(history.kind, start, end);
                self.add_items(
                    task,
                    history.numbers(),
                    &history.tables.iter().collect::<Vec<_>>(),
                )?;
            }
            self.add_journal(path);
        }
        if !inspection.checks_state {
            return Ok(());
        }
        let Some(state) = &inspection.state else { return Ok(()) };
        if state.scheme == Scheme::Hash
            && let Some(chain) = &inspection.chain
        {
            self.add_items(Task::OldStates, chain.numbers(), &[])?;
        }
        if inspection.rehashes_flat_base {
            let bytes = size_of_all(files, key_ranges(&FLAT_COLUMNS, Span::ALL));
            self.tasks
                .extend((0..16).map(|nibble| (Task::FlatHash(nibble), bytes / 16 * REHASH_COST)));
        } else if state.flat_base.is_some() {
            self.tasks.push((Task::FlatBase, 0));
        }
        Ok(())
    }

    /// These tasks come first, while the page cache still has the journal from its scan. The
    /// rollback leads, since it cannot be cut up.
    fn add_journal(&mut self, path: &PathScheme) {
        let spans = path.journal.as_ref().map_or(Vec::new(), |journal| journal.split(Span::ALL));
        let bytes: u64 = spans.iter().map(|(_, bytes)| bytes).sum();
        let mut tasks = vec![(Task::Rollback, bytes * SWEEP_COST)];
        if !spans.is_empty() {
            tasks.extend([(Task::JournalId, 0), (Task::JournalCodes, 0)]);
        }
        let proof = |(span, bytes): (Span, u64)| (Task::Journal(span), bytes * SWEEP_COST * 2);
        tasks.extend(spans.into_iter().map(proof));
        self.tasks.splice(..0, tasks);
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

fn key_ranges(columns: &[Column], span: Span) -> Vec<KeyRange> {
    columns.iter().map(|column| state_keys::range(*column, span)).collect()
}

fn size_of_all(files: &dyn Files, ranges: Vec<KeyRange>) -> u64 {
    ranges.iter().map(|range| files.size(range)).fold(0, u64::saturating_add)
}

/// The prefixes of which checking the path scheme reads every key, in order.
fn prefixes_read(state: Option<&State>) -> Vec<u8> {
    let Some(state) = state else { return Vec::new() };
    let mut prefixes = vec![state_keys::CODE, state_keys::ACCOUNT_NODE, state_keys::STORAGE_NODE];
    if state.flat.is_some() {
        prefixes.extend([state_keys::FLAT_ACCOUNT, state_keys::FLAT_SLOT]);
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
