//! Hands out the stored queue in chunks.

use std::collections::VecDeque;

use super::records::{List, Lists, Page, RECORDS_PER_READ, key_after, record_lost};
use super::sorting::{Sizes, Sorting, sorted_start};
use crate::error::Error;
use crate::store::{Batch, NodeStore};

/// Which records of the queue are out with readers. After a restart, none is.
#[derive(Default)]
pub struct QueueCursor {
    next_key: Vec<u8>,
    /// Read from the store, and not with any reader.
    ready: VecDeque<Page>,
    /// Entries in `ready` or with readers.
    taken: u64,
    sorting: Sorting,
}

impl QueueCursor {
    /// Up to `count` chunks, each of one level and of at most about `chunk_size` entries.
    pub fn take(
        &mut self,
        store: &dyn NodeStore,
        lists: &Lists,
        count: usize,
        chunk_size: usize,
    ) -> Result<Vec<Vec<Page>>, Error> {
        let mut chunks = Vec::new();
        while chunks.len() < count {
            let mut chunk: Vec<Page> = Vec::new();
            let mut len = 0;
            while len < chunk_size && self.refill(store, lists)? {
                let same_level =
                    |next: &mut Page| chunk.first().is_none_or(|first| first.level == next.level);
                let Some(record) = self.ready.pop_front_if(same_level) else { break };
                len += record.block.len;
                chunk.push(record);
            }
            if chunk.is_empty() {
                break;
            }
            chunks.push(chunk);
        }
        Ok(chunks)
    }

    /// Takes unsorted entries one move nearer to the readers, and says whether there was a move.
    pub fn sort(
        &mut self,
        store: &dyn NodeStore,
        lists: &mut Lists,
        batch: &mut Batch,
        sizes: Sizes,
    ) -> Result<bool, Error> {
        if self.refill(store, lists)? || self.taken == lists.len(List::Queue) {
            return Ok(false);
        }
        let is_level_read = self.taken == 0;
        let has_moved = self.sorting.advance(store, lists, batch, sizes, is_level_read)?;
        if is_level_read && !has_moved { Err(record_lost()) } else { Ok(has_moved) }
    }

    /// Notes that a reader finished `read`, and handed `unread` back.
    pub fn settle(&mut self, read: &[Page], unread: Vec<Page>) {
        self.taken -= read.iter().map(|record| record.block.len as u64).sum::<u64>();
        unread.into_iter().rev().for_each(|record| self.ready.push_front(record));
    }

    /// Whether a record is ready.
    fn refill(&mut self, store: &dyn NodeStore, lists: &Lists) -> Result<bool, Error> {
        if self.ready.is_empty() && self.taken != lists.len(List::Queue) {
            let is_sorted = store.sorts_levels();
            if is_sorted && self.next_key.is_empty() {
                self.next_key = sorted_start(lists);
            }
            let records = lists.read(store, List::Queue, &self.next_key, RECORDS_PER_READ)?;
            if is_sorted && records.is_empty() {
                return Ok(false);
            }
            self.next_key = key_after(&records.last().ok_or_else(record_lost)?.receipt.key);
            self.taken += records.iter().map(|record| record.block.len as u64).sum::<u64>();
            self.ready.extend(records);
        }
        Ok(!self.ready.is_empty())
    }
}
