//! The healer's books: the queue, the frontier and the checkpoint, and every write to the store.
//!
//! **The invariant.** After every commit, each missing or corrupt item under the walk's root is
//! in the frontier, lies below an entry of the frontier or the queue, or lies below a skipped
//! reference to a trie for which that holds. A root is complete only when both are empty.
//!
//! A [`Ledger`] knows no actor, socket or clock. Its methods block, and run one at a time.

mod absorb;
mod checkpoint;
#[cfg(feature = "testing")]
pub(crate) mod claims;
mod close;
mod frontier;
mod lists;
mod open;
mod queue;
mod rebase;
mod stage;
mod step;
mod visited;

use std::sync::Arc;

pub(crate) use absorb::Input;
pub(crate) use checkpoint::{Checkpoint, amend};
pub use checkpoint::{current_root, unfinished_root};
pub(crate) use lists::Stored;
pub(crate) use open::Opening;
pub(crate) use step::Output;
pub(crate) use visited::Visited;

use self::checkpoint::Walk;
use crate::config::Config;
use crate::error::Error;
use crate::item::Item;
use crate::report::{Counts, Heal, Mode};
use crate::store::{Batch, Keying, NodeStore};

/// Entries per record. These keep most records under the 32 KB at which parity-db splits a value.
#[derive(Debug, Clone, Copy)]
struct Sizes {
    block: usize,
    page: usize,
}

impl Sizes {
    fn new(config: &Config) -> Self {
        Self { block: config.chunk_size.min(768), page: config.frontier_window.min(512) }
    }
}

/// The books of one request.
pub(crate) struct Ledger {
    store: Arc<dyn NodeStore>,
    config: Config,
    sizes: Sizes,
    request: Heal,
    /// What outlives this request. Its walk is `walk`, unless this run [`Self::is_aside`].
    saved: Checkpoint,
    walk: Walk,
    resumed: bool,
    /// Whether anything recorded says that the top item is held, so that its absence is a fault.
    top_is_vouched_for: bool,
    counts: Counts,
    /// As of the last commit.
    pub committed_counts: Counts,
    queue: queue::QueueCursor,
    window: frontier::Window,
    visited: visited::Visited,
    /// Holes already counted, since one hash can be missing at many places.
    counted_holes: visited::Visited,
    /// The first storage roots found, as a sample for the estimate.
    new_tries: Vec<Item>,
    level: Option<u8>,
}

/// Where a run stands.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Standing {
    pub queued: u64,
    pub holes: u64,
    /// Whether holes wait on disk for room in the window.
    pub has_backlog: bool,
    pub percent: f64,
    pub done: u64,
    pub left: f64,
    pub healed_by_walk: u64,
    pub counts: Counts,
}

impl Ledger {
    pub fn standing(&self) -> Standing {
        let (lists, (done, left)) = (self.walk.active(), self.walk.work());
        Standing {
            queued: lists.len(lists::List::Queue),
            holes: lists.len(lists::List::Frontier),
            has_backlog: self.window.has_backlog(lists),
            percent: self.walk.meter.percent(),
            done,
            left,
            healed_by_walk: self.walk.healed,
            counts: self.counts,
        }
    }

    /// Whether this run keeps its lists beside the stored walk, which a crash then leaves as it was.
    fn is_aside(&self) -> bool {
        matches!(self.request.mode, Mode::Verify | Mode::Below(_))
    }

    fn is_staging(&self) -> bool {
        self.walk.bridge.is_some() && self.store.keying() == Keying::Path
    }

    /// The store as the current phase reads and writes it.
    fn view(&self) -> Arc<dyn NodeStore> {
        if self.is_staging() {
            Arc::new(stage::Staging(self.store.clone()))
        } else {
            self.store.clone()
        }
    }

    /// Commits `batch` with the checkpoint that it leads to.
    fn commit(&mut self, batch: Batch) -> Result<(), Error> {
        if !self.is_aside() {
            self.saved.walk = Some(self.walk.clone());
        }
        self.commit_saved(batch)?;
        self.committed_counts = self.counts;
        Ok(())
    }

    fn commit_saved(&self, mut batch: Batch) -> Result<(), Error> {
        if self.config.persist {
            self.saved.save(&mut batch);
        }
        self.view().apply(batch)
    }
}

fn stop_if(cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
    if cancelled() { Err(Error::stopped("it was shut down")) } else { Ok(()) }
}
