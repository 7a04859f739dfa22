//! Damages seeded states in memory, and requires the very keys and values of before.

use std::sync::{Arc, Mutex};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_kv::{CancellationToken, Cursor, KeyRange, StoreError};
use reknit_mend::{NodeRebuilder, Outcome, RecoverySource, StateWriter, Supply};
use reknit_sweep::testing::{
    Key, MemoryState, State, account_key, code_key, cursor_over, empty_account, slot_key,
};
use reknit_sweep::{
    CodeIndex, Column, Fault, FlatExtent, Position, Scheme, Span, SpanSet, StateReader, Sweep,
};
use reknit_trie::{Account, B256, Item, Nibbles};

const SCHEMES: [Scheme; 2] = [Scheme::Path, Scheme::Hash];

struct Backup(MemoryState);

impl RecoverySource for Backup {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.item(item)
    }

    fn entries(
        &self,
        column: Column,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        self.0.range(column, range.clone()).all(|(key, value)| visit(key, value));
        Ok(())
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Option<Box<dyn Cursor + 'a>> {
        Some(cursor_over(self.0.range(column, range.clone())))
    }
}

/// A backup on a failing disk, which gives its one value only once.
struct Failing(Mutex<Option<Vec<u8>>>);

impl RecoverySource for Failing {
    fn value(&self, _: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.lock().unwrap().take())
    }
}

/// The writes of one round, in order. An empty value is a deletion.
struct Writes<'a> {
    target: &'a MemoryState,
    entries: Vec<(Key, Vec<u8>)>,
}

impl StateWriter for Writes<'_> {
    fn put_item(&mut self, item: &Item, value: &[u8]) -> Result<bool, StoreError> {
        self.entries.push((self.target.key_of(item), value.to_vec()));
        Ok(true)
    }

    fn put_account(&mut self, key: B256, account: Option<&Account>) -> Result<bool, StoreError> {
        self.entries.push((account_key(key), account.map(Account::encode).unwrap_or_default()));
        Ok(true)
    }

    fn put_slot(&mut self, account: B256, slot: B256, value: &[u8]) -> Result<bool, StoreError> {
        self.entries.push((slot_key(account, slot), value.to_vec()));
        Ok(true)
    }
}

/// Cuts `span` at some accounts and slots, as the jobs of a round are.
fn cut(span: Span, state: &State) -> Vec<Span> {
    let slots = state.slots.iter().step_by(97);
    let mut cuts: Vec<_> = slots.map(|&(account, slot)| Position { account, slot }).collect();
    cuts.extend(
        state.accounts.keys().step_by(71).map(|&account| Position { account, ..Position::MAX }),
    );
    cuts.retain(|cut| span.first <= *cut && *cut < span.last);
    cuts.sort();
    let firsts = [span.first].into_iter().chain(cuts.iter().map(|cut| cut.next().unwrap()));
    let lasts = cuts.iter().copied().chain([span.last]);
    firsts.zip(lasts).map(|(first, last)| Span { first, last }).collect()
}

/// Sweeps again only what each round leaves open. Counts the faults that are left, and the writes.
fn mend(
    state: &State,
    store: &mut MemoryState,
    sources: &[Arc<dyn RecoverySource>],
) -> (usize, usize) {
    let cancel = &CancellationToken::new();
    let codes = Some(&CodeIndex::default());
    let supply = &Supply { sources: sources.to_vec(), ..Supply::default() };
    let (mut round, mut written) = (vec![Span::ALL], 0);
    loop {
        let mut writes = Writes { target: store, entries: Vec::new() };
        let sweep = Sweep { state: store, root: state.root, flat: Some(&FlatExtent::Whole), codes };
        let (mut left, mut open) = (0, SpanSet::default());
        let report = &mut |fault: Fault, outcome| {
            left += usize::from(matches!(outcome, Outcome::Left | Outcome::Bare));
            if outcome != Outcome::Mended {
                open.add(fault.span());
            }
        };
        for span in round.iter().flat_map(|span| cut(*span, state)) {
            let mut rebuilder =
                NodeRebuilder::new(sweep, &round, supply, cancel, &mut writes, report);
            rebuilder.run(span).unwrap();
        }
        let entries = writes.entries;
        if entries.is_empty() {
            return (left, written);
        }
        written += entries.len();
        store.entries.extend(entries);
        store.entries.retain(|_, value| !value.is_empty());
        round = open.spans();
    }
}

