//! Mends the path scheme's histories.
//!
//! A lost item comes from a copy. Without one it is left blank, since geth only counts the items
//! when it starts. Readable items before it are given up only on request.

use std::sync::Arc;

use reknit_chain::{
    History, HistoryFaults, HistoryKind, Index, ItemReader, keys, root_of_state, trie_node_sizes,
};
use reknit_driver::{Discard, Error};
use reknit_freezer::{Numbers, Rewrite, Table};
use reknit_kv::{CancellationToken, Snapshot};

use super::history_copy::HistoryCopies;
use crate::chain::recheck::Recheck;
use crate::files::Files;
use crate::repair::draft::Draft;
use crate::repair::step::Step;
use crate::task::Task;

/// A rollback ends at the first wrong item, so each round may bring one more to light.
const MAX_ROUNDS: usize = 16;

/// `checked` are the histories as the check saw them, before the state or the journal changed.
pub async fn mend_histories(draft: &mut Draft, checked: &[History]) -> Result<(), Error> {
    // The sign that geth keeps it may be the very damage that is about to be mended.
    if draft.inspection.history(HistoryKind::TrieNode).is_some() {
        Arc::make_mut(&mut draft.state.files).surroundings_mut().keeps_trie_nodes = true;
    }
    for history in draft.inspection.histories().to_vec() {
        let before = checked.iter().find(|own| own.kind == history.kind);
        let mut faults = draft.left.histories.remove(&history.kind).unwrap_or_default();
        if before.is_none_or(|own| (own.id, own.root) != (history.id, history.root)) {
            let mut unseen = Numbers::from(history.numbers())
                .without(&before.map_or(0..0, History::numbers).into());
            unseen.merge(&faults.items());
            unseen.merge(&faults.state_ids);
            unseen.insert(history.id.saturating_sub(1));
            faults = recheck(draft, history.kind, unseen, None).await?;
        }
        if history.has_gap()
            || !faults.items().is_empty()
            || history.flaws.iter().any(Option::is_some)
        {
            faults = mend_items(draft, history.clone(), faults).await?;
        }
        mend_state_ids(draft, history.kind, &mut faults).await?;
        draft.left.histories.insert(history.kind, faults);
    }
    Ok(())
}

/// Checks items and their neighbours, in the preview or else in `guessed`.
async fn recheck(
    draft: &mut Draft,
    kind: HistoryKind,
    items: Numbers,
    guessed: Option<&History>,
) -> Result<HistoryFaults, Error> {
    let mut widened = Numbers::default();
    items.runs().for_each(|run| widened.insert_range(run.start.saturating_sub(1)..run.end + 1));
    let mut recheck = Recheck { histories: [(kind, widened)].into(), ..Recheck::default() };
    if kind == HistoryKind::State {
        recheck.others.push(Task::Rollback);
    }
    let mut inspection = draft.inspection.clone();
    if let Some((path, guessed)) = inspection.path.as_mut().zip(guessed) {
        path.histories
            .iter_mut()
            .filter(|own| own.kind == kind)
            .for_each(|own| *own = guessed.clone());
    }
    Ok(draft.recheck(&recheck, &inspection).await?.histories.remove(&kind).unwrap_or_default())
}

/// Gives the faults that are left.
async fn mend_items(
    draft: &mut Draft,
    mut history: History,
    faults: HistoryFaults,
) -> Result<HistoryFaults, Error> {
    let kind = history.kind;
    // Items that all come after the state are of no use to geth, but they can be read.
    if history.tail > history.id
        && history.end > history.tail
        && !draft.may_give_up(Discard::History)
    {
        return Ok(faults);
    }
    let mut faults = salvage(draft, &mut history, faults).await?;
    let steps = draft.steps.len();
    let mut left = faults.clone();
    for _ in 0..MAX_ROUNDS {
        draft.steps.truncate(steps);
        let items = plan_tables(draft, &history, &faults).await?;
        draft.refresh().await?;
        left = recheck(draft, kind, items, None).await?;
        let known = faults.clone();
        faults.tables.iter_mut().zip(&left.tables).for_each(|(all, new)| all.merge(new));
        if faults == known {
            break;
        }
    }
    Ok(left)
}

/// Finds what the indexes have lost, and keeps each guess that a check bears out.
async fn salvage(
    draft: &mut Draft,
    history: &mut History,
    mut faults: HistoryFaults,
) -> Result<HistoryFaults, Error> {
    // After a crash the files go on beyond the state, and a search from their end must know that.
    let longest = history.tables.iter().map(Table::indexed).max().unwrap_or(0);
    let reach = history.needed().start..history.id.max(longest);
    for (table, lost) in history.tables.iter().zip(&mut faults.tables) {
        lost.insert_range(history.end.max(reach.start)..history.id);
        lost.insert_range(table.indexed().max(reach.start)..reach.end);
    }
    history.end = history.end.max(history.id);
    let (mut guessed, lost) = (history.clone(), faults.clone());
    let folder = draft.session.workspace.unfinished();
    let guess = move |cancel: &CancellationToken| {
        for (position, lost) in lost.tables.iter().enumerate().take(guessed.tables.len()) {
            let lost = lost.within(reach.clone());
            if lost.is_empty() {
                continue;
            }
            let scratch = tempfile::tempfile_in(&folder).map_err(Error::io(&folder))?;
            let headers = guessed.tables[0].clone();
            let mut headers = headers.reader(reach.end);
            // Only the history of trie nodes has tables whose items do not state their sizes.
            let size_of = &mut |number: u64| {
                Ok(headers.get(number)?.and_then(trie_node_sizes).map(|sizes| sizes[position - 1]))
            };
            guessed.tables[position] =
                guessed.tables[position].salvage(&lost, reach.clone(), scratch, size_of, cancel)?;
        }
        Ok(guessed)
    };
    *history = draft.session.blocking("salvage history", guess).await?;
    let mut doubted = faults.items();
    doubted.merge(&faults.state_ids);
    let faults = recheck(draft, history.kind, doubted, Some(history)).await?;
    for (table, wrong) in history.tables.iter_mut().zip(&faults.tables) {
        table.reject(wrong, history.tail);
    }
    Ok(faults)
}

