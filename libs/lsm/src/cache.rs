//! A least-recently-used cache, bounded by weight, for many threads.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;

/// Enough locks that a check's threads seldom meet at one.
const SHARDS: usize = 8;

/// A file's number and an offset in it.
pub(crate) type Place = (u64, u64);

struct Shard<V> {
    entries: LruCache<Place, (Arc<V>, usize)>,
    weight: usize,
}

pub(crate) struct Cache<V> {
    shards: [Mutex<Shard<V>>; SHARDS],
    shard_capacity: usize,
}

impl<V> Cache<V> {
    pub fn new(capacity: usize) -> Self {
        let shard = |_| Mutex::new(Shard { entries: LruCache::unbounded(), weight: 0 });
        Self { shards: std::array::from_fn(shard), shard_capacity: capacity / SHARDS }
    }

    pub fn get(&self, place: Place) -> Option<Arc<V>> {
        self.shard(place).entries.get(&place).map(|(value, _)| Arc::clone(value))
    }

    /// Keeps `value` unless it alone outweighs its shard.
    pub fn insert(&self, place: Place, value: V, weight: usize) -> Arc<V> {
        let value = Arc::new(value);
        if weight > self.shard_capacity {
            return value;
        }
        let mut shard = self.shard(place);
        shard.weight += weight;
        if let Some((_, replaced)) = shard.entries.put(place, (Arc::clone(&value), weight)) {
            shard.weight -= replaced;
        }
        while shard.weight > self.shard_capacity
            && let Some((_, (_, evicted))) = shard.entries.pop_lru()
        {
            shard.weight -= evicted;
        }
        value
    }

    fn shard(&self, (number, offset): Place) -> MutexGuard<'_, Shard<V>> {
        let shard = &self.shards[(number ^ offset) as usize % SHARDS];
        shard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
