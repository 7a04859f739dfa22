//! One step of a run: commit what readers and fetchers brought, then hand out more work.

use reknit_kv::CancellationToken;
use reknit_trie::Item;
use tracing::info;

use super::absorb::Input;
use super::changes::Changes;
use super::state::{Progress, Walker};
use crate::error::Error;
use crate::lists::{List, Sizes};
use crate::report::Mode;
use crate::scan::Chunk;
use crate::store::Held;

/// The store is told the estimate of the total after so many fetched nodes. It needs the first early,
/// because it takes its writes in order only once it knows that the state is large.
const FIRST_HINT: u64 = 30_000;
const HINT_EVERY: u64 = 500_000;
/// The chunks' worth of entries that are sorted at once, and a cap at which they take 40 MB.
const CHUNKS_PER_SORT: usize = 16;
const MAX_SORT_LEN: usize = 131_072;

#[derive(Default)]
pub(crate) struct Output {
    pub chunks: Vec<Chunk>,
    pub wanted: Vec<Item>,
    pub progress: Progress,
}

fn hints_due(nodes_healed: u64) -> u64 {
    u64::from(nodes_healed >= FIRST_HINT) + nodes_healed / HINT_EVERY
}

impl Walker {
    /// Commits `input`, and finds work for `idle_readers` and for the fetchers.
    pub fn step(
        &mut self,
        input: Input,
        idle_readers: usize,
        cancel: &CancellationToken,
    ) -> Result<Output, Error> {
        let healed_before = self.counts.nodes_healed;
        self.absorb(input)?;
        if hints_due(self.counts.nodes_healed) > hints_due(healed_before) {
            let (done, left) = self.walk().work();
            self.store.expect_nodes(done + left as u64).map_err(Error::store)?;
        }
        if self.has_pivot_work() {
            self.do_pivot_work()?;
        }
        let mut output = Output::default();
        let mut has_sorted = false;
        // In a store keyed by path, neither root can be read until the switch is over.
        if !self.walk().is_switching() {
            if self.request.mode != Mode::Verify {
                output.wanted = self.load_holes(cancel)?;
            }
            has_sorted = idle_readers > 0 && self.sort_queue()?;
            output.chunks = self.take_chunks(idle_readers)?;
        }
        output.progress = self.progress();
        output.progress.has_own_work |= has_sorted;
        Ok(output)
    }

    /// Commits one move of the sort, if the readers have nothing else to take.
    fn sort_queue(&mut self) -> Result<bool, Error> {
        if !self.store.sorts_levels() {
            return Ok(false);
        }
        let memory_len = (self.config.chunk_size * CHUNKS_PER_SORT).min(MAX_SORT_LEN);
        let sizes = Sizes { block_len: self.block_len(), memory_len };
        let mut changes = Changes::default();
        let (lists, _) = self.checkpoint.walk_mut().active_mut();
        let has_moved = self.queue.sort(&*self.store, lists, &mut changes.batch, sizes)?;
        if has_moved {
            self.commit(changes)?;
        }
        Ok(has_moved)
    }

    /// Fills the window from the frontier, and returns what is to be fetched.
    fn load_holes(&mut self, cancel: &CancellationToken) -> Result<Vec<Item>, Error> {
        let store = self.view();
        let capacity = self.config.frontier_window;
        let mut wanted = Vec::new();
        while !cancel.is_cancelled() {
            let lists = self.checkpoint.walk().active();
            let Some(page) = self.window.next_page(&*store, lists, capacity)? else { break };
            let entries = page.block.entries()?;
            let items: Vec<Item> = entries.iter().map(|entry| entry.item).collect();
            let mut changes = Changes::default();
            let mut holes = Vec::with_capacity(entries.len());
            // Another place may have had the same hash fetched since this one was found.
            store.check_each(&items, |index, held| {
                match held {
                    Held::Sound(_) => changes.queued.push(entries[index]),
                    Held::Missing | Held::Corrupt => holes.push(entries[index]),
                }
                Ok(())
            })?;
            if self.walk().predates_move(page.receipt.sequence()) {
                holes = self.drop_stale_frontier(holes, &mut changes)?;
            }
            let has_shrunk = holes.len() < entries.len();
            let (lists, _) = self.checkpoint.walk_mut().active_mut();
            wanted.extend(self.window.load(lists, &mut changes.batch, page, holes));
            if has_shrunk {
                self.commit(changes)?;
            }
        }
        Ok(wanted)
    }

    fn take_chunks(&mut self, count: usize) -> Result<Vec<Chunk>, Error> {
        let store = self.view();
        let lists = self.checkpoint.walk().active();
        let queued = lists.len(List::Queue);
        // A short level is still spread over all readers.
        let share = (queued as usize).div_ceil(self.config.readers);
        let chunk_size = share.clamp(1, self.config.chunk_size);
        let chunks = self.queue.take(&*store, lists, count, chunk_size)?;
        let deepest = chunks.iter().map(|records| records[0].level).max();
        if let Some(level) = deepest.filter(|_| deepest > self.level) {
            let read = self.counts.nodes_read;
            let holes = lists.len(List::Frontier);
            info!(
                "[HEAL-BFS] level {level}: {queued} queued, {read} read, {holes} in the frontier"
            );
            self.level = deepest;
        }
        let block_len = self.block_len();
        let chunk = |records| Chunk { store: store.clone(), records, block_len };
        Ok(chunks.into_iter().map(chunk).collect())
    }
}
