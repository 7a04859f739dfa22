//! Damages seeded states in memory, and requires the very keys and values of before.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_mend::{Mender, Spare};
use reknit_sweep::testing::{MemoryStore, State};
use reknit_sweep::{CodeIndex, FlatExtent, KeyRange, Scheme, Span, StoreError, Sweep, keys};
use reknit_trie::{Item, Kind, Nibbles};

const SCHEMES: [Scheme; 2] = [Scheme::Path, Scheme::Hash];

struct Backup(MemoryStore);

impl Spare for Backup {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.0.get(&keys::code(item.hash)).filter(|_| item.kind == Kind::Code).cloned())
    }

    fn entries(
        &self,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        self.0.range(range).all(|(key, value)| visit(key, value));
        Ok(())
    }
}

/// Sweeps and mends until nothing changes. Gives the faults that are left, and the writes.
fn mend(state: &State, store: &mut MemoryStore, spares: &[&dyn Spare]) -> (usize, usize) {
    let mut written = 0;
    loop {
        let writes = RefCell::new(Vec::new());
        let codes = CodeIndex::default();
        let State { scheme, root, .. } = *state;
        let sweep =
            Sweep { store, scheme, root, flat: Some(&FlatExtent::Whole), codes: Some(&codes) };
        let mender = Mender {
            sweep,
            spares,
            fetched: &HashMap::new(),
            hopeless: &HashSet::new(),
            is_cancelled: &|| false,
            write: &|_, key, value| {
                writes.borrow_mut().push((key.to_vec(), value.to_vec()));
                Ok(())
            },
        };
        let mut left = 0;
        let report =
            &mut |fault, leaf: &[u8]| left += usize::from(!mender.mend(fault, leaf).unwrap());
        sweep.run_with_leaves(Span::ALL, &|| false, report).unwrap();
        if writes.borrow().is_empty() {
            return (left, written);
        }
        for (key, value) in writes.take() {
            written += 1;
            store.0.insert(key, value);
        }
        store.0.retain(|_, value| !value.is_empty());
    }
}

fn assert_mends(state: &State, mut store: MemoryStore, spares: &[&dyn Spare], seed: u64) {
    assert_eq!(mend(state, &mut store, spares).0, 0, "seed {seed}");
    assert!(store.0 == state.store.0, "seed {seed}");
}

fn way_to(state: &State, account: reknit_trie::B256) -> Vec<Vec<u8>> {
    let key = Nibbles::unpack(account);
    let way = state.nodes.iter().filter(|node| node.owner.is_none() && key.starts_with(&node.path));
    way.map(|node| state.key_of(node)).collect()
}

#[test]
fn any_nodes_come_back_from_the_flat_state() {
    for (seed, scheme) in (0..60).zip(SCHEMES.into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, 200, scheme);
        let mut store = state.store.clone();
        let percent = *[1, 30, 100].choose(rng).unwrap();
        for node in &state.nodes {
            match (rng.random_ratio(percent, 100), rng.random()) {
                (true, true) => drop(store.0.remove(&state.key_of(node))),
                (true, false) => store.put(state.key_of(node), [rng.random(); 40]),
                _ => {}
            }
        }
        assert_mends(&state, store, &[], seed);
    }
}

#[test]
fn only_what_differs_is_written() {
    let state = State::generate(1, 2000, Scheme::Path);
    let mut store = state.store.clone();
    let lost: Vec<_> =
        store.range(&KeyRange::under(b"A")).take(300).map(|(key, _)| key.clone()).collect();
    store.0.retain(|key, _| !lost.contains(key));
    assert_eq!(mend(&state, &mut store, &[]), (0, 300));
}

#[test]
fn the_flat_state_comes_back_from_the_trie() {
    for (seed, scheme) in (0..20).zip(SCHEMES.into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, 200, scheme);
        let mut store = state.store.clone();
        for (account, slot) in state.slots.sample(rng, 30) {
            store.remove(keys::flat_slot(*account, *slot));
            store.put(keys::flat_account(*account), [0xc4, 1, 1, 0x80, 0x80]);
            store.put(keys::flat_slot(*account, rng.random::<[u8; 32]>().into()), [1]);
            store
                .put(keys::flat_account(rng.random::<[u8; 32]>().into()), [0xc4, 1, 1, 0x80, 0x80]);
        }
        assert_mends(&state, store, &[], seed);
    }
}

#[test]
fn both_come_back_while_one_copy_of_each_leaf_survives() {
    for seed in 0..40 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, 300, Scheme::Path);
        let mut store = state.store.clone();
        for account in state.accounts.keys() {
            let way = way_to(&state, *account);
            // Every inner node goes, and one of the leaf's two copies.
            store.0.retain(|key, _| !way[1..].contains(key));
            match rng.random_range(0..100) {
                0..2 => store.put(keys::flat_account(*account), [0xc4, 0x80, 0x80, 0x80, 0x80]),
                2..50 => drop(store.remove(keys::flat_account(*account))),
                _ => drop(store.remove(&way[0])),
            }
        }
        assert_mends(&state, store, &[], seed);
    }
}

#[test]
fn a_leaf_that_is_lost_twice_is_left_until_an_older_backup_has_it() {
    for (seed, scheme) in (0..20).zip(SCHEMES.into_iter().cycle()) {
        let state = State::generate(seed, 300, scheme);
        let accounts: Vec<_> = state.accounts.keys().copied().collect();
        let mut store = state.store.clone();
        store.remove(keys::flat_account(accounts[100]));
        for key in &way_to(&state, accounts[100])[..2] {
            store.remove(key);
        }
        let damaged = store.clone();
        assert_eq!(mend(&state, &mut store, &[]), (1, 0), "seed {seed}");
        assert!(store.0 == damaged.0);

        // It has no trie, and the neighbours have changed since.
        let mut backup = MemoryStore::default();
        for account in &accounts[99..102] {
            backup.put(keys::flat_account(*account), [0xc4, 0x80, 0x80, 0x80, 0x80]);
        }
        let lost = keys::flat_account(accounts[100]);
        backup.put(&lost, &state.store.0[&lost]);
        assert_mends(&state, store, &[&Backup(backup)], seed);
    }
}

#[test]
fn code_comes_from_a_spare_only_with_its_own_hash() {
    let state = State::generate(3, 50, Scheme::Path);
    let key = keys::code(state.accounts.values().find_map(|code| *code).unwrap());
    let mut store = state.store.clone();
    store.remove(&key);
    let mut liar = MemoryStore::default();
    liar.put(&key, "other code");
    assert_eq!(mend(&state, &mut store, &[&Backup(liar)]).1, 0);
    assert_mends(&state, store, &[&Backup(state.store.clone())], 3);
}
