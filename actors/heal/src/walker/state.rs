//! The walker's fields, and what can be read from them. Its sibling files each hold one step.

use std::sync::Arc;

use reknit_trie::{B256, Item};

use crate::checkpoint::{Checkpoint, Walk};
use crate::config::Config;
use crate::error::Error;
use crate::fetch::Verdict;
use crate::journal::Staging;
use crate::lists::{List, QueueCursor, Window};
use crate::report::{Counts, Heal};
use crate::store::{Keying, NodeStore};
use crate::visited::Visited;

/// Entries per record. These keep most records under the 32 KB at which parity-db splits a value.
const MAX_BLOCK_LEN: usize = 768;
const MAX_PAGE_LEN: usize = 512;

pub(crate) struct Walker {
    pub(super) store: Arc<dyn NodeStore>,
    pub(super) config: Config,
    pub(super) request: Heal,
    pub(super) checkpoint: Checkpoint,
    pub(super) resumed: bool,
    /// Whether it skips what an earlier walk or import has vouched for.
    pub(super) builds_on_earlier_work: bool,
    pub(super) counts: Counts,
    /// As of the last commit.
    pub committed_counts: Counts,
    pub(super) queue: QueueCursor,
    pub(super) window: Window,
    pub(super) visited: Visited,
    /// Holes already counted, since one hash can be missing at many places.
    pub(super) counted_holes: Visited,
    /// The first storage roots found, as a sample for the estimate.
    pub(super) new_tries: Vec<Item>,
    pub(super) level: Option<u8>,
    pub(super) verdicts: Vec<Verdict>,
}

/// Where a run stands.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress {
    pub queued: u64,
    pub holes: u64,
    /// Whether holes wait on disk for room in the window.
    pub has_backlog: bool,
    /// Whether the walker has work that needs neither a reader nor a peer.
    pub has_own_work: bool,
    pub percent: f64,
    pub done: u64,
    pub left: f64,
    pub healed_by_walk: u64,
    pub counts: Counts,
}

impl Walker {
    pub fn progress(&self) -> Progress {
        let walk = self.walk();
        let lists = walk.active();
        let (done, left) = walk.work();
        Progress {
            queued: lists.len(List::Queue),
            holes: lists.len(List::Frontier),
            has_backlog: self.window.has_backlog(lists),
            has_own_work: self.has_pivot_work(),
            percent: walk.percent(),
            done,
            left,
            healed_by_walk: walk.healed(),
            counts: self.counts,
        }
    }

    /// False while it compares two roots, which it does node by node.
    pub fn wants_subtrees(&self) -> bool {
        !self.walk().is_diffing()
    }

    pub(super) fn walk(&self) -> &Walk {
        self.checkpoint.walk()
    }

    pub(super) fn block_len(&self) -> usize {
        self.config.chunk_size.min(MAX_BLOCK_LEN)
    }

    pub(super) fn page_len(&self) -> usize {
        self.config.frontier_window.min(MAX_PAGE_LEN)
    }

    pub(super) fn is_path_keyed(&self) -> bool {
        self.store.keying() == Keying::Path
    }

    pub(super) fn is_staging(&self) -> bool {
        self.walk().is_diffing() && self.is_path_keyed()
    }

    /// The store as the current phase reads and writes it.
    pub(super) fn view(&self) -> Arc<dyn NodeStore> {
        if self.is_staging() { Arc::new(Staging(self.store.clone())) } else { self.store.clone() }
    }
}

/// False if the store is keyed by path, and another node or none is in the place of `root`.
pub(super) fn holds_top(store: &dyn NodeStore, root: B256) -> Result<bool, Error> {
    if store.keying() == Keying::Hash {
        return Ok(true);
    }
    Ok(store.check(&Item::root(root))?.sound().is_some())
}

/// A heal that nobody asked for must not put an old root's nodes over a host's newer ones.
pub(super) fn check_not_overtaken(store: &dyn NodeStore, request: &Heal) -> Result<(), Error> {
    let root = request.root;
    if request.is_unasked && !holds_top(store, root)? {
        return Err(Error::RootReplaced(root));
    }
    Ok(())
}
