//! One step of a run: commit what readers and fetchers brought, then hand out more work.

use tracing::info;

use super::lists::List;
use super::rebase::Move;
use super::visited::Visited;
use super::{Input, Ledger, Standing};
use crate::error::Error;
use crate::item::Item;
use crate::report::Mode;
use crate::store::Batch;
use crate::walk::Chunk;

/// After this many fetched nodes, the estimate of the total is good enough to tell the store.
const HINT_EVERY: u64 = 500_000;

pub(crate) struct Output {
    pub chunks: Vec<Chunk>,
    pub wanted: Vec<Item>,
    pub standing: Standing,
}

impl Ledger {
    /// Commits `input`, and finds work for `idle_readers` and for the fetchers.
    pub fn step(
        &mut self,
        input: Input,
        idle_readers: usize,
        cancelled: &dyn Fn() -> bool,
    ) -> Result<Output, Error> {
        let healed_before = self.counts.nodes_healed;
        self.absorb(input)?;
        if self.counts.nodes_healed / HINT_EVERY > healed_before / HINT_EVERY {
            let (done, left) = self.walk.work();
            self.store.expect_nodes(done + left as u64).map_err(Error::store)?;
        }
        if self.walk.bridge.is_some() && self.walk.active().is_drained() {
            self.move_pivot(cancelled)?;
        }
        let wanted =
            if self.request.mode == Mode::Verify { Vec::new() } else { self.load_holes()? };
        let chunks = self.claim_chunks(idle_readers)?;
        Ok(Output { chunks, wanted, standing: self.standing() })
    }

    fn load_holes(&mut self) -> Result<Vec<Item>, Error> {
        let (store, mut wanted) = (self.view(), Vec::new());
        loop {
            let (mut batch, capacity) = (Batch::default(), self.config.frontier_window);
            let mut loaded =
                self.window.load(&*store, self.walk.active_mut(), &mut batch, capacity)?;
            wanted.append(&mut loaded.wanted);
            if loaded.held.is_empty() {
                return Ok(wanted);
            }
            self.append(&mut batch, List::Queue, self.level.unwrap_or(0), &loaded.held);
            self.commit(batch)?;
        }
    }

    fn claim_chunks(&mut self, count: usize) -> Result<Vec<Chunk>, Error> {
        let (store, lists) = (self.view(), self.walk.active());
        let queued = lists.len(List::Queue);
        // A short level is still spread over all readers.
        let chunk_size =
            (queued as usize).div_ceil(self.config.readers).clamp(1, self.config.chunk_size);
        let chunks = self.queue.claim(&*store, lists, count, chunk_size)?;
        let deepest = chunks.iter().map(|records| records[0].level).max();
        if let Some(level) = deepest.filter(|_| deepest > self.level) {
            let (read, holes) = (self.counts.nodes_read, lists.len(List::Frontier));
            info!(
                "[HEAL-BFS] level {level}: {queued} queued, {read} read, {holes} in the frontier"
            );
            self.level = deepest;
        }
        let chunk = |records| Chunk { store: store.clone(), records, block_len: self.sizes.block };
        Ok(chunks.into_iter().map(chunk).collect())
    }

    /// Makes the bridge's target the walk's root, in one commit.
    fn move_pivot(&mut self, cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
        let (from, to) = (self.walk.root, self.walk.target());
        let scratch = self.config.scratch_dir.clone().unwrap_or_else(std::env::temp_dir);
        let plan = Move {
            store: &*self.view(),
            from,
            to,
            sizes: self.sizes,
            scratch: &scratch,
            cancelled,
        };
        self.visited = Visited::new(self.config.visited_cap);
        let moved =
            plan.run(&self.walk.lists, self.saved.unused_generation(), &mut self.visited)?;
        self.counts.nodes_read += moved.nodes_read;
        self.walk.meter.reset_pending(&moved.pending);
        (self.walk.root, self.walk.lists) = (to, moved.lists);
        (self.queue, self.window, self.level) = Default::default();
        let bridge = self.walk.bridge.take();
        if !self.is_hash_keyed() {
            self.walk.placing = bridge.map(|bridge| bridge.lists);
            self.saved.complete.clear();
        }
        self.commit(Batch::default())?;
        self.place_staged(cancelled)?;
        let (queued, holes) =
            (self.walk.lists.len(List::Queue), self.walk.lists.len(List::Frontier));
        info!("[HEAL-BFS] the pivot is now {to}: {queued} entries to walk and {holes} to fetch");
        self.saved.purge_others(&*self.store)
    }
}
