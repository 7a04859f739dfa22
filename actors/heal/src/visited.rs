//! The storage roots and code hashes that a walk has already queued.

use std::num::NonZeroUsize;

use lru::LruCache;
use reknit_trie::{Content, Item};

/// Of contents that were holes, only this many are remembered. Once fetched, a forgotten one is
/// walked a second time at most, and then remembered as held.
const MAX_HOLES: usize = 200_000;

/// A bounded set that forgets its oldest member first. Forgetting costs a second walk of a
/// shared trie, never a hole.
pub struct Visited {
    held: LruCache<Content, ()>,
    holes: LruCache<Content, ()>,
}

impl Visited {
    pub fn new(cap: usize) -> Self {
        let cache = |cap| LruCache::sparse(NonZeroUsize::new(cap).unwrap_or(NonZeroUsize::MIN));
        Self { held: cache(cap), holes: cache(cap.min(MAX_HOLES)) }
    }

    /// Whether `item`'s content is new. A hit does not refresh it.
    pub fn insert(&mut self, item: &Item) -> bool {
        let is_new = !self.contains(item);
        if is_new {
            self.held.put(item.content(), ());
        }
        is_new
    }

    /// Notes that a member has to be fetched, so that a heal's memory does not grow with the state.
    pub fn note_hole(&mut self, item: &Item) {
        if self.held.pop(&item.content()).is_some() {
            self.holes.put(item.content(), ());
        }
    }

    pub fn contains(&self, item: &Item) -> bool {
        self.held.contains(&item.content()) || self.holes.contains(&item.content())
    }
}

#[cfg(test)]
mod tests {
    use alloy_primitives::B256;

    use super::*;

    #[test]
    fn eviction_follows_insertion_and_a_hit_does_not_refresh() {
        let mut visited = Visited::new(2);
        let new = [1, 2, 1, 3, 2, 1].map(|n| visited.insert(&Item::root(B256::repeat_byte(n))));
        assert_eq!(new, [true, true, false, true, false, true]);
    }

    #[test]
    fn holes_push_out_only_each_other() {
        let item = |number: usize| Item::root(B256::left_padding_from(&number.to_be_bytes()));
        let mut visited = Visited::new(10 * MAX_HOLES);
        visited.insert(&item(0));
        for hole in (1..=MAX_HOLES + 1).map(item) {
            visited.insert(&hole);
            visited.note_hole(&hole);
        }
        assert_eq!([0, 1, 2].map(|number| visited.contains(&item(number))), [true, false, true]);
    }
}
