//! The snap message bodies that healing uses. They are the same over libp2p and RLPx.

mod nodes;
mod range;

pub use self::nodes::{GET_BYTE_CODES, GET_TRIE_NODES, MAX_ITEMS, decode_reply, encode_request};
#[cfg(feature = "serve")]
pub(crate) use self::nodes::{RawPath, Wanted, decode_request, encode_reply};
pub use self::range::{
    GET_ACCOUNT_RANGE, GET_STORAGE_RANGES, decode_range_reply, encode_range_request,
};
#[cfg(feature = "serve")]
pub(crate) use self::range::{decode_range_request, encode_range_reply};
#[doc(hidden)]
pub use crate::range::fetch_by_proofs;
