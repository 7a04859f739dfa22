//! The sweep against a model that knows the sound state, under seeded harm and any sharding.

use std::collections::BTreeMap;

use alloy_primitives::keccak256;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_kv::{CancellationToken, KeyRange, ReadError};
use reknit_sweep::testing::{
    Key, MemoryState, State, account_key, code_key, empty_account, slot_key,
};
use reknit_sweep::{
    CodeIndex, Column, Counts, Defect, Fault, FlatExtent, Position, Scheme, Span, Sweep,
};
use reknit_trie::{B256, Item, Nibbles};

const SEEDS: u64 = 300;

fn random_key(rng: &mut ChaCha8Rng) -> B256 {
    B256::new(rng.random())
}

/// Deletes, alters, empties and adds entries, and adds keys that only look like part of the state.
fn harm(state: &State, rng: &mut ChaCha8Rng) -> MemoryState {
    let mut store = state.store.clone();
    let stored: Vec<_> = store.entries.keys().cloned().collect();
    let accounts: Vec<_> = state.accounts.keys().copied().collect();
    for _ in 0..rng.random_range(0..25) {
        let key = stored.choose(rng).unwrap();
        let account = *accounts.choose(rng).unwrap();
        match rng.random_range(0..12) {
            0..3 => drop(store.entries.remove(key)),
            3..6 => {
                let mut value = state.store.entries[key].clone();
                let index = rng.random_range(0..value.len());
                value[index] ^= 1;
                store.put(key.clone(), value);
            }
            6 => store.put(key.clone(), []),
            7 => store.put(account_key(random_key(rng)), empty_account()),
            8 => store.put(slot_key(account, random_key(rng)), [1]),
            9 => store.put(slot_key(random_key(rng), random_key(rng)), [1]),
            10 => store.put((key.0, [&key.1[..], &[3, 16]].concat()), b"a leftover"),
            _ => store.put((key.0, random_key(rng)[1..].to_vec()), b"keyed by hash"),
        }
    }
    store
}

/// A position at, beside or far from something in the state.
fn random_position(state: &State, rng: &mut ChaCha8Rng) -> Position {
    let node = state.nodes.choose(rng).unwrap();
    let (account, slot) = *state.slots.choose(rng).unwrap();
    let position = match rng.random_range(0..5) {
        0 => Span::below(node.owner, &node.path).first,
        1 => Position { account, slot },
        2 => Position { account, slot: B256::ZERO },
        3 => Position { account, slot: random_key(rng) },
        _ => Position { account: random_key(rng), slot: random_key(rng) },
    };
    let beside = [Some(position), position.next(), position.previous()];
    beside.choose(rng).unwrap().unwrap_or(position)
}

fn random_spans(state: &State, rng: &mut ChaCha8Rng) -> Vec<Span> {
    let cuts = rng.random_range(0..40);
    let mut lasts: Vec<_> = (0..cuts).map(|_| random_position(state, rng)).collect();
    lasts.push(Position::MAX);
    lasts.sort();
    lasts.dedup();
    let firsts = [Position::MIN].into_iter().chain(lasts.iter().filter_map(|last| last.next()));
    firsts.zip(&lasts).map(|(first, &last)| Span { first, last }).collect()
}

fn random_extent(state: &State, rng: &mut ChaCha8Rng) -> Option<FlatExtent> {
    let Position { account, slot } = random_position(state, rng);
    match rng.random_range(0..8) {
        0 => None,
        1 => Some(FlatExtent::UpTo(account.to_vec())),
        2 => Some(FlatExtent::UpTo([account.0, slot.0].concat())),
        _ => Some(FlatExtent::Whole),
    }
}

