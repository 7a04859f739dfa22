//! Finds and fetches the holes in a Merkle-Patricia state trie.
#![allow(dead_code)]

mod error;
mod item;
mod parity;
pub mod snap;
mod source;
mod store;
mod trie;

pub use alloy_primitives::B256;
pub use alloy_trie::Nibbles;
pub use bytes::Bytes;
pub use error::Error;
pub use item::{Item, Kind};
pub use parity::ParityStore;
pub use source::{FetchError, NodeSource, Request};
pub use store::{Batch, Keying, NodeStore, Record, StoreError, Table};
