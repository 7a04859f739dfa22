//! The storage roots and code hashes that a walk has already queued.

use std::num::NonZeroUsize;

use lru::LruCache;
use reknit_trie::{Content, Item};

/// A bounded set that forgets its oldest member first. Forgetting costs a second walk of a
/// shared trie, never a hole.
pub struct Visited(LruCache<Content, ()>);

impl Visited {
    pub fn new(cap: usize) -> Self {
        Self(LruCache::sparse(NonZeroUsize::new(cap).unwrap_or(NonZeroUsize::MIN)))
    }

    /// Whether `item`'s content is new. A hit does not refresh it.
    pub fn insert(&mut self, item: &Item) -> bool {
        let is_new = !self.contains(item);
        if is_new {
            self.0.put(item.content(), ());
        }
        is_new
    }

    pub fn contains(&self, item: &Item) -> bool {
        self.0.contains(&item.content())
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
}
