//! A journal reads as the maps that it was written from, and any cut into spans proves it alike.

use std::collections::BTreeMap;
use std::convert::Infallible;

use alloy_primitives::{Address, keccak256};
use alloy_rlp::encode;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_chain::rlp::write_list;
use reknit_chain::state_keys;
use reknit_kv::{CancellationToken, Changes, KeyRange, Snapshot};
use reknit_sweep::{Position, Span};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, KECCAK_EMPTY, TrieBuilder};

use crate::chain::proof::prove;
use crate::journal::outline::Outline;
use crate::journal::source::Source;
use crate::journal::stored::Journal;
use crate::testing::MemoryFiles;

/// Each account's slots. Slots are by hash, and accounts by the byte that their address repeats.
type Accounts = BTreeMap<u8, BTreeMap<B256, Vec<u8>>>;

/// A state's root, and its nodes and flat values under geth's keys.
fn stored(accounts: &Accounts) -> (B256, Changes) {
    let (mut nodes, mut flat) = (Changes::new(), Changes::new());
    let sink = &mut |item: Item, node: &[u8]| {
        nodes.insert(state_keys::node(item.owner, &item.path), node.to_vec());
        Ok::<_, Infallible>(())
    };
    let by_hash: BTreeMap<_, _> =
        accounts.iter().map(|(byte, slots)| (keccak256([*byte; 20]), slots)).collect();
    let mut trie = TrieBuilder::new(None);
    for (owner, slots) in by_hash {
        let mut storage = TrieBuilder::new(Some(owner));
        for (slot, value) in slots {
            let Ok(()) = storage.add(*slot, value, sink);
            flat.insert(state_keys::flat_slot(owner, *slot), value.clone());
        }
        let Ok(storage_root) = storage.finish(sink);
        let leaf = list(&[encode(1_u8), encode(0_u8), encode(storage_root), encode(KECCAK_EMPTY)]);
        let Ok(()) = trie.add(owner, &leaf, sink);
        flat.insert(state_keys::flat_account(owner), Account::decode(&leaf).unwrap().encode_slim());
    }
    let Ok(root) = trie.finish(sink);
    nodes.extend(flat);
    (root, nodes)
}

/// What `to` has for each key in which it differs.
fn difference(from: &Changes, to: &Changes) -> Changes {
    let keys = from.keys().chain(to.keys()).filter(|key| from.get(*key) != to.get(*key));
    keys.map(|key| (key.clone(), to.get(key).cloned().unwrap_or_default())).collect()
}

fn list(items: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    write_list(&items.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut out);
    out
}

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

/// The encoded keys and values of the columns with these prefixes, by owner, in no key order.
fn by_owner(changes: &Changes, accounts: u8, storage: u8) -> BTreeMap<B256, Pairs> {
    let mut tries = BTreeMap::from([(B256::ZERO, Pairs::new())]);
    for (key, value) in
        changes.iter().rev().filter(|(key, _)| [accounts, storage].contains(&key[0]))
    {
        let (owner, rest) = key[1..].split_at(if key[0] == storage { 32 } else { 0 });
        let pairs = tries.entry(B256::try_from(owner).unwrap_or_default()).or_default();
        pairs.push((encode(rest), encode(&value[..])));
    }
    tries
}

fn nodes(changes: &Changes) -> Vec<u8> {
    let trie = |(owner, pairs): (B256, Pairs)| {
        let nodes: Vec<_> = pairs.into_iter().map(|(path, node)| list(&[path, node])).collect();
        list(&[encode(owner), list(&nodes)])
    };
    list(&by_owner(changes, b'A', b'O').into_iter().map(trie).collect::<Vec<_>>())
}

