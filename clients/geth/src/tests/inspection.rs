//! Which state a database is taken to hold.

use alloy_primitives::keccak256;
use reknit_ethereum::FlatState;
use reknit_sweep::testing::State;
use reknit_sweep::{FlatExtent, Scheme};
use reknit_trie::{B256, EMPTY_ROOT_HASH};

use crate::chain::inspection::inspect;
use crate::error::NoState;
use crate::inspect::state::InspectedState;
use crate::start::prediction::Hazard;
use crate::testing::MemoryFiles;

fn sound(scheme: Scheme) -> (MemoryFiles, B256) {
    let state = State::generate(1, 200, scheme);
    (MemoryFiles::of(&state), state.root)
}

fn inspected(files: &MemoryFiles) -> InspectedState {
    inspect(files, None).unwrap().state
}

fn rewind(files: &MemoryFiles) -> u64 {
    inspect(files, None).unwrap().chain.unwrap().start.rewind
}

fn unwritten(number: u8) -> B256 {
    B256::repeat_byte(number)
}

fn set_state_id(files: &mut MemoryFiles, root: B256, id: u64) {
    files.store.put([b"L", root.as_slice()].concat(), id.to_be_bytes());
}

#[test]
fn a_lost_or_altered_root_node_does_not_pass_for_another_state() {
    let (sound, root) = sound(Scheme::Path);
    let node = &sound.store.0[&b"A"[..]];
    let mut altered = node.clone();
    altered[10] ^= 1;
    let mut without_first_child = [&node[..3], &[0x80], &node[36..]].concat();
    let length = without_first_child.len() as u16 - 3;
    without_first_child[1..3].copy_from_slice(&length.to_be_bytes());

    for value in [Vec::new(), b"no node".to_vec(), altered, without_first_child] {
        let mut files = sound.clone();
        files.store.put("A", value);
        let state = inspected(&files).unwrap();
        assert_eq!((state.scheme, state.root), (Scheme::Path, root));
    }
}

#[test]
fn the_state_ids_decide_between_the_root_node_and_the_flat_root() {
    let (mut files, root) = sound(Scheme::Path);
    files.store.put("SnapshotRoot", unwritten(1));
    let found = |files: &_| inspected(files).map(|state| (state.root, state.flat_state)).unwrap();
    assert_eq!(found(&files), (root, FlatState::OtherRoot));

    set_state_id(&mut files, root, 7);
    set_state_id(&mut files, unwritten(1), 9);
    files.store.put("LastStateID", 7_u64.to_be_bytes());
    assert_eq!(found(&files), (root, FlatState::OtherRoot));
    // The whole top of an older trie is back, as when a newer table is lost.
    files.store.put("LastStateID", 9_u64.to_be_bytes());
    assert_eq!(found(&files), (unwritten(1), FlatState::Checked));
}

#[test]
fn the_flat_state_counts_as_far_as_geth_trusts_it() {
    let (mut files, _) = sound(Scheme::Path);
    let found = |files: &_| {
        let state = inspected(files).unwrap();
        (state.flat.map(|flat| flat.extent), state.flat_state)
    };
    assert_eq!(found(&files), (Some(FlatExtent::Whole), FlatState::Checked));
    files.set_generator(false, &[7; 64]);
    assert_eq!(found(&files), (Some(FlatExtent::UpTo(vec![7; 64])), FlatState::Unfinished));
    files.store.put("SnapshotGenerator", "no list");
    assert_eq!(found(&files), (None, FlatState::Absent));
    files.set_generator(true, &[]);
    files.store.remove("SnapshotRoot");
    assert_eq!(found(&files), (None, FlatState::Absent));
}

#[test]
fn after_a_crash_the_hash_scheme_goes_back_through_the_freezer() {
    let (sound, root) = sound(Scheme::Hash);
    for frozen in 0..=6 {
        let mut files = sound.clone();
        files.set_chain(
            &[unwritten(1), root, unwritten(2), unwritten(3), unwritten(4), unwritten(5)],
            frozen,
        );
        let state = inspected(&files).unwrap();
        assert_eq!((state.scheme, state.root, rewind(&files)), (Scheme::Hash, root, 4));
    }
}

#[test]
fn a_rewind_passes_states_that_are_newer_than_the_flat_state() {
    let (mut files, root) = sound(Scheme::Hash);
    let newer = keccak256("a newer root node");
    files.store.put(newer, "a newer root node");
    files.set_chain(&[unwritten(9), root, unwritten(1), newer, unwritten(2), unwritten(3)], 0);
    files.store.put("SnapshotRoot", unwritten(1));
    let state = inspected(&files).unwrap();
    assert_eq!((state.root, state.flat_state), (root, FlatState::OtherRoot));
    files.store.remove("SnapshotRoot");
    assert_eq!(inspected(&files).unwrap().root, newer);
}

#[test]
fn the_hash_scheme_goes_back_no_further_than_its_pivot() {
    let (mut files, root) = sound(Scheme::Hash);
    files.set_chain(&[unwritten(1), root, unwritten(2), unwritten(3)], 0);
    assert_eq!((inspected(&files).unwrap().root, rewind(&files)), (root, 2));
    files.store.put("LastPivot", [2]);
    let start = inspect(&files, None).unwrap().chain.unwrap().start;
    assert!(start.hazards.contains(&Hazard::Stranded), "{start:?}");
}

#[test]
fn an_empty_state_is_a_state() {
    let mut files = MemoryFiles::default();
    assert_eq!(inspected(&files), Err(NoState::NoChain));
    files.set_chain(&[EMPTY_ROOT_HASH, unwritten(1)], 0);
    assert_eq!(inspected(&files).unwrap().root, EMPTY_ROOT_HASH);
}

#[test]
fn what_cannot_be_checked_is_named() {
    let with = |scheme, key: &str, value: &[u8]| {
        let (mut files, _) = sound(scheme);
        files.store.put(key, value);
        inspected(&files).err()
    };
    assert_eq!(with(Scheme::Path, "SnapSyncStatus", &[2]), None);
    assert_eq!(with(Scheme::Path, "DatabaseVersion", &[9]), None);
    assert_eq!(with(Scheme::Path, "DatabaseVersion", &[10]), Some(NoState::NewerLayout));
    assert_eq!(with(Scheme::Hash, "vA", &[1]), Some(NoState::OtherTrie));

    let (mut files, _) = sound(Scheme::Hash);
    files.store.put("LastPivot", [9]);
    files.store.remove("SnapshotRoot");
    assert_eq!(inspected(&files), Err(NoState::FirstSync));

    let (mut files, _) = sound(Scheme::Hash);
    files.store.0.retain(|key, _| key.len() != 32);
    assert_eq!(inspected(&files), Err(NoState::NoTrie));
}

#[test]
fn the_flag_of_a_snap_sync_means_a_first_sync_only_where_there_is_no_head() {
    let (mut files, root) = sound(Scheme::Path);
    files.store.put("SnapSyncStatus", [1]);
    files.set_chain(&[unwritten(1), root], 0);
    let start = inspect(&files, None).unwrap().chain.unwrap().start;
    assert_eq!(inspected(&files).unwrap().root, root);
    assert!(start.hazards.contains(&Hazard::WaitsForSync), "{start:?}");

    files.set_chain(&[root], 0);
    assert_eq!(inspected(&files), Err(NoState::FirstSync));
}
