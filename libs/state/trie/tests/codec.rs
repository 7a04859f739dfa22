//! The builder against alloy's, and the decoder against the builder.

use std::collections::BTreeMap;
use std::convert::Infallible;

use alloy_primitives::U256;
use alloy_trie::{HashBuilder, TrieAccount};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_trie::{
    Account, B256, EMPTY_ROOT_HASH, KECCAK_EMPTY, Nibbles, Part, TrieBuilder, for_each_part,
};

type Map = BTreeMap<Nibbles, Vec<u8>>;

/// Bytes from a tiny alphabet give extensions and inline nodes at every depth.
fn leaves(seed: u64) -> Map {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut leaves = Map::new();
    for _ in 0..rng.random_range(1..30) {
        let key = [0; 32].map(|_: u8| if rng.random_bool(0.03) { 0x11 } else { 0x10 });
        leaves.insert(Nibbles::unpack(key), vec![7; rng.random_range(1..34)]);
    }
    leaves
}

fn build<'a>(top: Nibbles, parts: impl Iterator<Item = (Nibbles, Part<'a>)>) -> (B256, Map) {
    let mut nodes = Map::new();
    let sink = &mut |item: reknit_trie::Item, node: &[u8]| {
        nodes.insert(item.path, node.to_vec());
        Ok::<_, Infallible>(())
    };
    let mut builder = TrieBuilder::below(None, top);
    parts.for_each(|(path, part)| builder.add_part(path, part, sink).unwrap());
    (builder.finish(sink).unwrap(), nodes)
}

fn build_below(top: Nibbles, leaves: &Map) -> (B256, Map) {
    let below = leaves.iter().filter(|(key, _)| key.starts_with(&top));
    build(top, below.map(|(key, value)| (*key, Part::Leaf(value))))
}

#[test]
fn the_root_is_alloys_and_decoding_gives_the_leaves_back() {
    for seed in 0..300 {
        let leaves = leaves(seed);
        let (root, nodes) = build_below(Nibbles::new(), &leaves);
        let mut alloy = HashBuilder::default();
        leaves.iter().for_each(|(key, value)| alloy.add_leaf(*key, value));
        assert_eq!(root, alloy.root(), "seed {seed}");

        let mut decoded = Map::new();
        for (path, node) in &nodes {
            for_each_part(*path, node, |path, part| match part {
                Part::Leaf(value) => assert_eq!(decoded.insert(path, value.to_vec()), None),
                Part::Child(hash) => assert_eq!(alloy_primitives::keccak256(&nodes[&path]), hash),
            })
            .unwrap();
        }
        assert_eq!(decoded, leaves, "seed {seed}");
    }
}

#[test]
fn any_node_is_rebuilt_from_the_leaves_below_it_or_from_its_own_parts() {
    for seed in 0..100 {
        let leaves = leaves(seed);
        for (path, node) in build_below(Nibbles::new(), &leaves).1 {
            let hash = alloy_primitives::keccak256(&node);
            assert_eq!(build_below(path, &leaves).0, hash, "seed {seed}");

            let mut parts = Vec::new();
            for_each_part(path, &node, |path, part| parts.push((path, part))).unwrap();
            let (rebuilt, nodes) = build(path, parts.into_iter());
            assert_eq!((rebuilt, &nodes[&path]), (hash, &node), "seed {seed}");
        }
    }
}

#[test]
fn a_slim_account_leaves_out_what_is_empty() {
    let full =
        alloy_rlp::encode(TrieAccount::new(1, U256::from(300), EMPTY_ROOT_HASH, KECCAK_EMPTY));
    let slim = [0xc6, 0x01, 0x82, 0x01, 0x2c, 0x80, 0x80];
    assert_eq!(Account::decode(&full).unwrap().encode_slim(), slim);
    assert_eq!(Account::decode_slim(&slim).unwrap().encode(), full);
    assert_eq!(Account::decode(&slim), None);
}
