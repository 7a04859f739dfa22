//! Finds a history's lost items in the operator's copies. No peer has them.

use std::io;
use std::sync::Arc;

use reknit_chain::{History, ItemReader, root_of_state, state_id};
use reknit_driver::Error;
use reknit_freezer::{Numbers, Replacements, Table};
use reknit_kv::CancellationToken;
use reknit_trie::B256;

use crate::repair::node_copy::NodeCopy;

/// Items that one copy has.
#[derive(Clone)]
struct Found {
    tables: Vec<Table>,
    /// What to add to our number of an item to get the copy's. Each node counts from its own sync.
    shift: i64,
    items: Numbers,
}

/// Where each lost item of one history comes from.
#[derive(Clone, Default)]
pub struct HistoryCopies {
    found: Vec<Found>,
    pub items: Numbers,
    pub bytes: u64,
}

impl HistoryCopies {
    pub fn find(
        history: &History,
        lost: &Numbers,
        copies: &[Arc<NodeCopy>],
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let mut all = Self::default();
        for copy in copies {
            let tables = &copy.ancient.histories[&history.kind];
            let Some(shift) = find_shift(history, lost, copy)? else { continue };
            let mut found = Found { tables: tables.clone(), shift, items: Numbers::default() };
            for run in lost.without(&all.items).runs() {
                let mut reader =
                    ItemReader::new(history.kind, tables, run.end.saturating_add_signed(shift));
                for number in run {
                    if cancel.is_cancelled() {
                        return Err(Error::INTERRUPTED);
                    }
                    let Some(theirs) = number.checked_add_signed(shift) else { continue };
                    if let Some(parts) = reader.whole(theirs)? {
                        all.bytes += parts.iter().map(|part| part.len() as u64).sum::<u64>();
                        found.items.insert(number);
                    }
                }
            }
            all.items.merge(&found.items);
            all.found.push(found);
        }
        Ok(all)
    }

    /// The parts that belong in the table at `position`.
    pub fn replacements(&self, position: usize) -> Replacements {
        let found = self.found.clone();
        Arc::new(move |number: u64| {
            let gone =
                || io::Error::other(format!("the copy of the history's item {number} is gone"));
            let copy = found.iter().find(|own| own.items.contains(number)).ok_or_else(gone)?;
            let mut reader = copy.tables[position].reader(0);
            Ok(reader.get(number.saturating_add_signed(copy.shift))?.ok_or_else(gone)?.to_vec())
        })
    }
}

/// From a state that both histories have: ours, or one at either end of what is lost.
fn find_shift(history: &History, lost: &Numbers, copy: &NodeCopy) -> Result<Option<i64>, Error> {
    let mut anchors: Vec<(u64, Option<B256>)> = vec![(history.id, history.root)];
    let edges = [lost.first(), lost.last_before(history.id).map(|last| last + 1)];
    for id in edges.into_iter().flatten() {
        anchors.push((id, root_of_state(history.kind, &history.tables, id)?));
    }
    let tables = &copy.ancient.histories[&history.kind];
    for (id, root) in anchors {
        let Some(root) = root else { continue };
        let recorded =
            copy.files.as_ref().map(|files| state_id(files, root)).transpose()?.flatten();
        for theirs in recorded.into_iter().chain([id]) {
            if root_of_state(history.kind, tables, theirs)? == Some(root) {
                return Ok(theirs.checked_signed_diff(id));
            }
        }
    }
    Ok(None)
}
