//! Gives a store's space back, by copying what is needed into a new database.
//!
//! parity-db reuses the room of deleted values but never shrinks a file.

use std::collections::HashSet;

use reknit_kv::CancellationToken;
use reknit_store::DataDir;
use reknit_trie::{B256, Content, EMPTY_ROOT_HASH, Item, Kind, for_each_child};
use serde::Serialize;

use crate::checkpoint::{Checkpoint, Event, Stored};
use crate::config::Config;
use crate::error::Error;
use crate::lists::{List, RECORDS_PER_READ, key_after};
use crate::parity::ParityStore;
use crate::store::{Batch, Held, Keying, NodeStore, Table};
use crate::{journal, walker};

/// Values in one commit, about 2 MB.
const BATCH_LEN: usize = 8192;
/// How much is kept is known only at the end, so the new index grows in a few large steps.
const HINT_EVERY: u64 = 1_000_000;
const GROWTH: u64 = 14;

/// What a prune did, in trie nodes and codes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many are gone.
    pub removed: u64,
    /// How many are left.
    pub kept: u64,
    /// The roots that are left whole.
    pub roots: Vec<B256>,
    /// The root of the unfinished heal whose progress is left too.
    pub unfinished: Option<B256>,
}

/// Why nothing was pruned.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PruneError {
    /// No root is current, kept or being healed.
    #[error("this data directory holds no state to keep")]
    NoState,
    /// A root to keep is not in the store.
    #[error("the store does not hold {0}: check the hash, or heal that root first")]
    UnknownRoot(B256),
    /// What lies below a hole can't be told from garbage, and no peer may have it any more.
    #[error(
        "{hole} is missing or corrupt, and all below it would be lost: first run \
         `reknit heal --rescan --root {root} --peer …`"
    )]
    #[non_exhaustive]
    Damaged {
        /// A root to keep.
        root: B256,
        /// Its first hole.
        hole: Box<Item>,
    },
    /// The data directory failed, or is in use.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// This node failed.
    #[error(transparent)]
    Local(#[from] Error),
}

/// Removes what neither the current root, an unfinished heal nor one of `keep` needs.
///
/// It needs disk for a second copy of what is kept. Whenever it fails or is killed, the store is
/// as it was or fully pruned. `progress` is told how many values are copied.
pub fn prune(
    datadir: &DataDir,
    keep: &[B256],
    progress: &mut dyn FnMut(u64),
) -> Result<Pruned, PruneError> {
    ParityStore::rewrite(datadir, |old, new| {
        let stored = match journal::load_and_audit(old, &CancellationToken::new()) {
            Err(Error::Untrusted(_)) => None,
            loaded => loaded?,
        };
        let stored = stored.unwrap_or_default();
        let roots = whole_roots(old, &stored, keep)?;
        if roots.is_empty() && stored.unfinished_root().is_none() {
            return Err(PruneError::NoState);
        }
        let held = old.count()?;
        let mut copier = Copier {
            old,
            new,
            batch: Vec::new(),
            pending: HashSet::new(),
            held,
            copied: 0,
            progress,
        };
        for root in &roots {
            copier.copy_whole(*root)?;
        }
        copier.copy_unfinished(&stored)?;
        copier.commit()?;
        let kept = copier.copied;

        let unfinished = stored.unfinished_root();
        copy_records(old, new)?;
        let gone = stored.complete().iter().filter(|root| !roots.contains(root));
        let mut events: Vec<_> = gone.copied().map(Event::Pruned).collect();
        // The copy has no trace of a damaged value that an unfinished walk has passed.
        if stored.walk().is_some()
            && !old.is_intact(&CancellationToken::new()).map_err(Error::store)?
        {
            events.push(Event::FaultReported);
        }
        walker::amend(new, &Config::default(), Checkpoint::new(Keying::Hash, stored), &events)?;
        Ok(Pruned { removed: held.saturating_sub(kept), kept, roots, unfinished })
    })
}

