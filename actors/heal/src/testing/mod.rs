//! Rigs for tests of the healer and of its hosts. Not a stable interface.
#![allow(missing_docs)]

mod backend;
mod crowd;
mod fuzz;
mod invariant;
mod peer;
mod related;
mod scenario;
mod state;
mod store;

pub use fuzz::{fuzz_seeds, fuzz_snap, fuzz_state_file, fuzz_trie_node};
pub use peer::{FakePeer, Manner};
pub use scenario::{simulate, simulate_on_parity};
pub use state::{Account, State, holes};
pub use store::{MemoryStore, TestStore};

use crate::{Item, NodeStore, RangeReply, RangeRequest, ServerConfig, snap};

/// The reply body that the server gives to a request; none if it refuses the request.
pub fn serve(store: &dyn NodeStore, message_id: u8, body: &[u8]) -> Option<Vec<u8>> {
    crate::serve::lookup::answer(store, &ServerConfig::default(), message_id, body)
        .map(|served| served.body)
}

/// What the server gives for a range, by way of both encodings.
pub fn serve_range(store: &dyn NodeStore, request: &RangeRequest) -> RangeReply {
    let (message_id, body) = snap::encode_range_request(1, request);
    let reply = serve(store, message_id, &body).expect("our own request is valid");
    snap::decode_range_reply(message_id, &reply.into()).expect("our own reply is valid").1
}

/// The healer's own decoder, for reference walks in benchmarks.
#[inline]
pub fn for_each_child(item: &Item, value: &[u8], visit: impl FnMut(Item)) {
    reknit_trie::for_each_child(item, value, visit).expect("a node of a state trie");
}
