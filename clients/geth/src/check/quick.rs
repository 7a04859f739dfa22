//! The tasks of a quick check: the ends of the chain and of the histories, the root node, and for a
//! repair whatever the damaged files may have held.

use std::ops::Range;

use reknit_chain::{BlockId, Blocks, Chain, GethState, History, Part, keys, state_keys};
use reknit_driver::{Error, Focus, Setup};
use reknit_ethereum::{LOST_BY_HASH, SWEPT, lost_spans};
use reknit_freezer::{Numbers, Table};
use reknit_kv::{KeyRange, KeyRanges};
use reknit_sweep::{Column, Scheme, Span};

use crate::chain::inspection::ChainInspection;
use crate::chain::path_scheme::PathScheme;
use crate::files::Files;
use crate::inspect::state::State;
use crate::surroundings::JOURNAL_FILE;
use crate::task::{Task, shares};

/// The blocks and items on each side of an end, or of a wrong entry of an index, that are read.
const MARGIN: u64 = 8;
/// About a second of work.
const SWEEP_BYTES: u64 = 32 << 20;
/// What is kept under the number of a block, until that is frozen.
const PARTS_BY_NUMBER: [Part; 6] =
    [Part::Header, Part::Body, Part::Receipts, Part::AccessList, Part::Blobs, Part::BorReceipts];

/// None unless the check is quick. It fails if a repair needs a full check.
pub fn find_focus(
    files: &dyn Files,
    setup: &Setup,
    chain: Option<&ChainInspection>,
) -> Result<Option<Focus>, Error> {
    let Some(mut focus) = Focus::find(setup, files.database())? else { return Ok(None) };
    for name in focus.suspects.clone() {
        let is_read = chain.is_some_and(|chain| {
            let mut tables = files.ancient().tables();
            let has_journal = chain.path.as_ref().is_some_and(|path| path.journal.is_some());
            name == JOURNAL_FILE && has_journal
                || tables.any(|table| table.layout().has_file(&name))
        });
        if is_read {
            focus.add_read_file(&name);
        }
    }
    if focus.is_repair && chain.is_some_and(|chain| chain.has_sync_flag) {
        return Err(Error::needs_full_check(
            "only a whole state shows that no snap sync is running",
        ));
    }
    let lost = focus.lost(0);
    if !lost.is_empty() {
        let Some(state) = chain.and_then(|chain| chain.state.as_ref()) else {
            return Err(Error::needs_full_check("keys are lost, and no state was found"));
        };
        if state.scheme == Scheme::Hash {
            return Err(Error::needs_full_check(LOST_BY_HASH));
        }
        if state.flat_base.is_some() || lost.overlaps_prefix(b"Snapshot") {
            return Err(Error::needs_full_check(
                "the flat state may not be the one that geth expects",
            ));
        }
    }
    Ok(Some(focus))
}

pub fn tasks(
    files: &dyn Files,
    state: Option<&State>,
    inspection: &ChainInspection,
    focus: &Focus,
) -> Result<Vec<Task>, Error> {
    let mut tasks: Vec<Task> = Vec::new();
    if inspection.checks_chain {
        let plan = ItemPlan { focus };
        if let Some(chain) = &inspection.chain {
            let blocks = plan.blocks(files, chain, inspection.mended_start.block)?;
            tasks.extend(ranges(&blocks).map(|range| Task::Blocks(range.start, range.end)));
        }
        let undone = if inspection.start.rolls_back { inspection.start.rewind } else { 0 };
        for history in inspection.histories() {
            let items = plan.items(history, undone)?;
            tasks.extend(ranges(&items).map(|own| Task::History(history.kind, own.start, own.end)));
        }
        if let Some(path) = &inspection.path {
            tasks.extend(journal_tasks(path, focus, inspection.start.rolls_back));
        }
    }
    if let Some(state) = state.filter(|state| state.scheme == Scheme::Path) {
        tasks.extend(sweeps(files, state, focus.lost(0))?);
    }
    Ok(tasks)
}

fn ranges(numbers: &Numbers) -> impl Iterator<Item = Range<u64>> {
    numbers.runs().flat_map(shares)
}

/// The layers of a broken journal are proved, so that a repair keeps only sound ones.
fn journal_tasks(path: &PathScheme, focus: &Focus, rolls_back: bool) -> Vec<Task> {
    let mut tasks = vec![Task::JournalId];
    if rolls_back {
        tasks.push(Task::Rollback);
    }
    if let Some(journal) = &path.journal
        && (focus.suspects.contains(JOURNAL_FILE) || focus.is_repair && journal.is_broken)
    {
        let spans = journal.split(Span::ALL);
        tasks.extend(spans.into_iter().map(|(span, _)| Task::Journal(span)));
        tasks.push(Task::JournalCodes);
    }
    tasks
}

