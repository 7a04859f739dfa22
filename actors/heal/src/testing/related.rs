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
    // A node with this many missing children is fetched by ranges.
    let fan = if rng.random_bool(0.3) { fan_out(keys[0], rng) } else { Vec::new() };
    keys.extend(&fan);
    let key = |rng: &mut ChaCha8Rng| *keys.choose(rng).unwrap();
    let mut tries: Vec<BTreeMap<B256, u64>> = [0, 1, 6, 24]
        .map(|slots| (0..slots).map(|_| (key(rng), rng.random_range(1..4))).collect())
        .into();
    tries[3].extend(fan.iter().map(|slot| (*slot, 1)));
    let account = |rng: &mut ChaCha8Rng| Account {
        balance: rng.random(),
        code: vec![0x60; rng.random_range(0..4)],
        storage: tries.choose(rng).unwrap().clone(),
    };
    let mut accounts: BTreeMap<_, _> =
        (0..rng.random_range(1..14)).map(|_| (key(rng), account(rng))).collect();
    for owner in fan {
        let plain = Account { balance: rng.random(), ..Account::default() };
        accounts.insert(owner, if rng.random_bool(0.2) { account(rng) } else { plain });
    }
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

/// Keys that branch off in every direction from one place on the way to `stem`.
fn fan_out(stem: B256, rng: &mut ChaCha8Rng) -> Vec<B256> {
    let shared = rng.random_range(0..2);
    let key = |number: u8| {
        let mut key = B256::from(rng.random::<[u8; 32]>());
        key[..shared].copy_from_slice(&stem[..shared]);
        key[shared] = (number % 16) << 4 | key[shared] >> 4;
        key
    };
    (0..22).map(key).collect()
}
