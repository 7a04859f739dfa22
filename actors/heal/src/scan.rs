//! Reads one chunk of a level, and gathers what its nodes refer to.

use std::sync::Arc;

use reknit_kv::CancellationToken;
use reknit_trie::{Item, Kind, children, for_each_child};

use crate::diff::{Difference, OldSide};
use crate::error::Error;
use crate::estimate::Shape;
use crate::lists::{Blocks, Entry, Page};
use crate::store::{Held, NodeStore};

/// A reader hands back the rest of its chunk once it has gathered this much. Near the top of a
/// trie every node has sixteen children, and all readers together would hold hundreds of MB.
const MAX_GATHERED_BYTES: usize = 2 << 20;
/// Or this many holes, which the walker copies and sorts.
const MAX_GATHERED_HOLES: usize = 1024;
/// Sorted records in one read, over which the store spreads the cost of finding its place.
const SORTED_RECORDS_PER_READ: usize = 6;

/// Queue records of one level, for one reader.
pub(crate) struct Chunk {
    pub store: Arc<dyn NodeStore>,
    pub records: Vec<Page>,
    pub block_len: usize,
}

/// What a reader found in the first `records_read` records of its chunk.
pub(crate) struct Scan {
    pub records_read: usize,
    pub nodes_read: u64,
    pub shape: Shape,
    /// The next level, but for `skippable`.
    pub children: Blocks,
    /// Storage roots, code, and what a diff can't compare. Only the walker may skip them.
    pub skippable: Vec<Item>,
    pub holes: Vec<(Entry, Held<()>)>,
    /// The sound entries that had a base.
    pub compared: Vec<Item>,
    pub unreadable_base: Option<Item>,
}

impl Scan {
    fn is_full(&self) -> bool {
        self.children.bytes() + size_of_val(&self.skippable[..]) > MAX_GATHERED_BYTES
            || self.holes.len() > MAX_GATHERED_HOLES
    }
}

impl Chunk {
    /// Reads at least one record, and stops early once `cancel` is cancelled.
    pub fn scan(&self, cancel: &CancellationToken) -> Result<Scan, Error> {
        let mut scan = Scan {
            records_read: 0,
            nodes_read: 0,
            shape: Shape::default(),
            children: Blocks::new(self.block_len),
            skippable: Vec::new(),
            holes: Vec::new(),
            compared: Vec::new(),
            unreadable_base: None,
        };
        let mut items = Vec::new();
        let mut entries = Vec::new();
        let per_read = if self.store.sorts_levels() { SORTED_RECORDS_PER_READ } else { 1 };
        for records in self.records.chunks(per_read) {
            entries.clear();
            for record in records {
                record.block.decode_into(&mut entries)?;
            }
            items.clear();
            items.extend(entries.iter().map(|entry| entry.item));
            self.store
                .check_each(&items, |index, held| self.visit(&entries[index], held, &mut scan))?;
            scan.records_read += records.len();
            if scan.is_full() || cancel.is_cancelled() {
                break;
            }
        }
        Ok(scan)
    }

    #[inline]
    fn visit(&self, entry: &Entry, held: Held<&[u8]>, scan: &mut Scan) -> Result<(), Error> {
        scan.nodes_read +=
            u64::from(!matches!(held, Held::Missing) && entry.item.kind == Kind::Node);
        match held {
            Held::Missing => scan.holes.push((*entry, Held::Missing)),
            Held::Corrupt => scan.holes.push((*entry, Held::Corrupt)),
            Held::Sound(value) => {
                let is_diff = entry.base.is_some();
                let expanded = expand(&*self.store, entry, value, |child| {
                    if child.base.is_none() && (is_diff || child.item.hangs_from_account()) {
                        scan.skippable.push(child.item);
                    } else {
                        scan.shape.found(&child.item);
                        scan.children.push(&child);
                    }
                })?;
                scan.shape.done(&entry.item, expanded.is_account);
                if is_diff {
                    scan.nodes_read += expanded.old_nodes_read;
                    scan.unreadable_base = scan.unreadable_base.or(expanded.unreadable_base);
                    scan.compared.push(entry.item);
                }
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Expanded {
    pub is_account: bool,
    pub old_nodes_read: u64,
    /// A node of the old root that the comparison needed, and that is a hole.
    pub unreadable_base: Option<Item>,
}

/// Calls `visit` with the entries that follow from `entry`, whose sound value is `value`.
///
/// Those are all its children; or, if it has a base, only the children that changed. Of those,
/// the ones with nothing to compare with have no base.
#[inline]
pub(crate) fn expand(
    store: &dyn NodeStore,
    entry: &Entry,
    value: &[u8],
    mut visit: impl FnMut(Entry),
) -> Result<Expanded, Error> {
    let malformed = Error::malformed(&entry.item);
    let mut expanded = Expanded::default();
    let Some(base) = entry.base else {
        let account = for_each_child(&entry.item, value, |child| visit(child.into()));
        expanded.is_account = account.map_err(malformed)?.is_some();
        return Ok(expanded);
    };
    let mut old = OldSide::new(store, &entry.item, base);
    for item in children(&entry.item, value).map_err(malformed)? {
        match old.compare(&item)? {
            Difference::None => {}
            Difference::Changed(base) => visit(Entry { item, base: Some(base) }),
            Difference::New => visit(item.into()),
            Difference::Unknown(hole) => {
                expanded.unreadable_base = Some(hole);
                visit(item.into());
            }
        }
    }
    expanded.old_nodes_read = old.reads();
    Ok(expanded)
}