fn sweeps(files: &dyn Files, state: &State, lost: &KeyRanges) -> Result<Vec<Task>, Error> {
    let reader = &GethState { snapshot: files, scheme: Scheme::Path };
    let keys_of = |column: Column, keys: &KeyRange| keys.with_prefix(&[state_keys::prefix(column)]);
    let spans = lost_spans(reader, state.flat.as_ref().map(|flat| &flat.extent), lost, keys_of)?;
    let size =
        |span| SWEPT.iter().map(|column| files.size(&state_keys::range(*column, span))).sum();
    let parts = spans.into_iter().flat_map(|span| span.split(SWEEP_BYTES, size));
    Ok(parts.map(|(span, _)| Task::Sweep(span)).collect())
}

/// Chooses the blocks and the items of history to read.
struct ItemPlan<'a> {
    focus: &'a Focus,
}

impl ItemPlan<'_> {
    /// `start` is the block that geth will start from.
    fn blocks(&self, files: &dyn Files, chain: &Chain, start: u64) -> Result<Numbers, Error> {
        let mut blocks = Numbers::default();
        for end in [chain.frozen, start, chain.head.number, chain.tip.number] {
            blocks.insert_range(with_margins(end..end + 1));
        }
        for (part, table) in &chain.tables {
            let has_flaw = chain.flaws.contains_key(part);
            blocks.merge(&self.suspect_items(table, chain.items_of(*part), has_flaw)?);
        }
        let lost = self.focus.lost(0);
        if !lost.is_empty() {
            add_lost_blocks(files, chain, lost, &mut blocks)?;
        }
        Ok(blocks.within(chain.numbers()))
    }

    /// `undone` is how many of the newest items geth will roll back.
    fn items(&self, history: &History, undone: u64) -> Result<Numbers, Error> {
        let all = history.numbers();
        // The key of a state's id has only its root in it. An index of the history may be reset only
        // if geth can build it again from every item.
        if [b"L", b"m"].iter().any(|prefix| self.focus.lost(0).overlaps_prefix(*prefix)) {
            return Ok(all.into());
        }
        let mut items = Numbers::from(all.end.saturating_sub(undone + MARGIN)..all.end);
        for (table, flaw) in history.tables.iter().zip(&history.flaws) {
            items.merge(&self.suspect_items(table, all.clone(), flaw.is_some())?);
        }
        Ok(items.within(all))
    }

    /// The items in a suspect data file, and for a repair those around wrong entries of the index.
    fn suspect_items(
        &self,
        table: &Table,
        all: Range<u64>,
        has_flaw: bool,
    ) -> Result<Numbers, Error> {
        let mut items = Numbers::default();
        let mut is_doubted = self.focus.is_repair && (has_flaw || !table.opens_up_to(all.end)?);
        for name in self.focus.suspects.iter().filter(|name| table.layout().has_file(name)) {
            items.merge(&table.items_in(name, all.clone())?);
            is_doubted = true;
        }
        if is_doubted {
            for run in table.misplaced_items(all)?.runs() {
                items.insert_range(with_margins(run));
            }
        }
        Ok(items)
    }
}

fn with_margins(numbers: Range<u64>) -> Range<u64> {
    numbers.start.saturating_sub(MARGIN)..numbers.end + MARGIN
}

/// Adds each block of which the key-value store may have lost a part.
fn add_lost_blocks(
    files: &dyn Files,
    chain: &Chain,
    lost: &KeyRanges,
    blocks: &mut Numbers,
) -> Result<(), Error> {
    let end = chain.tip.number + 1;
    for part in PARTS_BY_NUMBER {
        if !lost.overlaps(&keys::of_heights(part, 0..end)) {
            continue;
        }
        // The genesis stays in the key-value store.
        for number in (chain.frozen..end).chain([0]) {
            if lost.overlaps(&keys::of_heights(part, number..number + 1)) {
                blocks.insert_range(with_margins(number..number + 1));
            }
        }
    }
    if lost.overlaps_prefix(b"H") {
        let stored = &mut Blocks::in_place(files, chain, end);
        for number in chain.numbers() {
            let key_of = |hash| keys::of(Part::Number, BlockId { number, hash });
            if stored.canonical(number)?.is_none_or(|hash| lost.contains(&key_of(hash))) {
                blocks.insert(number);
            }
        }
    }
    Ok(())
}
