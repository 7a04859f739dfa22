//! Entry points for fuzzing the parsers. None may panic, whatever the bytes.

use std::sync::{Arc, LazyLock};

use super::{MemoryStore, State, holes, serve};
use crate::range::{self, RangeResult};
use crate::{B256, Bytes, Item, Keying, Kind, Nibbles, NodeStore, Request, snap};

static SERVED: LazyLock<(State, Arc<MemoryStore>)> = LazyLock::new(|| {
    let (state, store) = (State::generated(40, 1, 0), MemoryStore::new(Keying::Hash));
    state.write_to(&store);
    (state, store)
});

/// Decodes `data` as a trie node at a depth of its choice, and as a stored block.
pub fn fuzz_trie_node(data: &[u8]) {
    let Some((&place, value)) = data.split_first() else { return };
    let path = Nibbles::from_nibbles(vec![7; usize::from(place >> 1).min(64)]);
    let item = Item::node(B256::ZERO, (place & 1 == 1).then_some(B256::ZERO), path);
    if let Ok(children) = reknit_trie::children(&item, value) {
        assert!(children.iter().all(|child| item.covers(child) && !item.is_at(child)));
        assert!(children.is_sorted_by(|a, b| a.cmp_place(b).is_lt()));
    }
    drop(crate::lists::Block::from_bytes(value.to_vec(), 0).entries());
}

/// Decodes `data` as a snap reply, and answers it as each kind of request.
pub fn fuzz_snap(data: &[u8]) {
    let store = &*SERVED.1;
    drop(snap::decode_reply(&Bytes::copy_from_slice(data)));
    for message_id in [snap::GET_BYTE_CODES, snap::GET_TRIE_NODES] {
        if let Some(reply) = serve(store, message_id, data) {
            snap::decode_reply(&reply.into()).expect("our own reply is valid");
        }
    }
    for message_id in [snap::GET_ACCOUNT_RANGE, snap::GET_STORAGE_RANGES] {
        if let Some(reply) = serve(store, message_id, data) {
            snap::decode_range_reply(message_id, &reply.into()).expect("our own reply is valid");
        }
        if let Ok((_, reply)) = snap::decode_range_reply(message_id, &data.to_vec().into()) {
            let result = RangeResult::new(&tops(message_id), &reply);
            let mut nodes = result.subtrees.iter().flat_map(|subtree| &subtree.nodes);
            assert!(nodes.all(|node| SERVED.0.items.contains(node)));
        }
    }
}

/// The roots of the tries that a kind of range request asks for.
fn tops(message_id: u8) -> Vec<Item> {
    let is_storage = message_id == snap::GET_STORAGE_RANGES;
    let items = SERVED.0.items.iter().map(|(item, _)| *item);
    let tops = items.filter(|item| item.kind == Kind::Node && item.path.is_empty());
    tops.filter(|item| item.owner.is_some() == is_storage).collect()
}

/// A request for a range that is cut short, and its reply.
fn range_seeds(message_id: u8) -> [Vec<u8>; 2] {
    let request = range::request_for(SERVED.0.root, &tops(message_id), 300);
    let (_, body) = snap::encode_range_request(1, &request);
    [serve(&*SERVED.1, message_id, &body).unwrap_or_default(), body]
}

/// Imports `data` as a state file. Whatever is accepted must be a whole state.
pub fn fuzz_state_file(data: &[u8]) {
    let store: Arc<dyn NodeStore> = MemoryStore::new(Keying::Hash);
    if let Ok(imported) = crate::state::import_into(&store, data, &std::env::temp_dir()) {
        assert_eq!(holes(&*store, imported.root), []);
    }
}

/// Valid inputs for [`fuzz_trie_node`], [`fuzz_snap`] and [`fuzz_state_file`].
pub fn fuzz_seeds() -> [Vec<Vec<u8>>; 3] {
    let State { root, items } = &SERVED.0;
    let node = |(item, value): &(Item, Vec<u8>)| {
        [&[(item.path.len() as u8) << 1 | u8::from(item.owner.is_some())], &value[..]].concat()
    };
    let request = |items: &[(Item, Vec<u8>)]| {
        snap::encode_request(1, &Request::new(*root, items.iter().map(|(item, _)| *item).collect()))
            .1
    };
    let account = format!(
        r#"{{"balance":"0x1","nonce":2,"code":"0x60","storage":{{"0x01":"02"}},"address":"{:040x}"}}"#,
        1
    );
    let files = [
        format!(r#"{{"alloc":{{"{:040x}":{account}}}}}"#, 1),
        format!(
            r#"{{"result":{{"root":"{root}","accounts":{{"pre({root})":{account}}},"next":null}}}}"#
        ),
        format!(
            r#"{{"root":"{root}"}} {{"balance":1,"key":"{root}","root":"{root}","codeHash":"{root}"}}"#
        ),
    ];
    let ranges = [snap::GET_ACCOUNT_RANGE, snap::GET_STORAGE_RANGES].map(range_seeds);
    [
        items.iter().map(node).collect(),
        items.chunks(3).map(request).chain(ranges.concat()).collect(),
        files.map(String::into_bytes).into(),
    ]
}
