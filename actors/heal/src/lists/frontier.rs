//! The part of the stored frontier that is in memory for fetching.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::map::HashMap;
use reknit_trie::{Content, Item};

use super::block::{Block, Entry};
use super::records::{List, Lists, Page, Receipt, key_after, record_lost};
use crate::error::Error;
use crate::store::{Batch, NodeStore};

/// Keys of new pages that are remembered. The sweep finds the rest.
const MAX_FRESH_KEYS: usize = 4096;

type PageId = u64;

struct Loaded {
    receipt: Receipt,
    entries: Vec<Entry>,
    /// Entries that wait for a fetch. The others were shelved.
    wanted: usize,
}

/// The pages that wait for one fetch. More than one is rare, so the first takes no allocation.
struct Waiting(PageId, Vec<PageId>);

#[derive(Default)]
pub struct Window {
    pages: BTreeMap<PageId, Loaded>,
    next_id: PageId,
    loaded_keys: BTreeSet<Vec<u8>>,
    loaded_entries: usize,
    waiting: HashMap<Content, Waiting>,
    /// Loading new pages lowest first fetches depth first, which keeps the frontier small and
    /// shows early how deep the state is.
    fresh: BTreeSet<Vec<u8>>,
    /// Where the sweep over all other pages goes on. It wraps around.
    sweep: Vec<u8>,
}

impl Window {
    /// Writes `holes` to the frontier.
    pub fn add(
        &mut self,
        lists: &mut Lists,
        batch: &mut Batch,
        mut holes: Vec<Entry>,
        page_len: usize,
    ) {
        holes.sort_by(|a, b| a.item.cmp_place(&b.item));
        for page in holes.chunks(page_len) {
            let receipt = lists.insert_page(batch, &page[0].item, Block::of(page));
            self.fresh.insert(receipt.key);
            if self.fresh.len() > MAX_FRESH_KEYS {
                self.fresh.pop_last();
            }
        }
    }

    /// Whether some of the frontier is only on disk.
    pub fn has_backlog(&self, lists: &Lists) -> bool {
        self.loaded_entries as u64 != lists.len(List::Frontier)
    }

    /// Deletes the entries that wait for `fetched`, and returns each with its index there.
    pub fn resolve(
        &mut self,
        lists: &mut Lists,
        batch: &mut Batch,
        fetched: &[Content],
    ) -> Vec<(Entry, usize)> {
        let mut touched = BTreeSet::new();
        let mut index_of: HashMap<Content, usize> = HashMap::default();
        index_of.reserve(fetched.len());
        for (index, content) in fetched.iter().enumerate() {
            if let Some(Waiting(first, more)) = self.waiting.remove(content) {
                index_of.insert(*content, index);
                for id in std::iter::once(first).chain(more) {
                    self.pages.entry(id).and_modify(|page| page.wanted -= 1);
                    touched.insert(id);
                }
            }
        }
        let mut resolved = Vec::with_capacity(fetched.len());
        for id in touched {
            let Some(mut page) = self.unload(id) else { continue };
            page.entries.retain(|entry| {
                let index = index_of.get(&entry.item.content());
                resolved.extend(index.map(|index| (*entry, *index)));
                index.is_none()
            });
            self.store_shrunk(lists, batch, id, page);
        }
        resolved
    }

    /// Stops waiting for `contents`. They stay in the frontier until the sweep comes round.
    pub fn shelve(&mut self, contents: &[Content]) {
        for content in contents {
            let Some(Waiting(first, more)) = self.waiting.remove(content) else { continue };
            for id in std::iter::once(first).chain(more) {
                let Some(page) = self.pages.get_mut(&id) else { continue };
                page.wanted -= 1;
                if page.wanted == 0 {
                    self.unload(id);
                }
            }
        }
    }

    /// The next page to [`Self::load`], unless `capacity` entries are in memory, or all are.
    pub fn next_page(
        &mut self,
        store: &dyn NodeStore,
        lists: &Lists,
        capacity: usize,
    ) -> Result<Option<Page>, Error> {
        if self.loaded_entries >= capacity || !self.has_backlog(lists) {
            return Ok(None);
        }
        let read = |from: &[u8]| Ok::<_, Error>(lists.read(store, List::Frontier, from, 1)?.pop());
        if let Some(key) = self.fresh.pop_first() {
            let page = read(&key)?.filter(|page| page.receipt.key == key);
            return page.map(Some).ok_or_else(record_lost);
        }
        let mut has_wrapped = false;
        loop {
            match read(&self.sweep)? {
                Some(page) => {
                    self.sweep = key_after(&page.receipt.key);
                    if !self.loaded_keys.contains(&page.receipt.key) {
                        return Ok(Some(page));
                    }
                }
                None if has_wrapped => return Err(record_lost()),
                None => {
                    has_wrapped = true;
                    self.sweep.clear();
                }
            }
        }
    }

    /// Keeps `holes` of `page` in memory, and takes its other entries out of the frontier.
    ///
    /// Returns what to fetch: one item for each content that nothing waits for yet.
    pub fn load(
        &mut self,
        lists: &mut Lists,
        batch: &mut Batch,
        page: Page,
        holes: Vec<Entry>,
    ) -> Vec<Item> {
        let id = self.next_id;
        self.next_id += 1;
        let mut wanted = Vec::new();
        for Entry { item, .. } in &holes {
            match self.waiting.entry(item.content()) {
                Slot::Occupied(waiting) => waiting.into_mut().1.push(id),
                Slot::Vacant(slot) => {
                    slot.insert(Waiting(id, Vec::new()));
                    wanted.push(*item);
                }
            }
        }
        let is_whole = holes.len() == page.block.len;
        let loaded = Loaded { receipt: page.receipt, wanted: holes.len(), entries: holes };
        if is_whole {
            self.keep(id, loaded);
        } else {
            self.store_shrunk(lists, batch, id, loaded);
        }
        wanted
    }

    fn store_shrunk(&mut self, lists: &mut Lists, batch: &mut Batch, id: PageId, mut page: Loaded) {
        if page.entries.is_empty() {
            return lists.remove(batch, &page.receipt);
        }
        page.receipt = lists.rewrite(batch, &page.receipt, Block::of(&page.entries));
        page.entries.shrink_to_fit();
        if page.wanted > 0 {
            self.keep(id, page);
        }
    }

    fn keep(&mut self, id: PageId, page: Loaded) {
        self.loaded_entries += page.entries.len();
        self.loaded_keys.insert(page.receipt.key.clone());
        self.pages.insert(id, page);
    }

    fn unload(&mut self, id: PageId) -> Option<Loaded> {
        let page = self.pages.remove(&id)?;
        self.loaded_entries -= page.entries.len();
        self.loaded_keys.remove(&page.receipt.key);
        Some(page)
    }
}
