//! A least-recently-used cache, bounded by weight, for many threads.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};

/// A file's number and an offset in it.
pub(crate) type Place = (u64, u64);

struct Shard<V> {
    entries: LruCache<Place, (Arc<V>, usize)>,
    weight: usize,
}

pub(crate) struct Cache<V> {
    shards: Vec<Mutex<Shard<V>>>,
    shard_capacity: usize,
}

impl<V> Cache<V> {
    pub fn new(capacity: usize, shards: usize) -> Self {
        let shard = |_| Mutex::new(Shard { entries: LruCache::unbounded(), weight: 0 });
        Self { shards: (0..shards).map(shard).collect(), shard_capacity: capacity / shards }
    }

    pub fn has_room_for(&self, weight: usize) -> bool {
        weight <= self.shard_capacity
    }

    pub fn get(&self, place: Place) -> Option<Arc<V>> {
        self.shard(place).entries.get(&place).map(|(value, _)| Arc::clone(value))
    }

    /// Keeps `value` unless it alone outweighs its shard.
    pub fn insert(&self, place: Place, value: V, weight: usize) -> Arc<V> {
        let value = Arc::new(value);
        if !self.has_room_for(weight) {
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
        self.shards[(number ^ offset) as usize % self.shards.len()].lock()
    }
}
