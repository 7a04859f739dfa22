//! The states among which a seeded heal moves.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;

use super::{Account, State};
use crate::B256;

/// States that differ a little, over few keys that share long prefixes, so that changes split
/// and merge leaves and extensions, and with few distinct tries and codes, so that they share.
pub fn related_states(rng: &mut ChaCha8Rng) -> Vec<State> {
    let mut keys: Vec<B256> = vec![B256::from(rng.random::<[u8; 32]>())];
    for _ in 0..48 {
        let mut key = *keys.choose(rng).unwrap();
        let from = *[0, 0, 0, 1, 2, 9, 30, 31].choose(rng).unwrap();
        key[from] ^= rng.random_range(1..=255) >> (4 * rng.random_range(0..2));
        // Equal tails would give equal account leaves, which real keys never do.
        key[from + 1..].iter_mut().for_each(|byte| *byte = rng.random());
        keys.push(key);
    }
    let key = |rng: &mut ChaCha8Rng| *keys.choose(rng).unwrap();
    let tries: Vec<BTreeMap<B256, u64>> = [0, 1, 6, 24]
        .map(|slots| (0..slots).map(|_| (key(rng), rng.random_range(1..4))).collect())
        .into();
    let account = |rng: &mut ChaCha8Rng| Account {
        balance: rng.random(),
        code: vec![0x60; rng.random_range(0..4)],
        storage: tries.choose(rng).unwrap().clone(),
    };
    let mut accounts: BTreeMap<_, _> =
        (0..rng.random_range(1..14)).map(|_| (key(rng), account(rng))).collect();
    let mut states = vec![State::of(&accounts)];
    for _ in 0..3 {
        for _ in 0..rng.random_range(1..4) {
            let owner = accounts.keys().copied().choose(rng).unwrap_or_default();
            match rng.random_range(0..6) {
                0 => _ = accounts.insert(key(rng), account(rng)),
                1 => _ = accounts.remove(&owner),
                2 => _ = accounts.insert(owner, account(rng)),
                3 => accounts.entry(owner).or_default().balance ^= 1,
                4 => _ = accounts.entry(owner).or_default().storage.insert(key(rng), 9),
                _ => _ = accounts.entry(owner).or_default().storage.remove(&key(rng)),
            }
        }
        states.push(State::of(&accounts));
    }
    states
}