/// Gives the items to check in the preview.
async fn plan_tables(
    draft: &mut Draft,
    history: &History,
    faults: &HistoryFaults,
) -> Result<Numbers, Error> {
    let needed = history.needed();
    let lost = faults.items().within(needed.clone());
    let (own, wanted, nodes) = (history.clone(), lost.clone(), draft.copies.nodes.clone());
    let find = move |cancel: &CancellationToken| HistoryCopies::find(&own, &wanted, &nodes, cancel);
    let copies = draft.session.blocking("find history", find).await?;
    let left = lost.without(&copies.items);

    // What is left of a damaged item can still be read, and a copy may yet give the rest.
    let has_data = history.tables.iter().any(|table| table.bytes() > 0);
    let mut tail = needed.start;
    if let Some(last) = left.last_before(needed.end)
        && (!has_data || draft.may_give_up(Discard::History))
    {
        tail = last + 1;
    }
    let is_trimmed = tail != history.tail;
    let mut to_check = lost.clone();
    to_check.merge(&faults.state_ids);
    let mut rewrites = Vec::new();
    for (position, table) in history.tables.iter().enumerate() {
        let replaced = faults.tables[position].without(&left).within(tail..needed.end);
        let rewrite =
            Rewrite::plan(table, tail..needed.end, &replaced, copies.replacements(position))?;
        let (salvaged, blanks) = (table.salvaged(tail), rewrite.blanks());
        let has_news =
            salvaged + blanks > 0 || !replaced.is_empty() || history.flaws[position].is_some();
        if has_news || is_trimmed || table.tail() != tail || table.indexed() < needed.end {
            if salvaged + blanks > 0 || !is_trimmed && replaced.is_empty() {
                draft.steps.push(Step::RewriteTable {
                    table: table.layout().name,
                    salvaged,
                    blanks,
                });
            }
            to_check.merge(&rewrite.to_read_back());
            rewrites.push((position, rewrite));
        }
    }
    draft.external.histories.insert(history.kind, rewrites);
    *draft.external.replaced_history_bytes.entry(history.kind).or_default() += copies.bytes;
    if !copies.items.is_empty() {
        draft.steps.push(Step::RestoreHistory { history: history.kind, count: copies.items.len() });
    }
    if is_trimmed {
        let dropped = if has_data { tail.saturating_sub(history.tail) } else { 0 };
        note_trim(draft, history.kind, needed.end - tail, dropped)?;
    }
    Ok(to_check)
}

fn note_trim(
    draft: &mut Draft,
    history: HistoryKind,
    kept: u64,
    dropped: u64,
) -> Result<(), Error> {
    // geth's indexer goes on from its marker, and sticks if that item is gone.
    let index = Index::of_history(history);
    let is_archive = draft.files().get(index.reset().0)?.is_some();
    if is_archive {
        draft.reset.insert(index);
    }
    draft.steps.push(Step::TrimHistory { history, kept, dropped, is_archive });
    Ok(())
}

async fn mend_state_ids(
    draft: &mut Draft,
    kind: HistoryKind,
    faults: &mut HistoryFaults,
) -> Result<(), Error> {
    if faults.state_ids.is_empty() {
        return Ok(());
    }
    let Some(history) = draft.inspection.history(kind) else { return Ok(()) };
    let (tables, ids, patch) =
        (history.tables.clone(), faults.state_ids.clone(), draft.state.patch.clone());
    let write = move |_: &CancellationToken| {
        for id in ids.runs().flatten() {
            let leaving = ItemReader::new(kind, &tables, 0).transition(id)?.map(|step| step.parent);
            if let Some(root) = leaving.or(root_of_state(kind, &tables, id)?) {
                patch.put(&keys::state_id(root), &id.to_be_bytes())?;
            }
        }
        Ok(())
    };
    draft.session.blocking("write state ids", write).await?;
    draft.steps.push(Step::WriteStateIds { count: faults.state_ids.len() });
    draft.refresh().await?;
    let mut doubted = faults.items();
    doubted.merge(&faults.state_ids);
    *faults = recheck(draft, kind, doubted, None).await?;
    Ok(())
}

/// Empties the histories, for a state that they do not lead to. It then has the id 0.
pub fn start_histories_afresh(draft: &mut Draft) -> Result<(), Error> {
    draft.put(keys::DISK_STATE_ID, &0_u64.to_be_bytes())?;
    for (kind, tables) in draft.files().ancient().histories.clone() {
        if tables.iter().all(Table::is_unused) {
            continue;
        }
        let mut rewrites = Vec::new();
        for (position, table) in tables.iter().enumerate() {
            let nothing = Arc::new(|_| Ok(Vec::new()));
            rewrites.push((position, Rewrite::plan(table, 0..0, &Numbers::default(), nothing)?));
        }
        draft.external.histories.insert(kind, rewrites);
        draft.left.histories.remove(&kind);
        note_trim(draft, kind, 0, tables[0].indexed().saturating_sub(tables[0].tail()))?;
    }
    Ok(())
}
