//! Mends the journal: from a copy that has the same one, or else by keeping its sound layers.

use reknit_chain::HistoryKind;
use reknit_driver::Error;
use reknit_kv::{CancellationToken, Snapshot};
use reknit_sweep::Span;

use crate::chain::path_scheme::PathScheme;
use crate::chain::recheck::Recheck;
use crate::chain::report::ChainFound;
use crate::inspect::trie_journal;
use crate::inspect::trie_journal::TrieJournal;
use crate::journal::stored::Journal;
use crate::repair::draft::Draft;
use crate::repair::step::Step;
use crate::task::Task;

/// The state on disk must be mended first, since the journal is proved on top of it. `checked` is
/// what the check saw.
pub async fn mend_journal(draft: &mut Draft, checked: Option<&PathScheme>) -> Result<(), Error> {
    let Some(path) = draft.inspection.path.clone() else { return Ok(()) };
    let mut found = if checked.is_some_and(|checked| checked.has_same_states(&path)) {
        prove(draft, draft.left.doubted_spans.clone(), !draft.left.is_rollback_proved).await?
    } else {
        prove(draft, vec![Span::ALL], true).await?
    };
    let outline = path.journal.clone().unwrap_or_default();
    let sound = match found.wrong_layer {
        Some(first_wrong) => first_wrong,
        None if outline.is_broken => outline.layers.len(),
        None => return keep(draft, found),
    };
    let files = draft.files();
    let own = draft.session.blocking("read journal", move |_| TrieJournal::read(&files)).await?;

    for copy in draft.copies.nodes.clone() {
        let read = move |_: &CancellationToken| {
            let Some(files) = &copy.files else { return Ok(None) };
            let theirs = TrieJournal::read(files)?;
            Ok(theirs.outline(path.disk_root, path.disk_id)?.map(|outline| (theirs, outline)))
        };
        let theirs = draft.session.blocking("read a copy's journal", read).await?;
        let Some((theirs, fitting)) = theirs else { continue };
        let has_our_states = fitting.layers.len() >= sound
            && fitting.layers.iter().zip(&outline.layers[..sound]).all(|(a, b)| a.root == b.root);
        if fitting.is_broken || !has_our_states {
            continue;
        }
        replace(draft, &own, theirs.stored).await?;
        found = prove(draft, vec![Span::ALL], true).await?;
        if found.wrong_layer.is_none() && draft.inspection.mended_start.block > 0 {
            draft.steps.push(Step::RestoreJournal);
            return keep(draft, found);
        }
    }

    // A geth that has discarded the journal has also cut the history that its write buffer needs.
    let has_history = path
        .histories
        .iter()
        .all(|own| own.tables.iter().any(|table| table.indexed() >= outline.id));
    let end = match sound.checked_sub(1) {
        Some(last) if has_history => outline.layers[last].end,
        _ => 0,
    };
    replace(draft, &own, own.stored.cut_at(end)).await?;
    let rewind = Some(draft.inspection.mended_start.rewind).filter(|blocks| *blocks > 0);
    draft.steps.push(Step::CutJournal { rewind });
    // The layers that stay are proved already.
    let found = prove(draft, Vec::new(), true).await?;
    keep(draft, found)
}

/// For when the state on disk is replaced by one that the journal does not build on.
pub fn drop_journal(draft: &mut Draft) -> Result<(), Error> {
    let files = draft.files();
    if TrieJournal::read(&files)?.is_file {
        draft.external.journal = Some(Journal::default());
    }
    // Without the file, geth would read the key.
    if files.get(trie_journal::KEY)?.is_some() {
        draft.put(trie_journal::KEY, &[])?;
    }
    Ok(())
}

async fn replace(draft: &mut Draft, own: &TrieJournal, new: Journal) -> Result<(), Error> {
    if new.size() == 0 {
        drop_journal(draft)?;
    } else if own.is_file {
        draft.external.journal = Some(new);
    } else {
        let mut bytes = Vec::with_capacity(new.size() as usize);
        new.copy_to(&mut bytes)?;
        draft.put(trie_journal::KEY, &bytes)?;
    }
    draft.to_read_back.journal = vec![Span::ALL];
    draft.refresh().await
}

async fn prove(draft: &mut Draft, spans: Vec<Span>, rolls_back: bool) -> Result<ChainFound, Error> {
    let mut others = vec![Task::JournalId];
    if rolls_back {
        others.insert(0, Task::Rollback);
    }
    let recheck = Recheck { journal: spans, others, ..Recheck::default() };
    draft.recheck(&recheck, &draft.inspection.clone()).await
}

/// The rollback may have found a wrong item of the state history.
fn keep(draft: &mut Draft, found: ChainFound) -> Result<(), Error> {
    draft.left.wrong_layer = found.wrong_layer;
    if let Some(faults) = found.histories.get(&HistoryKind::State) {
        draft.left.histories.entry(HistoryKind::State).or_default().merge(faults);
    }
    Ok(())
}
