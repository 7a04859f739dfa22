//! Descends seeded states with holes, and requires what a plain walk by lookups finds.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use alloy_primitives::keccak256;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_kv::{CancellationToken, KeyRange, StoreError};
use reknit_outline::{Descent, HashStore, Holes, OutlineWriter, Outlines, Reached};
use reknit_sweep::testing::{MemoryState, State, code_key};
use reknit_sweep::{Column, Defect, Fault, Scheme, StateReader};
use reknit_trie::{B256, Content, Item, Kind, children};

struct Store {
    state: MemoryState,
    /// What it claims for any range, which decides between scans and lookups.
    size: u64,
    reads: AtomicU64,
}

impl Store {
    fn new(state: MemoryState, size: u64) -> Arc<Self> {
        Arc::new(Self { state, size, reads: AtomicU64::new(0) })
    }

    /// In three parts, as tasks would.
    fn outline(&self, folder: &Path) {
        for (from, to) in
            [(vec![], vec![0x31]), (vec![0x31], vec![0xc7, 9]), (vec![0xc7, 9], vec![])]
        {
            let mut writer = OutlineWriter::new(folder, 0);
            for (key, value) in self.state.range(Column::AccountNodes, KeyRange { from, to }) {
                writer.add(B256::from_slice(key), value);
            }
            writer.finish();
        }
    }
}

impl HashStore for Store {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.reads.fetch_add(u64::from(item.kind == Kind::Node), Ordering::Relaxed);
        self.state.item(item)
    }

    fn scan(
        &self,
        kind: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        self.reads.fetch_add(u64::from(kind == Kind::Node), Ordering::Relaxed);
        let column = if kind == Kind::Code { Column::Codes } else { Column::AccountNodes };
        let mut entries = self.state.range(column, hashes.clone());
        entries.all(|(key, value)| visit(B256::from_slice(key), value));
        Ok(())
    }

    fn size(&self, _: Kind, _: &KeyRange) -> u64 {
        self.size
    }
}

/// Stops in the middle of a level after `levels` of them, if that is given.
fn descend(store: &Arc<Store>, root: B256, folder: &Path, levels: Option<usize>) -> Option<Holes> {
    let (outlines, tops) = (Outlines::open(&folder.join("outlines")), vec![Item::root(root)]);
    let mut descent =
        Descent::open(&folder.join("descent"), store.clone(), outlines, tops, 4096).unwrap();
    for count in 0.. {
        let Some(level) = descent.begin_level().unwrap() else { break };
        let mut reached = Reached::default();
        for bucket in level.buckets() {
            reached += level.visit(bucket, &CancellationToken::new()).unwrap();
            if levels == Some(count) {
                return None;
            }
        }
        descent.end_level(reached).unwrap();
    }
    Some(descent.finish().unwrap())
}

/// Every hole, at each of its places.
fn walk(state: &MemoryState, root: B256) -> BTreeSet<Fault> {
    let (mut holes, mut waiting) = (BTreeSet::new(), vec![Item::root(root)]);
    while let Some(item) = waiting.pop() {
        match state.item(&item).unwrap() {
            None => _ = holes.insert(Fault::of_item(&item, Defect::Missing)),
            Some(value) if keccak256(&value) != item.hash => {
                holes.insert(Fault::of_item(&item, Defect::Wrong));
            }
            Some(value) => waiting.extend(children(&item, &value).unwrap()),
        }
    }
    holes
}

fn assert_finds(holes: &Holes, expected: &BTreeSet<Fault>, seed: u64) {
    let content = |fault: &Fault| fault.item().unwrap().content();
    let distinct: BTreeSet<Content> = expected.iter().map(content).collect();
    assert!(holes.named.iter().all(|hole| expected.contains(hole)), "seed {seed}");
    assert_eq!((holes.named.len(), holes.unnamed), (distinct.len(), 0), "seed {seed}");
}

/// With the remains of an older state, whose holes are no damage.
fn damaged(seed: u64, rng: &mut ChaCha8Rng) -> (MemoryState, B256) {
    let state = State::generate(seed, 1500, Scheme::Hash);
    let mut store = State::generate(seed + 1000, 200, Scheme::Hash).store;
    store.entries.retain(|_, _| rng.random());
    store.entries.extend(state.store.entries.clone());
    let count = *[0, 1, 40].choose(rng).unwrap();
    for node in state.nodes.sample(rng, count) {
        store.put(store.key_of(node), if rng.random() { &[][..] } else { &[0xc0][..] });
    }
    if count > 0 {
        store.remove(&code_key(state.accounts.values().find_map(|code| *code).unwrap()));
    }
    (store, state.root)
}

fn spoil_a_file(folder: &Path, rng: &mut ChaCha8Rng) {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|own| own.unwrap().path()).collect();
    paths.retain(|path| path.metadata().unwrap().len() > 0);
    paths.sort();
    let path = paths.choose(rng).unwrap();
    let mut bytes = fs::read(path).unwrap();
    let at = rng.random_range(0..bytes.len());
    match rng.random_range(0..3) {
        0 => bytes.truncate(at),
        1 => bytes[at..].fill(0),
        _ => bytes[at] ^= 1,
    }
    fs::write(path, bytes).unwrap();
}

#[test]
fn the_same_holes_are_found_with_whole_outlines_with_damaged_ones_and_with_none() {
    for seed in 0..18 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (state, root) = damaged(seed, rng);
        let expected = walk(&state, root);
        let store = Store::new(state, [0, 100 << 20][seed as usize % 2]);
        let folder = tempfile::tempdir().unwrap();
        if seed % 3 > 0 {
            store.outline(&folder.path().join("outlines"));
        }
        if seed % 3 > 1 {
            spoil_a_file(&folder.path().join("outlines/parents"), rng);
            spoil_a_file(&folder.path().join("outlines/leaves"), rng);
        }
        assert_finds(&descend(&store, root, folder.path(), None).unwrap(), &expected, seed);
    }
}

#[test]
fn a_descent_that_is_stopped_finds_the_same_even_if_its_files_are_damaged_meanwhile() {
    for seed in 0..12 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (state, root) = damaged(seed, rng);
        let expected = walk(&state, root);
        let (store, folder) = (Store::new(state, 100 << 20), tempfile::tempdir().unwrap());
        store.outline(&folder.path().join("outlines"));
        for _ in 0..3 {
            assert!(descend(&store, root, folder.path(), Some(rng.random_range(0..3))).is_none());
            if seed % 2 == 1 {
                spoil_a_file(&folder.path().join("descent"), rng);
            }
        }
        assert_finds(&descend(&store, root, folder.path(), None).unwrap(), &expected, seed);
    }
}

#[test]
fn the_nodes_of_a_sound_state_are_not_read_again() {
    let mut state = State::generate(7, 1500, Scheme::Hash);
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(state.store.clone(), 0);
    store.outline(&folder.path().join("outlines"));
    assert!(descend(&store, state.root, folder.path(), None).unwrap().named.is_empty());
    // Only the routes to codes are followed, since these are too few for a scan.
    assert!(store.reads.load(Ordering::Relaxed) < state.nodes.len() as u64 / 20);

    // A storage trie is no state, although every hash in it is right.
    let storage = state.nodes.iter().find(|node| node.owner.is_some() && node.path.is_empty());
    state.root = storage.unwrap().hash;
    let holes = descend(&store, state.root, folder.path(), None).unwrap().named;
    assert!(matches!(holes[0], Fault::Node { defect: Defect::Malformed, .. }));
}
