//! Ranges from our own server, true and falsified, against states whose every node is known.

use std::collections::BTreeMap;
use std::sync::Arc;

use alloy_primitives::keccak256;
use bytes::Bytes;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_trie::{B256, Item, Kind, Nibbles};

use super::{RangeResult, request_for};
use crate::testing::{Account, State, TestStore, serve_range};
use crate::{Keying, RangeReply, snap};

/// Its keys share long prefixes, which gives extensions and inline nodes at every depth.
fn knotty_state(rng: &mut ChaCha8Rng) -> (State, Arc<TestStore>) {
    let key = |rng: &mut ChaCha8Rng| {
        let mut key = B256::repeat_byte(*[0x00, 0x77, 0xff].choose(rng).unwrap());
        let from = *[0, 0, 1, 15, 31].choose(rng).unwrap();
        key[from..].iter_mut().for_each(|byte| *byte = rng.random());
        key
    };
    let mut accounts = BTreeMap::new();
    for balance in 0..rng.random_range(1..30) {
        let slots = *[0, 1, 3, 40].choose(rng).unwrap();
        let storage = (0..slots).map(|_| (key(rng), rng.random_range(1..300))).collect();
        accounts.insert(key(rng), Account { balance, code: vec![1; slots % 2], storage });
    }
    let state = State::of(&accounts);
    let store = TestStore::new(Keying::Hash);
    state.write_to(&store);
    (state, store)
}

/// One node, some siblings, or some storage roots.
fn any_holes(state: &State, rng: &mut ChaCha8Rng) -> Vec<Item> {
    let nodes = state.items.iter().map(|(item, _)| *item).filter(|item| item.kind == Kind::Node);
    let nodes: Vec<Item> = nodes.collect();
    let one = *nodes.choose(rng).unwrap();
    let goes_with = |item: &Item| match one.hangs_from_account() {
        true => item.hangs_from_account(),
        false => item.owner == one.owner && item.path.len() == one.path.len(),
    };
    let is_taken = |item: &Item| *item == one || (goes_with(item) && rng.random_bool(0.5));
    nodes.into_iter().filter(is_taken).collect()
}

fn assert_is_of(state: &State, result: &RangeResult) {
    for subtree in &result.subtrees {
        assert!(subtree.nodes.iter().all(|node| state.items.contains(node)));
        let mut covered: Vec<Item> = subtree.nodes.iter().map(|(item, _)| *item).collect();
        covered.extend(subtree.unresolved_refs.iter().flat_map(|item| state.below(item)));
        covered.sort_by(Item::cmp_place);
        let below: Vec<Item> = state.below(&subtree.nodes[0].0).copied().collect();
        assert_eq!(
            covered, below,
            "the nodes and the unresolved_refs are all below the hole, once"
        );
    }
}

#[test]
fn a_true_range_cut_anywhere_accounts_for_all_below_its_holes() {
    let mut cuts = 0;
    for seed in 0..400 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (state, store) = knotty_state(rng);
        let holes = any_holes(&state, rng);
        let max_bytes = *[1, 100, 700, 1 << 20].choose(rng).unwrap();
        let reply = serve_range(&*store, &request_for(state.root, &holes, max_bytes));
        let result = RangeResult::new(&holes, &reply);

        assert!(!result.is_invalid, "seed {seed}");
        assert_eq!(result.subtrees[0].nodes[0].0, holes[0], "seed {seed}");
        assert_eq!(result.subtrees.len() + result.unreached.len(), holes.len(), "seed {seed}");
        assert_is_of(&state, &result);
        let mut unresolved_refs =
            result.subtrees.iter().flat_map(|subtree| &subtree.unresolved_refs);
        let is_cut =
            !result.unreached.is_empty() || unresolved_refs.any(|item| !item.path.is_empty());
        assert!(!is_cut || max_bytes < 1 << 20, "seed {seed}");
        cuts += usize::from(is_cut);
    }
    assert!(cuts > 100, "{cuts}");
}

