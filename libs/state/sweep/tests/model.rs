//! The sweep against a model that knows the sound state, under seeded harm and any sharding.

use std::cell::Cell;
use std::collections::BTreeMap;

use alloy_primitives::keccak256;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_sweep::testing::{MemoryStore, State};
use reknit_sweep::{
    CodeIndex, Counts, Defect, Error, Fault, FlatExtent, KeyRange, Position, Scheme, Span, Sweep,
    keys,
};
use reknit_trie::{B256, Item, Nibbles};

const SEEDS: u64 = 300;

fn random_key(rng: &mut ChaCha8Rng) -> B256 {
    B256::new(rng.random())
}

/// Deletes, alters, empties and adds entries, and adds keys that only look like part of the state.
fn harm(state: &State, rng: &mut ChaCha8Rng) -> MemoryStore {
    let mut store = state.store.clone();
    let stored: Vec<_> = store.0.keys().cloned().collect();
    let accounts: Vec<_> = state.accounts.keys().copied().collect();
    for _ in 0..rng.random_range(0..25) {
        let key = stored.choose(rng).unwrap();
        let account = *accounts.choose(rng).unwrap();
        match rng.random_range(0..12) {
            0..3 => drop(store.0.remove(key)),
            3..6 => {
                let mut value = state.store.0[key].clone();
                let index = rng.random_range(0..value.len());
                value[index] ^= 1;
                store.put(key, value);
            }
            6 => store.put(key, []),
            7 => store.put(keys::flat_account(random_key(rng)), [0xc4, 1, 1, 0x80, 0x80]),
            8 => store.put(keys::flat_slot(account, random_key(rng)), [1]),
            9 => store.put(keys::flat_slot(random_key(rng), random_key(rng)), [1]),
            10 => store.put([&key[..], &[3, 16]].concat(), b"a leftover"),
            _ => store.put([&key[..1], &random_key(rng)[1..]].concat(), b"keyed by hash"),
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
fn model(state: &State, harmed: &MemoryStore, extent: Option<&FlatExtent>) -> (Vec<Fault>, Counts) {
    let defect = |key: &[u8]| {
        let held = harmed.0.get(key).filter(|value| !value.is_empty());
        match (state.store.0.get(key), held) {
            (sound, held) if sound == held => None,
            (None, _) => Some(Defect::Extra),
            (_, None) => Some(Defect::Missing),
            _ => Some(Defect::Wrong),
        }
    };
    let holes: Vec<_> =
        state.nodes.iter().filter(|node| defect(&state.key_of(node)).is_some()).collect();
    let is_reached = |item: &Item| !holes.iter().any(|hole| hole.covers(item) && *hole != item);
    let leaf = |owner, key| Item::node(B256::ZERO, owner, Nibbles::unpack(key));

    let mut faults = Vec::new();
    let mut counts = Counts::default();
    for node in state.nodes.iter().filter(|node| is_reached(node)) {
        let Item { hash, owner, path, .. } = *node;
        match defect(&state.key_of(node)) {
            Some(defect) => faults.push(Fault::Node { defect, hash, account: owner, path }),
            None => counts.nodes += 1,
        }
    }
    for (&account, code) in state.accounts.iter().filter(|(key, _)| is_reached(&leaf(None, **key)))
    {
        counts.accounts += 1;
        if let Some(hash) = *code
            && let Some(defect) = defect(&keys::code(hash))
        {
            faults.push(Fault::Code { defect, hash, account: Some(account) });
        }
    }
    let slots =
        state.slots.iter().filter(|(account, slot)| is_reached(&leaf(Some(*account), *slot)));
    counts.slots = slots.count() as u64;

    let all: BTreeMap<_, _> = state.store.0.iter().chain(&harmed.0).collect();
    for key in all.into_keys() {
        let word = |index: usize| B256::from_slice(&key[1 + 32 * index..][..32]);
        let place = match (key[0], key.len()) {
            (b'a', 33) => leaf(None, word(0)),
            (b'o', 65) => leaf(Some(word(0)), word(1)),
            _ => continue,
        };
        match extent {
            None => continue,
            Some(FlatExtent::UpTo(marker)) if key[1..] > marker[..] => continue,
            Some(_) => {}
        }
        if !is_reached(&place) {
            counts.hidden += u64::from(harmed.0.get(key).is_some_and(|value| !value.is_empty()));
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
        counts += sweep.run(*span, &|| false, &mut |fault| faults.push(fault)).unwrap();
    }
    faults.sort();
    (faults, counts)
}

fn whole<'a>(state: &'a State, codes: &'a CodeIndex) -> Sweep<'a> {
    let State { store, scheme, root, .. } = state;
    Sweep {
        store,
        scheme: *scheme,
        root: *root,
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
            codes.merge(CodeIndex::scan(&harmed, span, &|| false, &mut drop).unwrap());
        }
        let sweep = Sweep { store: &harmed, flat: extent.as_ref(), ..whole(&state, &codes) };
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
        let sweep = Sweep { store: &harmed, codes: None, ..whole(&state, &codes) };
        let (faults, counts) = sweep_spans(sweep, &[Span::ALL]);
        let holes = faults.iter().filter_map(Fault::item).map(|hole| hole.hash).collect();

        for spans in [vec![Span::ALL], random_spans(&state, rng)] {
            let unproven = |span| sweep.unproven(span, &holes, &|| false).unwrap();
            let spans: Vec<_> = spans.into_iter().flat_map(unproven).collect();
            let (found, swept) = sweep_spans(sweep, &spans);
            assert_eq!((&found, swept.hidden), (&faults, counts.hidden), "seed {seed}");
            swept_nodes += swept.nodes;
            all_nodes += counts.nodes;
        }
        let sound = whole(&state, &codes).unproven(Span::ALL, &Default::default(), &|| false);
        assert_eq!(sound.unwrap(), []);
    }
    assert!(swept_nodes < all_nodes / 2, "{swept_nodes} of {all_nodes}");
}

#[test]
fn the_ranges_of_any_sharding_tile_their_prefixes() {
    type KeysOf = fn(&Span) -> KeyRange;
    let ranges: [(u8, KeysOf); 4] = [
        (b'A', Span::account_nodes),
        (b'O', Span::storage_nodes),
        (b'a', Span::flat_accounts),
        (b'o', Span::flat_slots),
    ];
    for seed in 0..SEEDS {
        let state = State::generate(seed, 20, Scheme::Path);
        let spans = random_spans(&state, &mut ChaCha8Rng::seed_from_u64(seed));
        for (prefix, range_of) in ranges {
            let mut end = vec![prefix];
            for KeyRange { from, to } in spans.iter().map(range_of) {
                assert_eq!(from, end, "seed {seed}");
                assert!(from <= to, "seed {seed}");
                end = to;
            }
            assert_eq!(end, [prefix + 1], "seed {seed}");
        }
    }
}

#[test]
fn a_large_storage_trie_is_split() {
    let state = State::generate(1, 1000, Scheme::Path);
    let size = |span: Span| state.store.size(&span.storage_nodes());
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
fn code_counts_under_its_bare_hash_and_is_wrong_even_if_unused() {
    let mut state = State::generate(2, 50, Scheme::Path);
    let hash = state.accounts.values().find_map(|code| *code).unwrap();
    let code = state.store.remove(keys::code(hash));
    state.store.put(hash, code);
    let unused = keccak256("unused");
    state.store.put(keys::code(unused), "altered");

    let mut faults = Vec::new();
    let codes =
        CodeIndex::scan(&state.store, Span::ALL, &|| false, &mut |fault| faults.push(fault));
    assert_eq!(faults, [Fault::Code { defect: Defect::Wrong, hash: unused, account: None }]);
    assert_eq!(sweep_spans(whole(&state, &codes.unwrap()), &[Span::ALL]).0, []);
}

#[test]
fn a_node_with_the_right_hash_may_be_malformed() {
    let leaf_of_no_account = [&[0xe3, 0xa1, 0x20][..], &[7; 32], &[1]].concat();
    for value in [b"no node".to_vec(), leaf_of_no_account] {
        let mut state = State::generate(3, 10, Scheme::Path);
        state.root = keccak256(&value);
        state.store.put("A", value);
        let spans = random_spans(&state, &mut ChaCha8Rng::seed_from_u64(3));
        let path = Nibbles::new();
        let fault =
            Fault::Node { defect: Defect::Malformed, hash: state.root, account: None, path };
        assert_eq!(sweep_spans(whole(&state, &CodeIndex::default()), &spans).0, [fault]);
    }
}

#[test]
fn a_cancelled_sweep_gives_no_result() {
    let state = State::generate(4, 3000, Scheme::Path);
    let asked = Cell::new(0);
    let is_cancelled = || asked.replace(asked.get() + 1) == 2;
    let result = whole(&state, &CodeIndex::default()).run(Span::ALL, &is_cancelled, &mut drop);
    assert!(matches!(result, Err(Error::Cancelled)));
    assert_eq!(asked.get(), 3);
}
