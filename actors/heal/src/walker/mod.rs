//! Carries out one request: turns what readers and fetchers bring into commits, and hands out work.
//!
//! It makes every write to the store, and tells the [`Checkpoint`] what happened; what that proves
//! is the checkpoint's to say. A [`Walker`] knows no actor, socket or clock. Its methods block, and
//! run one at a time.

mod absorb;
mod changes;
mod close;
mod graft;
mod open;
mod pivot;
mod step;

use std::sync::Arc;

use reknit_trie::Item;

pub(crate) use self::absorb::Input;
pub(crate) use self::close::{Closed, amend};
pub(crate) use self::step::Output;
use crate::checkpoint::{Checkpoint, Walk};
use crate::config::Config;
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
    store: Arc<dyn NodeStore>,
    config: Config,
    request: Heal,
    checkpoint: Checkpoint,
    resumed: bool,
    counts: Counts,
    /// As of the last commit.
    pub committed_counts: Counts,
    queue: QueueCursor,
    window: Window,
    visited: Visited,
    /// Holes already counted, since one hash can be missing at many places.
    counted_holes: Visited,
    /// The first storage roots found, as a sample for the estimate.
    new_tries: Vec<Item>,
    level: Option<u8>,
    verdicts: Vec<Verdict>,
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

    fn walk(&self) -> &Walk {
        self.checkpoint.walk()
    }

    fn block_len(&self) -> usize {
        self.config.chunk_size.min(MAX_BLOCK_LEN)
    }

    fn page_len(&self) -> usize {
        self.config.frontier_window.min(MAX_PAGE_LEN)
    }

    fn is_path_keyed(&self) -> bool {
        self.store.keying() == Keying::Path
    }

    fn is_staging(&self) -> bool {
        self.walk().is_diffing() && self.is_path_keyed()
    }

    /// The store as the current phase reads and writes it.
    fn view(&self) -> Arc<dyn NodeStore> {
        if self.is_staging() { Arc::new(Staging(self.store.clone())) } else { self.store.clone() }
    }
}