/// Compares each key with its sound value, and then drops what a hole hides.
fn model(state: &State, harmed: &MemoryState, extent: Option<&FlatExtent>) -> (Vec<Fault>, Counts) {
    let defect = |key: &Key| {
        let held = harmed.entries.get(key).filter(|value| !value.is_empty());
        match (state.store.entries.get(key), held) {
            (sound, held) if sound == held => None,
            (None, _) => Some(Defect::Extra),
            (_, None) => Some(Defect::Missing),
            _ => Some(Defect::Wrong),
        }
    };
    let holes: Vec<_> =
        state.nodes.iter().filter(|node| defect(&state.store.key_of(node)).is_some()).collect();
    let is_reached = |item: &Item| !holes.iter().any(|hole| hole.covers(item) && *hole != item);
    let leaf = |owner, key| Item::node(B256::ZERO, owner, Nibbles::unpack(key));

    let mut faults = Vec::new();
    let mut counts = Counts::default();
    for node in state.nodes.iter().filter(|node| is_reached(node)) {
        let Item { hash, owner, path, .. } = *node;
        match defect(&state.store.key_of(node)) {
            Some(defect) => faults.push(Fault::Node { defect, hash, account: owner, path }),
            None => counts.nodes += 1,
        }
    }
    for (&account, code) in state.accounts.iter().filter(|(key, _)| is_reached(&leaf(None, **key)))
    {
        counts.accounts += 1;
        if let Some(hash) = *code
            && let Some(defect) = defect(&code_key(hash))
        {
            faults.push(Fault::Code { defect, hash, account: Some(account) });
        }
    }
    let slots =
        state.slots.iter().filter(|(account, slot)| is_reached(&leaf(Some(*account), *slot)));
    counts.slots = slots.count() as u64;

    let all: BTreeMap<_, _> = state.store.entries.iter().chain(&harmed.entries).collect();
    for key in all.into_keys() {
        let word = |index: usize| B256::from_slice(&key.1[32 * index..][..32]);
        let place = match (key.0, key.1.len()) {
            (Column::Accounts, 32) => leaf(None, word(0)),
            (Column::Slots, 64) => leaf(Some(word(0)), word(1)),
            _ => continue,
        };
        match extent {
            None => continue,
            Some(FlatExtent::UpTo(marker)) if key.1 > *marker => continue,
            Some(_) => {}
        }
        if !is_reached(&place) {
            counts.hidden +=
                u64::from(harmed.entries.get(key).is_some_and(|value| !value.is_empty()));
        } else if let Some(defect) = defect(key) {
            faults.push(match place.owner {
                None => Fault::FlatAccount { defect, account: word(0) },
                Some(account) => Fault::FlatSlot { defect, account, slot: word(1) },
            });
        }
    }
    faults.sort();
    (faults, counts)
}

fn sweep_spans(sweep: Sweep<'_>, spans: &[Span]) -> (Vec<Fault>, Counts) {
    let mut faults = Vec::new();
    let mut counts = Counts::default();
    for span in spans {
        counts +=
            sweep.run(*span, &CancellationToken::new(), &mut |fault| faults.push(fault)).unwrap();
    }
    faults.sort();
    (faults, counts)
}

fn whole<'a>(state: &'a State, codes: &'a CodeIndex) -> Sweep<'a> {
    Sweep {
        state: &state.store,
        root: state.root,
        flat: Some(&FlatExtent::Whole),
        codes: Some(codes),
    }
}

#[test]
fn any_sharding_finds_what_the_model_finds() {
    let mut kinds_seen = std::collections::HashSet::new();
    for seed in 0..SEEDS {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let scheme = if seed % 4 == 0 { Scheme::Hash } else { Scheme::Path };
        let state = State::generate(seed, rng.random_range(1..120), scheme);
        let harmed = harm(&state, rng);
        let extent = random_extent(&state, rng);
        let expected = model(&state, &harmed, extent.as_ref());

        // Some spans are left out of the index, as when it is full.
        let mut codes = CodeIndex::default();
        for span in random_spans(&state, rng).into_iter().rev().step_by(1 + seed as usize % 2) {
            codes.merge(
                CodeIndex::scan(&harmed, span, &CancellationToken::new(), &mut drop).unwrap(),
            );
        }
        let sweep = Sweep { state: &harmed, flat: extent.as_ref(), ..whole(&state, &codes) };
        assert_eq!(sweep_spans(sweep, &[Span::ALL]), expected, "seed {seed}");
        assert_eq!(sweep_spans(sweep, &random_spans(&state, rng)), expected, "seed {seed}");
        kinds_seen.extend(expected.0.iter().map(std::mem::discriminant));
    }
    assert_eq!(kinds_seen.len(), 4);
}

#[test]
fn what_hashing_leaves_unproven_holds_every_fault() {
    let (mut swept_nodes, mut all_nodes) = (0, 0);
    for seed in 0..SEEDS / 3 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let state = State::generate(seed, rng.random_range(1..900), Scheme::Hash);
        let harmed = harm(&state, rng);
        let codes = CodeIndex::default();
        let sweep = Sweep { state: &harmed, codes: None, ..whole(&state, &codes) };
        let (faults, counts) = sweep_spans(sweep, &[Span::ALL]);
        let holes = faults.iter().filter_map(Fault::item).map(|hole| hole.hash).collect();

        for spans in [vec![Span::ALL], random_spans(&state, rng)] {
            let unproven = |span| sweep.unproven(span, &holes, &CancellationToken::new()).unwrap();
            let spans: Vec<_> = spans.into_iter().flat_map(unproven).collect();
            let (found, swept) = sweep_spans(sweep, &spans);
            assert_eq!((&found, swept.hidden), (&faults, counts.hidden), "seed {seed}");
            swept_nodes += swept.nodes;
            all_nodes += counts.nodes;
        }
        let sound = whole(&state, &codes).unproven(
            Span::ALL,
            &Default::default(),
            &CancellationToken::new(),
        );
        assert_eq!(sound.unwrap(), []);
    }
    assert!(swept_nodes < all_nodes / 2, "{swept_nodes} of {all_nodes}");
}