fn assert_mends(
    state: &State,
    mut store: MemoryState,
    sources: &[Arc<dyn RecoverySource>],
    seed: u64,
) {
    assert_eq!(mend(state, &mut store, sources).0, 0, "seed {seed}");
    assert!(store.entries == state.store.entries, "seed {seed}");
}

fn way_to(state: &State, account: B256) -> Vec<Key> {
    let key = Nibbles::unpack(account);
    let way = state.nodes.iter().filter(|node| node.owner.is_none() && key.starts_with(&node.path));
    way.map(|node| state.store.key_of(node)).collect()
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
                (true, true) => drop(store.entries.remove(&state.store.key_of(node))),
                (true, false) => store.put(state.store.key_of(node), [rng.random(); 40]),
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
    let lost: Vec<_> = store.entries.keys().take(300).cloned().collect();
    store.entries.retain(|key, _| !lost.contains(key));
    assert_eq!(mend(&state, &mut store, &[]), (0, 300));
}

#[test]
fn the_flat_state_comes_back_from_the_trie() {
    for (seed, scheme) in (0..20).zip(SCHEMES.into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, 200, scheme);
        let mut store = state.store.clone();
        for (account, slot) in state.slots.sample(rng, 30) {
            store.remove(&slot_key(*account, *slot));
            store.put(account_key(*account), empty_account());
            store.put(slot_key(*account, rng.random::<[u8; 32]>().into()), [1]);
            store.put(account_key(rng.random::<[u8; 32]>().into()), empty_account());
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
            store.entries.retain(|key, _| !way[1..].contains(key));
            match rng.random_range(0..100) {
                0..2 => store.put(account_key(*account), empty_account()),
                2..50 => drop(store.remove(&account_key(*account))),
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
        store.remove(&account_key(accounts[100]));
        for key in &way_to(&state, accounts[100])[..2] {
            store.remove(key);
        }
        let damaged = store.clone();
        assert_eq!(mend(&state, &mut store, &[]), (1, 0), "seed {seed}");
        assert!(store.entries == damaged.entries);

        // The backup has no trie, its accounts are slim, and the neighbours have changed since.
        let mut backup = MemoryState::new(Scheme::Path);
        for account in &accounts[99..102] {
            backup.put(account_key(*account), [0xc4, 0x80, 0x80, 0x80, 0x80]);
        }
        let lost = account_key(accounts[100]);
        let slim = Account::decode(&state.store.entries[&lost]).unwrap().encode_slim();
        backup.put(lost, slim);
        assert_mends(&state, store, &[Arc::new(Backup(backup))], seed);
    }
}

#[test]
fn code_comes_from_a_source_only_with_its_own_hash() {
    let state = State::generate(3, 50, Scheme::Path);
    let key = code_key(state.accounts.values().find_map(|code| *code).unwrap());
    let mut store = state.store.clone();
    store.remove(&key);
    let mut liar = MemoryState::new(Scheme::Path);
    liar.put(key, "other code");
    assert_eq!(mend(&state, &mut store, &[Arc::new(Backup(liar))]).1, 0);
    assert_mends(&state, store, &[Arc::new(Backup(state.store.clone()))], 3);
}

#[test]
fn a_state_of_which_little_is_left_comes_back_from_a_backup_that_has_holes_too() {
    for (seed, scheme) in (0..20).zip(SCHEMES.into_iter().cycle()) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, 300, scheme);
        let (mut store, mut backup) = (state.store.clone(), state.store.clone());
        for key in state.store.entries.keys() {
            let loser = if rng.random_ratio(1, 20) { &mut backup } else { &mut store };
            loser.remove(key);
        }
        assert_mends(&state, store, &[Arc::new(Backup(backup))], seed);
    }
}

#[test]
fn spans_that_a_failing_source_leaves_hidden_are_swept_later() {
    let state = State::generate(5, 300, Scheme::Path);
    let mut store = state.store.clone();
    let last = *state.accounts.keys().last().unwrap();
    // Without this child, the root cannot be rebuilt from what is stored below it.
    let way = way_to(&state, last);
    let root = store.entries.remove(&way[0]);
    store.remove(&way[1]);
    assert_mends(&state, store, &[Arc::new(Failing(Mutex::new(root)))], 5);
}

#[test]
fn a_trie_that_is_too_large_to_keep_is_rebuilt_in_parts() {
    let state = State::generate(4, 12_000, Scheme::Path);
    let mut store = state.store.clone();
    state.nodes.iter().for_each(|node| drop(store.remove(&state.store.key_of(node))));
    assert_eq!(mend(&state, &mut store, &[]), (0, state.nodes.len()));
    assert!(store.entries == state.store.entries);
}