/// The current root and `keep`, but for one that only an unfinished heal has brought.
fn whole_roots(old: &dyn NodeStore, stored: &Stored, keep: &[B256]) -> Result<Vec<B256>, Error> {
    let is_unfinished = |root: &B256| stored.walk().is_some_and(|walk| walk.target() == *root);
    let current = journal::last_whole_root(old)?;
    let mut roots = Vec::from_iter(current);
    let recorded = stored.latest_root().filter(|_| current.is_none());
    for root in keep.iter().copied().chain(recorded) {
        if !is_unfinished(&root) && !roots.contains(&root) {
            roots.push(root);
        }
    }
    Ok(roots)
}

fn copy_records(old: &dyn NodeStore, new: &dyn NodeStore) -> Result<(), Error> {
    for table in [Table::Meta, Table::Queue, Table::Frontier] {
        let mut from = Vec::new();
        loop {
            let records = old.records(table, &from, RECORDS_PER_READ).map_err(Error::store)?;
            let Some((last, _)) = records.last() else { break };
            from = key_after(last);
            let records = records.into_iter().map(|(key, value)| (table, key, Some(value)));
            new.apply(Batch { records: records.collect(), ..Batch::default() })?;
        }
    }
    Ok(())
}

struct Copier<'a> {
    old: &'a dyn NodeStore,
    /// With `pending`, it serves as the visited set.
    new: &'a dyn NodeStore,
    batch: Vec<(Item, Vec<u8>)>,
    pending: HashSet<Content>,
    held: u64,
    copied: u64,
    progress: &'a mut dyn FnMut(u64),
}

impl Copier<'_> {
    fn copy_whole(&mut self, root: B256) -> Result<(), PruneError> {
        match self.copy(Item::root(root), true)? {
            None => Ok(()),
            Some(hole) if hole == Item::root(root) => Err(PruneError::UnknownRoot(root)),
            Some(hole) => Err(PruneError::Damaged { root, hole: Box::new(hole) }),
        }
    }

    /// All that the stored walk has read or will read.
    fn copy_unfinished(&mut self, stored: &Stored) -> Result<(), Error> {
        let Some(walk) = stored.walk() else { return Ok(()) };
        self.copy(Item::root(walk.root()), false)?;
        self.copy(Item::root(walk.target()), false)?;
        // Entries from before a pivot move may hang from neither root.
        for lists in walk.all_lists() {
            for page in List::ALL.into_iter().flat_map(|list| lists.all(self.old, list)) {
                for entry in page?.block.entries()? {
                    self.copy(entry.item, false)?;
                }
            }
        }
        Ok(())
    }

    /// Copies all that can be reached from `top`. Returns the hole that it stopped at, if it does.
    fn copy(&mut self, top: Item, stops_at_hole: bool) -> Result<Option<Item>, Error> {
        let mut stack = Vec::from_iter((top.hash != EMPTY_ROOT_HASH).then_some(top));
        while let Some(item) = stack.pop() {
            if self.is_copied(&item)? {
                continue;
            }
            match self.old.check(&item)? {
                Held::Sound(value) => {
                    if item.kind == Kind::Node {
                        let followed = for_each_child(&item, &value, |child| stack.push(child));
                        followed.map_err(Error::malformed(&item))?;
                    }
                    self.put(item, value)?;
                }
                Held::Missing | Held::Corrupt if stops_at_hole => return Ok(Some(item)),
                Held::Missing | Held::Corrupt => {}
            }
        }
        Ok(None)
    }

    fn is_copied(&self, item: &Item) -> Result<bool, Error> {
        let is_pending = self.pending.contains(&item.content());
        Ok(is_pending || self.new.read(item).map_err(Error::store)?.is_some())
    }

    fn put(&mut self, item: Item, value: Vec<u8>) -> Result<(), Error> {
        self.pending.insert(item.content());
        self.batch.push((item, value));
        self.copied += 1;
        if self.copied.is_multiple_of(HINT_EVERY) {
            let steps = (self.copied / HINT_EVERY).ilog(GROWTH) + 1;
            let expected = self.held.min(HINT_EVERY * GROWTH.pow(steps));
            self.new.expect_nodes(expected).map_err(Error::store)?;
        }
        if self.batch.len() < BATCH_LEN { Ok(()) } else { self.commit() }
    }

    fn commit(&mut self) -> Result<(), Error> {
        self.pending.clear();
        (self.progress)(self.copied);
        self.new.apply(Batch { items: std::mem::take(&mut self.batch), ..Batch::default() })
    }
}