#[test]
fn the_ranges_of_any_sharding_tile_each_column() {
    use Column::*;
    let columns = [AccountNodes, StorageNodes, Accounts, Slots, Codes];
    // Spans inside the last account's storage have no account left to begin at.
    let cut = |slot| Position { slot: B256::with_last_byte(slot), ..Position::MAX };
    let in_last_account = vec![
        Span { first: Position::MIN, last: cut(0) },
        Span { first: cut(1), last: cut(5) },
        Span { first: cut(6), last: Position::MAX },
    ];
    let seeded = (0..SEEDS).map(|seed| {
        random_spans(&State::generate(seed, 20, Scheme::Path), &mut ChaCha8Rng::seed_from_u64(seed))
    });
    for spans in seeded.chain([in_last_account]) {
        for column in columns {
            let mut end = Vec::new();
            for span in &spans {
                let KeyRange { from, to } = span.keys_in(column);
                assert_eq!(from, end, "{column:?} {span:?}");
                assert_eq!(to.is_empty(), span.last == Position::MAX, "{column:?} {span:?}");
                assert!(to.is_empty() || from <= to, "{column:?} {span:?}");
                end = to;
            }
        }
    }
}

#[test]
fn a_large_storage_trie_is_split() {
    let state = State::generate(1, 1000, Scheme::Path);
    let size = |span: Span| {
        let entries = state.store.range(Column::StorageNodes, span.keys_in(Column::StorageNodes));
        entries.map(|(key, value)| (key.len() + value.len()) as u64).sum::<u64>()
    };
    let target = size(Span::ALL) / 20;
    let parts = Span::ALL.split(target, size);
    assert!(parts.iter().all(|(span, bytes)| *bytes == size(*span) && *bytes <= target));
    assert!(parts.len() <= 41);
    assert!(parts.iter().any(|(span, _)| span.first.account == span.last.account));

    let spans: Vec<_> = parts.into_iter().map(|(span, _)| span).collect();
    let (faults, counts) = sweep_spans(whole(&state, &CodeIndex::default()), &spans);
    assert_eq!((faults, counts.nodes), (Vec::new(), state.nodes.len() as u64));
}

#[test]
fn a_code_is_wrong_even_if_unused() {
    let mut state = State::generate(2, 50, Scheme::Path);
    let unused = keccak256("unused");
    state.store.put(code_key(unused), "altered");

    let mut faults = Vec::new();
    let codes = CodeIndex::scan(&state.store, Span::ALL, &CancellationToken::new(), &mut |fault| {
        faults.push(fault)
    });
    assert_eq!(faults, [Fault::Code { defect: Defect::Wrong, hash: unused, account: None }]);
    assert_eq!(sweep_spans(whole(&state, &codes.unwrap()), &[Span::ALL]).0, []);
}

#[test]
fn a_node_with_the_right_hash_may_be_malformed() {
    let leaf_of_no_account = [&[0xe3, 0xa1, 0x20][..], &[7; 32], &[1]].concat();
    for value in [b"no node".to_vec(), leaf_of_no_account] {
        let mut state = State::generate(3, 10, Scheme::Path);
        state.root = keccak256(&value);
        state.store.put((Column::AccountNodes, Vec::new()), value);
        let spans = random_spans(&state, &mut ChaCha8Rng::seed_from_u64(3));
        let path = Nibbles::new();
        let fault =
            Fault::Node { defect: Defect::Malformed, hash: state.root, account: None, path };
        assert_eq!(sweep_spans(whole(&state, &CodeIndex::default()), &spans).0, [fault]);
    }
}

#[test]
fn a_cancelled_sweep_gives_no_result() {
    let mut state = State::generate(4, 3000, Scheme::Path);
    let first = *state.accounts.keys().next().unwrap();
    state.store.remove(&account_key(first));
    let cancel = CancellationToken::new();
    let result =
        whole(&state, &CodeIndex::default()).run(Span::ALL, &cancel, &mut |_| cancel.cancel());
    assert!(matches!(result, Err(ReadError::Cancelled)));
}
