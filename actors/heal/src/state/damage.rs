//! Breaks a stored state on purpose.

use std::collections::BTreeMap;

use reknit_trie::{B256, Item, Kind, for_each_child};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Error;
use crate::parity::ParityStore;
use crate::store::NodeStore;
use crate::visited::Visited;

/// Deletes `drop` and alters `corrupt` distinct trie nodes under `root`, never the root itself,
/// and tells the bookkeeping nothing. `seed` decides which.
///
/// If fewer sound nodes than that can be reached, it changes nothing and returns their number.
pub fn damage(
    store: &ParityStore,
    root: B256,
    drop: usize,
    corrupt: usize,
    seed: u64,
) -> Result<Result<(), usize>, Error> {
    let count = drop.saturating_add(corrupt);
    // The nodes with the lowest seeded hashes are a uniform sample.
    let mut victims = BTreeMap::new();
    let mut stack = vec![Item::root(root)];
    let mut visited = Visited::new(1_000_000);
    while let Some(item) = stack.pop() {
        let Some(value) = (store as &dyn NodeStore).check(&item)?.sound() else { continue };
        let follow = |child: Item| {
            if child.kind == Kind::Code {
                return;
            }
            let is_new = !child.hangs_from_account() || visited.insert(&child);
            if is_new {
                stack.push(child);
            }
        };
        for_each_child(&item, &value, follow).map_err(Error::malformed(&item))?;
        if item.hash != root {
            let rank = xxh3_64_with_seed(item.hash.as_slice(), seed);
            victims.insert((rank, item.hash), (item, value));
        }
        if victims.len() > count {
            victims.pop_last();
        }
    }
    if victims.len() < count {
        return Ok(Err(victims.len()));
    }
    let changes = victims.into_iter().enumerate().map(|(index, ((rank, _), (item, mut value)))| {
        let at = rank as usize % value.len();
        value[at] ^= 0x55;
        (item, (index >= drop).then_some(value))
    });
    store.tamper(changes.collect()).map(Ok).map_err(Error::store)
}
