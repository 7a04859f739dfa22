//! Reads one chunk of a level, and gathers what its nodes refer to.

use std::sync::Arc;

use crate::block::{Blocks, Entry};
use crate::diff::{Difference, OldSide};
use crate::error::Error;
use crate::item::{Item, Kind};
use crate::ledger::Stored;
use crate::progress::Shape;
use crate::store::{Held, NodeStore};
use crate::trie::for_each_child;

/// A reader hands back the rest of its chunk once it has gathered this much. Near the top of a
/// trie every node has sixteen children, and all readers together would hold hundreds of MB.
const MAX_GATHERED_BYTES: usize = 2 << 20;
/// Or this many holes, which the ledger copies and sorts.
const MAX_GATHERED_HOLES: usize = 1024;

/// Queue records of one level, for one reader.
pub(crate) struct Chunk {
    pub store: Arc<dyn NodeStore>,
    pub records: Vec<Stored>,
    pub block_len: usize,
}

/// What a reader found in the first `records_read` records of its chunk.
pub(crate) struct Scan {
    pub records_read: usize,
    pub nodes_read: u64,
    pub shape: Shape,
    /// The next level, but for `shareable`.
    pub children: Blocks,
    /// Storage roots and code. Only the ledger may check them against the visited set.
    pub shareable: Vec<Item>,
    pub holes: Vec<(Entry, Held<()>)>,
    /// The sound entries that had a base.
    pub compared: Vec<Item>,
}

impl Scan {
    fn is_full(&self) -> bool {
        self.children.bytes() + size_of_val(&self.shareable[..]) > MAX_GATHERED_BYTES
            || self.holes.len() > MAX_GATHERED_HOLES
    }
}

impl Chunk {
    /// Reads at least one record, and stops early once `cancelled`.
    pub fn scan(&self, cancelled: impl Fn() -> bool) -> Result<Scan, Error> {
        let mut scan = Scan {
            records_read: 0,
            nodes_read: 0,
            shape: Shape::default(),
            children: Blocks::new(self.block_len),
            shareable: Vec::new(),
            holes: Vec::new(),
            compared: Vec::new(),
        };
        let mut items = Vec::new();
        for record in &self.records {
            let entries = record.block.entries()?;
            items.clear();
            items.extend(entries.iter().map(|entry| entry.item));
            self.store
                .read_each(&items, |index, value| self.visit(&entries[index], value, &mut scan))?;
            scan.records_read += 1;
            if scan.is_full() || cancelled() {
                break;
            }
        }
        Ok(scan)
    }

    #[inline]
    fn visit(&self, entry: &Entry, value: Option<&[u8]>, scan: &mut Scan) -> Result<(), Error> {
        scan.nodes_read += u64::from(value.is_some() && entry.item.kind == Kind::Node);
        match Held::judge(&entry.item, value) {
            Held::Missing => scan.holes.push((*entry, Held::Missing)),
            Held::Corrupt => scan.holes.push((*entry, Held::Corrupt)),
            Held::Sound(value) => {
                let expanded = expand(&*self.store, entry, value, |child| {
                    if child.base.is_none() && child.item.hangs_from_account() {
                        scan.shareable.push(child.item);
                    } else {
                        scan.shape.found(&child.item);
                        scan.children.push(&child);
                    }
                })?;
                scan.shape.done(&entry.item, expanded.is_account);
                scan.nodes_read += expanded.old_nodes_read;
                if entry.base.is_some() {
                    scan.compared.push(entry.item);
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct Expanded {
    pub is_account: bool,
    pub old_nodes_read: u64,
}

/// Calls `visit` with the entries that follow from `entry`, whose sound value is `value`.
///
/// Those are all its children; or, if it has a base, only the children that changed.
#[inline]
pub(crate) fn expand(
    store: &dyn NodeStore,
    entry: &Entry,
    value: &[u8],
    mut visit: impl FnMut(Entry),
) -> Result<Expanded, Error> {
    let Some(base) = entry.base else {
        let account = for_each_child(&entry.item, value, |child| visit(child.into()))?;
        return Ok(Expanded { is_account: account.is_some(), old_nodes_read: 0 });
    };
    let mut old = OldSide::new(store, &entry.item, base);
    for item in crate::trie::children(&entry.item, value)? {
        if let Difference::Changed(base) = old.compare(&item)? {
            visit(Entry { item, base: Some(base) });
        }
    }
    Ok(Expanded { is_account: false, old_nodes_read: old.reads() })
}
