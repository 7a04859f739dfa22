//! The snap/1 cases of go-ethereum's own protocol suite, put to our server.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use alloy_primitives::{Bytes, keccak256};
use alloy_rlp::RlpEncodable;
use reknit_heal::testing::serve;
use reknit_heal::{B256, ParityStore, snap, state};
use reknit_store::DataDir;
use serde::Deserialize;

#[derive(Deserialize)]
struct Suite {
    parent_root: B256,
    get_trie_nodes: Vec<Case>,
    get_byte_codes: Vec<Case>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Case {
    name: String,
    root: B256,
    paths: Vec<Vec<Bytes>>,
    hashes: Vec<B256>,
    bytes: u64,
    reject: bool,
    expected_hashes: Vec<B256>,
}

#[derive(RlpEncodable)]
struct GetTrieNodes(u64, B256, Vec<Vec<Bytes>>, u64);

#[derive(RlpEncodable)]
struct GetByteCodes(u64, Vec<B256>, u64);

#[test]
#[ignore = "needs the shared data"]
fn the_server_gives_geths_replies() {
    let beside_checkout = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/data");
    let data = PathBuf::from(std::env::var_os("REKNIT_DATA").unwrap_or(beside_checkout.into()));
    let open = |name| File::open(data.join("states/geth-ethtest").join(name)).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let store = Arc::new(ParityStore::open(&DataDir::open(dir.path()).unwrap()).unwrap());
    for name in ["genesis.json", "headstate.json.gz"] {
        state::import(&store, open(name), dir.path()).unwrap();
    }

    let suite: Suite = serde_json::from_reader(open("get_trie_nodes.json")).unwrap();
    let check = |case: &Case, message_id, body: Vec<u8>| {
        let reply = serve(&*store, message_id, &body)
            .map(|reply| snap::decode_reply(&reply.into()).unwrap());
        let reply =
            reply.map(|(id, values)| (id, values.iter().map(keccak256).collect::<Vec<_>>()));
        // The dump does not hold the parent block's state, and an unknown root gets nothing.
        let expected =
            if case.root == suite.parent_root { vec![] } else { case.expected_hashes.clone() };
        assert_eq!(reply, (!case.reject).then_some((9, expected)), "{}", case.name);
    };
    assert_eq!((suite.get_trie_nodes.len(), suite.get_byte_codes.len()), (8, 9));
    for case in &suite.get_trie_nodes {
        check(
            case,
            snap::GET_TRIE_NODES,
            alloy_rlp::encode(GetTrieNodes(9, case.root, case.paths.clone(), case.bytes)),
        );
    }
    for case in &suite.get_byte_codes {
        check(
            case,
            snap::GET_BYTE_CODES,
            alloy_rlp::encode(GetByteCodes(9, case.hashes.clone(), case.bytes)),
        );
    }
}
