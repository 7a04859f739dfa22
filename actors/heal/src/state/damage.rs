//! Breaks a stored state on purpose.

use std::collections::BTreeMap;

use alloy_primitives::B256;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Error;
use crate::item::{Item, Kind};
use crate::ledger::Visited;
use crate::parity::ParityStore;
use crate::store::NodeStore;
use crate::trie::for_each_child;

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
    let (mut stack, mut visited) = (vec![Item::root(root)], Visited::new(1_000_000));
    while let Some(item) = stack.pop() {
        let Some(value) = (store as &dyn NodeStore).check(&item)?.sound() else { continue };
        for_each_child(&item, &value, |child| {
            if child.kind == Kind::Node && (!child.hangs_from_account() || visited.insert(&child)) {
                stack.push(child);
            }
        })?;
        if item.hash != root {
            victims
                .insert((xxh3_64_with_seed(item.hash.as_slice(), seed), item.hash), (item, value));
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
