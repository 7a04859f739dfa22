//! Sorts a level of the queue by hash, within the queue's own records.
//!
//! New entries arrive in the *inbox*. A level too long to sort in memory is dealt into *piles* by
//! the next byte of each hash, and a pile that is still too long is dealt again. The lowest pile
//! is then sorted, and readers get only *sorted* records. Every move is one commit within one
//! list, so the checkpoint knows nothing of it and a restart goes on with what it finds.

use super::block::{Block, Entry};
use super::records::{List, Lists, Page, RECORDS_PER_READ, key_after};
use crate::error::Error;
use crate::store::{Batch, NodeStore};

// What follows the list's prefix in a key. A sequence number's first byte is 0, so the inbox
// comes first, and a pile comes before the piles that it is dealt into.
const PILE: u8 = 1;
const SORTED: u8 = 2;
/// Beyond this, a long pile is one hash at many places, which no byte would part.
const MAX_PILE_DEPTH: usize = 3;
const SEQUENCE_LEN: usize = 8;

/// The key before all sorted records.
pub fn sorted_start(lists: &Lists) -> Vec<u8> {
    [lists.start(List::Queue), vec![SORTED]].concat()
}

/// Which records are moved next. After a restart, at worst one level takes two passes.
#[derive(Default)]
pub struct Sorting {
    /// The pile that is partly dealt. The inbox is the pile with no bytes.
    dealing: Option<Vec<u8>>,
}

/// Sizes, in entries.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub block_len: usize,
    /// What is sorted or dealt at once.
    pub memory_len: usize,
}

impl Sorting {
    /// Makes one move, if there is one. The inbox waits for `is_level_read`.
    pub fn advance(
        &mut self,
        store: &dyn NodeStore,
        lists: &mut Lists,
        batch: &mut Batch,
        sizes: Sizes,
        is_level_read: bool,
    ) -> Result<bool, Error> {
        let was_dealing = self.dealing.is_some();
        let pile = match self.dealing.take() {
            Some(pile) => pile,
            None => match lowest_pile(store, lists)? {
                Some(pile) => pile,
                None if is_level_read => Vec::new(),
                None => return Ok(false),
            },
        };
        let (pages, is_all) = read_pile(store, lists, &pile, sizes.memory_len)?;
        let Some(level) = pages.iter().map(|page| page.level).max() else { return Ok(false) };
        let mut entries = Vec::with_capacity(pages.iter().map(|page| page.block.len).sum());
        for page in pages {
            lists.remove(batch, &page.receipt);
            page.block.decode_into(&mut entries)?;
        }
        let mut order: Vec<&Entry> = entries.iter().collect();
        order.sort_by_cached_key(|entry| {
            entry.item.hash.first_chunk().map(|bytes| u64::from_be_bytes(*bytes))
        });

        let mut put = |section: &[u8], entries: &[&Entry]| {
            for block in entries.chunks(sizes.block_len) {
                let key = lists.new_key(List::Queue, section);
                lists.put(batch, List::Queue, key, level, Block::of(block.iter().copied()));
            }
        };
        let depth = pile.len();
        if (is_all && !was_dealing) || depth == MAX_PILE_DEPTH {
            put(&[SORTED], &order);
            return Ok(true);
        }
        for part in order.chunk_by(|a, b| a.item.hash[..=depth] == b.item.hash[..=depth]) {
            put(&section(&part[0].item.hash[..=depth]), part);
        }
        self.dealing = (!is_all).then_some(pile);
        Ok(true)
    }
}

fn section(pile: &[u8]) -> Vec<u8> {
    pile.iter().flat_map(|byte| [PILE, *byte]).collect()
}

fn lowest_pile(store: &dyn NodeStore, lists: &Lists) -> Result<Option<Vec<u8>>, Error> {
    let start = lists.start(List::Queue);
    let piles = [&start[..], &[PILE]].concat();
    let first = lists.read(store, List::Queue, &piles, 1)?.pop();
    let key = first.map(|page| page.receipt.key).filter(|key| key.starts_with(&piles));
    Ok(key.map(|key| {
        let section = key.get(start.len()..key.len() - SEQUENCE_LEN).unwrap_or_default();
        section.iter().skip(1).step_by(2).take(MAX_PILE_DEPTH).copied().collect()
    }))
}

/// The oldest records of `pile`, up to about `limit` entries, and whether those are all.
fn read_pile(
    store: &dyn NodeStore,
    lists: &Lists,
    pile: &[u8],
    limit: usize,
) -> Result<(Vec<Page>, bool), Error> {
    let prefix = [lists.start(List::Queue), section(pile), vec![0]].concat();
    let mut from = prefix.clone();
    let mut pages = Vec::new();
    let mut len = 0;
    loop {
        // Few at first: a read takes whatever follows the pile too.
        let count = pages.len().clamp(2, RECORDS_PER_READ);
        let records = lists.read(store, List::Queue, &from, count)?;
        let Some(last) = records.last() else { return Ok((pages, true)) };
        from = key_after(&last.receipt.key);
        for page in records {
            let is_beyond = !page.receipt.key.starts_with(&prefix);
            if is_beyond || len >= limit {
                return Ok((pages, is_beyond));
            }
            len += page.block.len;
            pages.push(page);
        }
    }
}
