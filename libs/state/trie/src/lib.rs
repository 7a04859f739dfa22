//! The encoding of Ethereum's state trie: places in it, one decoder and one builder.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod account;
mod batch;
mod builder;
mod item;
mod lanes;
mod list;
mod node;
mod update;

pub use account::Account;
pub use alloy_primitives::B256;
pub use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY, Nibbles};
pub use batch::{Batch, Pending};
pub use builder::{Sink, TrieBuilder};
pub use item::{Content, Item, Kind, PLACE_KEY_LEN};
pub use lanes::hash_each;
pub use list::{ListValue, list_root};
pub use node::{
    KEY_NIBBLES, Malformed, Part, Shape, children, decode_compact, for_each_child, for_each_part,
    packed, shape_of,
};
pub use update::{Change, ReadNode, update_trie};
