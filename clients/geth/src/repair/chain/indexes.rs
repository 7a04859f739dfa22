//! Has geth build its damaged indexes again.

use std::sync::Arc;

use reknit_chain::{HistoryKind, Index, IndexSums};
use reknit_driver::Error;
use reknit_kv::Snapshot;
use reknit_sweep::{Position, Span};

use crate::chain::recheck::Recheck;
use crate::check::diagnosis::CheckedContents;
use crate::repair::draft::Draft;
use crate::repair::losses;
use crate::repair::losses::OLD_LOG_INDEX_MARKER;
use crate::task::Task;

/// The first bytes of the indexes' keys.
const FIRST_BYTES: [(u8, u8); 3] = [(b'S', b'S'), (b'f', b'f'), (b'l', b'm')];

/// The indexes are judged last, by the mended blocks.
pub async fn reset_indexes(
    draft: &mut Draft,
    checked: &CheckedContents,
    is_state_whole: bool,
) -> Result<(), Error> {
    let mut recheck = Recheck::default();
    if !draft.inspection.indexes.claims_no_more_than(&checked.inspection.indexes) {
        draft.left.sums = IndexSums::default();
        recheck
            .others
            .extend(FIRST_BYTES.map(|(first, last)| Task::Keys(keys_between(first, last))));
        recheck.blocks = draft.inspection.indexes.blocks();
        recheck.histories.insert(HistoryKind::State, draft.inspection.indexes.items());
    }
    let has_new_flat_state = draft.left.flat_hashes.is_empty() || draft.state.written.flat > 0;
    if draft.inspection.rehashes_flat_base && draft.inspection.checks_state && has_new_flat_state {
        recheck.others.extend((0..16).map(Task::FlatHash));
    }
    let found = recheck
        .run(&draft.session, Arc::new(draft.files()), &draft.inspection, &draft.left.sums)
        .await?;
    draft.left.sums = found.sums;
    draft.left.flat_hashes.extend(found.flat_hashes);
    draft.conclude().await?;

    let files = draft.files();
    draft.reset.extend(&draft.left.indexes);
    draft.reset.extend(losses::unproved_indexes(&files, checked));
    let mut reset = std::mem::take(&mut draft.reset);
    // geth would wipe the flat state, which a later repair of the trie needs.
    if !is_state_whole {
        reset.remove(&Index::FlatState);
    }
    // geth would stop at the damaged item, and then serve none of the states that it serves now.
    for kind in HistoryKind::ALL {
        if !draft.left.bad_items(kind).is_empty() {
            reset.remove(&Index::of_history(kind));
        }
    }
    for index in reset.clone() {
        let (marker, value) = index.reset();
        if files.get(marker)?.is_some() {
            draft.put(marker, value)?;
        } else if !(index == Index::FlatState && losses::has_flat_values(&files)?) {
            // A flat state that has lost its marker is built again too, and the plan must say so.
            reset.remove(&index);
        }
    }
    if losses::are_spoilt(checked, &[b"B", b"iB"]) && files.get(OLD_LOG_INDEX_MARKER)?.is_some() {
        draft.put(OLD_LOG_INDEX_MARKER, &[])?;
        reset.insert(Index::Logs);
    }
    draft.reset = reset;
    Ok(())
}

/// It starts a little before `first`, since a short key sorts before the position that it begins.
fn keys_between(first: u8, last: u8) -> Span {
    let after = |byte: u8| {
        let mut position = Position::MAX;
        position.account[0] = byte;
        position
    };
    Span { first: after(first - 1), last: after(last) }
}
