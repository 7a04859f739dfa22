//! Rigs for tests of the healer and of its hosts. Not a stable interface.
#![allow(missing_docs)]

mod peer;
mod scenario;
mod state;
mod store;

pub use peer::{FakePeer, Manner};
pub use scenario::simulate;
pub use state::{Account, State, holes};
pub use store::MemoryStore;

use crate::{B256, Bytes, Item, Nibbles, NodeStore, ServerConfig, snap};

/// The reply body that the server gives to a request; none if it refuses the request.
pub fn serve(store: &dyn NodeStore, message_id: u8, body: &[u8]) -> Option<Vec<u8>> {
    crate::serve::lookup::answer(store, &ServerConfig::default(), message_id, body)
        .map(|served| served.body)
}

/// Decodes `data` as a trie node at a depth of its choice, and as a stored block.
pub fn fuzz_trie_node(data: &[u8]) {
    let Some((&place, value)) = data.split_first() else { return };
    let path = Nibbles::from_nibbles(vec![7; usize::from(place >> 1).min(64)]);
    let item = Item::node(B256::ZERO, (place & 1 == 1).then_some(B256::ZERO), path);
    if let Ok(children) = crate::trie::children(&item, value) {
        assert!(children.iter().all(|child| item.covers(child) && !item.is_at(child)));
        assert!(children.is_sorted_by(|a, b| a.cmp_place(b).is_lt()));
    }
    drop(crate::block::Block::from_bytes(value.to_vec(), 0).entries());
}

/// Decodes `data` as a snap reply, and answers it as each kind of request.
pub fn fuzz_snap(store: &dyn NodeStore, data: &[u8]) {
    drop(snap::decode_reply(&Bytes::copy_from_slice(data)));
    for message_id in [snap::GET_BYTE_CODES, snap::GET_TRIE_NODES] {
        if let Some(reply) = serve(store, message_id, data) {
            snap::decode_reply(&reply.into()).expect("our own reply is valid");
        }
    }
}

/// Imports `data` as a state file. Whatever is accepted must be a whole state.
pub fn fuzz_state_file(data: &[u8]) {
    let store: std::sync::Arc<dyn NodeStore> = MemoryStore::new(crate::Keying::Hash);
    if let Ok(imported) = crate::state::import_into(&store, data, &std::env::temp_dir()) {
        assert_eq!(holes(&*store, imported.root), []);
    }
}

/// The healer's own decoder, for reference walks in benchmarks.
#[inline]
pub fn for_each_child(item: &Item, value: &[u8], visit: impl FnMut(Item)) {
    crate::trie::for_each_child(item, value, visit).expect("a node of a state trie");
}
