//! Reads, proves and mends the trees that IAVL v1 keeps in a key-value database.
//!
//! A node's key is its version and a nonce, and a child is never newer than its parent. So a
//! [`Sweep`] reads a subtree one version at a time, newest first, and each version in key order.
//! It names each damaged place as a [`Breach`], which a [`Mender`] closes only with nodes that give
//! the hash that the place must have.
//!
//! This crate serves reknit's other crates. Only what they re-export is a stable interface.

mod fast;
mod graft;
mod mender;
mod node;
mod path;
mod reader;
mod shape;
mod survivors;
mod sweep;
mod tree;
mod writer;

pub use fast::{IndexLabel, compare_index};
pub use mender::{Mender, TreeSource};
pub use node::{
    Hash, Node, NodeId, empty_hash, put_bytes, put_number, sha256, take_bytes, take_number,
};
pub use path::{Path, Step};
pub use sweep::{Breach, Limits, Piece, Sweep};
pub use tree::{Root, Tree, Write};
