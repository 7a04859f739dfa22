//! Checks and mends the RocksDB database of Besu, in the formats Bonsai and Forest.

mod blocks;
mod bonsai;
mod check;
mod client;
mod error;
mod explain;
mod files;
mod findings;
mod forest;
mod header;
mod inspect;
mod metadata;
mod quick;
mod receipts;
mod repair;
mod roll;
mod trie_log;
mod verdict;
mod versions;

pub use client::Besu;
pub use error::NoState;
pub use verdict::BesuDetails;