/// `name` gives an account as the journal has it, from its encoded hash.
fn leaves(changes: &Changes, name: fn(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let mut tries = by_owner(changes, b'a', b'o');
    let accounts = tries.remove(&B256::ZERO).unwrap().into_iter();
    let (names, values): (Vec<_>, Vec<_>) = accounts.map(|(key, own)| (name(key), own)).unzip();
    let storage = |(owner, pairs): (B256, Pairs)| {
        let (slots, values): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        list(&[name(encode(owner)), list(&slots), list(&values)])
    };
    let storages: Vec<_> = tries.into_iter().map(storage).collect();
    [list(&[list(&names), list(&values)]), list(&storages)].concat()
}

fn address_of(hash: Vec<u8>) -> Vec<u8> {
    let mut addresses = (0..=u8::MAX).map(Address::repeat_byte);
    encode(addresses.find(|address| keccak256(address) == hash[1..]).unwrap())
}

struct Story {
    files: MemoryFiles,
    disk: B256,
    journal: Vec<u8>,
    /// The new and the old values of each layer, and where it ends.
    layers: Vec<(Changes, Changes, usize)>,
}

/// Many slots share their first five bytes, so that their keys differ only beyond the index.
fn story(seed: u64, writes: usize) -> Story {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut accounts = Accounts::new();
    let mut next_state = || {
        for _ in 0..writes {
            let slots = accounts.entry(rng.random_range(0..12)).or_default();
            let mut slot = keccak256(rng.random_range(0..writes).to_be_bytes());
            slot[..5].fill(rng.random_range(0..2));
            if rng.random_bool(0.2) {
                slots.pop_first();
            } else {
                slots.insert(slot, encode(rng.random::<u128>()));
            }
        }
        accounts.remove(&rng.random_range(0..24));
        stored(&accounts)
    };
    let (disk, mut state) = next_state();
    let mut files = MemoryFiles::default();
    state.iter().for_each(|(key, value)| files.store.put(key.clone(), value.clone()));
    let (mut journal, mut layers) = ([vec![3], encode(disk)].concat(), Vec::new());
    for index in 0..4 {
        let (root, next) = next_state();
        let (new, mut old) = (difference(&state, &next), difference(&next, &state));
        journal.extend([encode(root), vec![1], nodes(&new)].concat());
        if index == 0 {
            old.clear();
            journal.extend([encode(false), leaves(&new, |hash| hash)].concat());
        } else {
            let flat = [leaves(&new, |hash| hash), leaves(&old, address_of)].concat();
            journal.extend([nodes(&old), encode(false), flat].concat());
        }
        layers.push((new, old, journal.len()));
        state = next;
    }
    assert_ne!(disk, EMPTY_ROOT_HASH);
    Story { files, disk, journal, layers }
}

fn outline(bytes: &[u8], disk: B256) -> Option<Outline> {
    Journal::new(Source::Memory(bytes.to_vec())).unwrap().outline(disk, 0).unwrap()
}

fn entries(snapshot: &dyn Snapshot, range: &KeyRange) -> Pairs {
    let mut cursor = snapshot.cursor(range);
    std::iter::from_fn(|| cursor.next().unwrap().map(|(key, value)| (key.into(), value.into())))
        .collect()
}

fn assert_reads_as(view: &dyn Snapshot, expected: &Changes) {
    assert!(entries(view, &KeyRange::ALL) == entries(expected, &KeyRange::ALL));
    let keys: Vec<_> = expected.keys().step_by(expected.len() / 40).collect();
    for (index, pair) in keys.windows(2).enumerate() {
        assert_eq!(view.get(pair[0]).unwrap().as_ref(), expected.get(pair[0]));
        let from = pair[0][..pair[0].len().saturating_sub(index % 3)].to_vec();
        let range = KeyRange { from, to: pair[1].clone() };
        assert!(entries(view, &range) == entries(expected, &range), "{range:?}");
    }
}

#[test]
fn views_have_the_last_new_value_and_the_first_old_one() {
    let Story { disk, journal, layers, .. } = story(1, 1500);
    assert!(journal.len() > 1 << 20, "it must outgrow the stream's window");
    let outline = outline(&journal, disk).unwrap();
    let (mut newest, mut oldest) = (Changes::new(), Changes::new());
    for (index, (new, ..)) in layers.iter().enumerate() {
        newest.extend(new.clone());
        assert_reads_as(&outline.changes_up_to(index), &newest);
    }
    layers.into_iter().rev().for_each(|(_, old, _)| oldest.extend(old));
    assert_reads_as(&outline.old_values(), &oldest);
}

#[test]
fn a_journal_that_is_cut_anywhere_keeps_its_whole_layers() {
    let Story { disk, journal, layers, .. } = story(2, 3);
    let ends: Vec<usize> = layers.iter().map(|(.., end)| *end).collect();
    for length in 1..=journal.len() {
        let outline = outline(&journal[..length], disk).unwrap();
        assert_eq!(outline.layers.len(), ends.partition_point(|end| *end <= length));
        assert_eq!(outline.is_broken, !ends.contains(&length), "{length}");
    }
}

/// Spans that start at accounts, inside their storage and between them.
fn spans() -> Vec<Span> {
    let mut starts = vec![Position::MIN];
    for account in [2, 5, 7].map(|byte| keccak256([byte; 20])) {
        let slots = [B256::ZERO, B256::right_padding_from(&[0, 0, 0, 0, 0, 0x80]), KECCAK_EMPTY];
        starts.extend(slots.map(|slot| Position { account, slot }));
        starts
            .push(Position { account: B256::right_padding_from(&account[..1]), slot: B256::ZERO });
    }
    starts.sort();
    let lasts = starts[1..].iter().map(|next| next.previous().unwrap()).chain([Position::MAX]);
    starts.iter().zip(lasts).map(|(first, last)| Span { first: *first, last }).collect()
}

fn first_wrong(story: &Story, outline: &Outline, spans: &[Span]) -> (Option<usize>, bool) {
    let cancel = &CancellationToken::new();
    let proof = |span: &Span| prove(&story.files, outline, (story.disk, *span), cancel).unwrap();
    let proofs: Vec<_> = spans.iter().map(proof).collect();
    let has_met_hole = proofs.iter().any(|proof| proof.has_met_hole);
    (proofs.iter().filter_map(|proof| proof.wrong_layer).min(), has_met_hole)
}

#[test]
fn a_flipped_value_is_found_in_its_layer_however_the_state_is_cut() {
    let story = story(3, 20);
    let sound = outline(&story.journal, story.disk).unwrap();
    assert_eq!(first_wrong(&story, &sound, &spans()), (None, false));
    let mut start = 0;
    for (index, (new, old, end)) in story.layers.iter().enumerate() {
        for value in new.values().chain(old.values()).filter(|own| own.len() > 16).step_by(5) {
            let encoded = encode(&value[..]);
            let mut windows = story.journal[start..*end].windows(encoded.len());
            let offset = start + windows.rposition(|bytes| bytes == encoded).unwrap();
            let mut flipped = story.journal.clone();
            flipped[offset + encoded.len() - 3] ^= 4;
            let outline = outline(&flipped, story.disk).unwrap();
            for spans in [vec![Span::ALL], spans()] {
                assert_eq!(first_wrong(&story, &outline, &spans).0, Some(index), "{offset}");
            }
        }
        start = *end;
    }
}

#[test]
fn a_flipped_key_of_an_absent_value_is_found_in_its_layer() {
    let story = story(3, 20);
    let (mut start, mut tried) = (0, [0; 4]);
    for (index, (new, old, end)) in story.layers.iter().enumerate() {
        let is_absent_slot =
            |(key, value): &(&Vec<u8>, &Vec<u8>)| key[0] == b'o' && value.is_empty();
        for (key, _) in new.iter().chain(old).filter(is_absent_slot) {
            let encoded = encode(&key[33..]);
            let windows = story.journal[start..*end].windows(encoded.len()).enumerate();
            for (offset, _) in windows.filter(|(_, bytes)| *bytes == encoded) {
                let mut flipped = story.journal.clone();
                flipped[start + offset + 20] ^= 4;
                let outline = outline(&flipped, story.disk).unwrap();
                assert_eq!(first_wrong(&story, &outline, &[Span::ALL]).0, Some(index), "{offset}");
                tried[index] += 1;
            }
        }
        start = *end;
    }
    assert!(!tried.contains(&0), "{tried:?}");
}

#[test]
fn a_node_with_a_third_field_or_endless_versions_breaks_the_journal() {
    let disk = B256::repeat_byte(1);
    let with_nodes = |nodes: &[Vec<u8>]| {
        let tries = list(&[list(&[encode(B256::ZERO), list(nodes)])]);
        let flat = leaves(&Changes::new(), |hash| hash);
        let journal = [vec![3], encode(disk), encode(disk), vec![1], tries, encode(false), flat];
        outline(&journal.concat(), disk).unwrap().is_broken
    };
    let (path, empty) = (encode(&[1_u8, 2][..]), encode(&b""[..]));
    let deletion = list(&[path.clone(), empty.clone()]);
    assert!(!with_nodes(std::slice::from_ref(&deletion)));
    assert!(with_nodes(&[list(&[path, empty, deletion.clone()])]));
    assert!(with_nodes(&vec![deletion; 100_000]));
}

#[test]
fn a_proof_that_meets_a_hole_on_disk_says_so() {
    let mut story = story(4, 20);
    let outline = outline(&story.journal, story.disk).unwrap();
    story.files.store.0.clear();
    assert_eq!(first_wrong(&story, &outline, &spans()), (None, true));
}