#[test]
fn any_change_to_the_leaves_is_found_out_and_yields_no_false_node() {
    type Leaves = Vec<(B256, Bytes)>;
    let changes: [fn(&mut Leaves, usize); 6] = [
        |leaves, at| _ = leaves.remove(at),
        |leaves, at| leaves.swap(at, at + 1),
        |leaves, at| leaves.insert(at, leaves[at].clone()),
        |leaves, at| leaves[at].0[31] ^= 1,
        |leaves, at| leaves[at + 1].1 = Bytes::from_static(&[0xc4, 0x7e, 0x7e, 0x80, 0x80]),
        |leaves, at| leaves[at].1 = Bytes::new(),
    ];
    let mut tried = 0;
    for seed in 0..300 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (state, store) = knotty_state(rng);
        let tops = state.items.iter().map(|(item, _)| *item);
        let tops = tops.filter(|item| item.kind == Kind::Node && item.path.is_empty());
        let holes = [*tops.collect::<Vec<_>>().choose(rng).unwrap()];
        let max_bytes = *[300, 1 << 20].choose(rng).unwrap();
        let reply = serve_range(&*store, &request_for(state.root, &holes, max_bytes));
        for change in changes.iter().filter(|_| reply.tries[0].len() > 1) {
            let mut reply = reply.clone();
            let at = rng.random_range(0..reply.tries[0].len() - 1);
            change(&mut reply.tries[0], at);
            let result = RangeResult::new(&holes, &reply);
            assert!(result.is_invalid && result.subtrees.is_empty(), "seed {seed}");
            assert_eq!(result.unreached, holes);
            tried += 1;
        }
    }
    assert!(tried > 600, "{tried}");
}

#[test]
fn a_cut_range_needs_its_proof_and_may_have_no_further_trie() {
    let accounts = (0..50u64).map(|n| (keccak256(n.to_be_bytes()), Account::default()));
    let state = State::of(&accounts.collect());
    let store = TestStore::new(Keying::Hash);
    state.write_to(&store);
    let holes = [Item::root(state.root)];
    let reply = serve_range(&*store, &request_for(state.root, &holes, 500));
    assert!(!RangeResult::new(&holes, &reply).is_invalid);

    assert!(
        RangeResult::new(&holes, &RangeReply { proof: Vec::new(), ..reply.clone() }).is_invalid
    );
    let tries = vec![reply.tries[0].clone(); 2];
    assert!(RangeResult::new(&holes, &RangeReply { tries, ..reply }).is_invalid);
    assert!(!RangeResult::new(&holes, &RangeReply::default()).is_invalid);
}

#[test]
fn a_server_ends_a_range_before_its_own_hole() {
    for seed in 0..300 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (state, store) = knotty_state(rng);
        let holes = any_holes(&state, rng);
        for (item, _) in state.items.sample(rng, 5) {
            store.tamper(item, rng.random::<bool>().then(|| b"rot".into()));
        }
        let reply = serve_range(&*store, &request_for(state.root, &holes, 1 << 20));
        let result = RangeResult::new(&holes, &reply);
        assert!(!result.is_invalid, "seed {seed}");
        assert_is_of(&state, &result);
    }
}

#[test]
fn a_proof_of_a_trie_with_countless_leaves_is_not_unfolded() {
    let branch = |child: B256| {
        let mut fields = vec![Bytes::copy_from_slice(child.as_slice()); 16];
        fields.push(Bytes::new());
        Bytes::from(alloy_rlp::encode(fields))
    };
    let value = Bytes::from(vec![7; 40]);
    let leaf = alloy_rlp::encode(vec![Bytes::from_static(&[0x20]), value.clone()]);
    let mut proof = vec![Bytes::from(leaf)];
    for depth in 0..64 {
        proof.push(branch(keccak256(&proof[depth])));
    }
    let top = Item::node(keccak256(&proof[64]), Some(B256::ZERO), Nibbles::new());
    let leaves = vec![(B256::ZERO, value.clone()), (super::keys::LAST_KEY, value)];
    assert!(RangeResult::new(&[top], &RangeReply { tries: vec![leaves], proof }).is_invalid);
}

#[test]
fn a_reply_with_too_much_in_it_is_refused() {
    let decodes = |reply: RangeReply| {
        let body = snap::encode_range_reply(snap::GET_STORAGE_RANGES, 1, &reply);
        snap::decode_range_reply(snap::GET_STORAGE_RANGES, &body.into()) == Ok((1, reply))
    };
    let reply = |tries, leaves, proof| RangeReply {
        tries: vec![vec![(B256::ZERO, Bytes::from_static(b"v")); leaves]; tries],
        proof: vec![Bytes::new(); proof],
    };
    assert!(decodes(reply(1024, 64, 130)));
    assert!(!decodes(reply(1025, 0, 0)));
    assert!(!decodes(reply(1024, 65, 0)));
    assert!(!decodes(reply(1, 1, 131)));
}
