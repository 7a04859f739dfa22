//! Checks and mends the RocksDB database of Fukuii, an Ethereum Classic client.
//!
//! The state is keyed by hash, so a descent finds its holes.

mod check;
mod client;
mod database;
mod error;
mod inspect;
mod pickle;
mod reader;
mod repair;
#[cfg(all(feature = "rocksdb", feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(feature = "rocksdb")]
#[cfg(test)]
mod tests;
mod wrapper;

pub use check::CheckDetails;
pub use client::Fukuii;
pub use error::NoState;
pub use repair::RepairDetails;
