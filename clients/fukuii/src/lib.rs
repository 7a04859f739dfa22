//! Checks and mends the RocksDB database of Fukuii, an Ethereum Classic client.
//!
//! RocksDB itself reads and writes the files. The state is keyed by hash, so a descent finds its holes.
//! Without the feature `rocksdb`, the database is recognised and refused.

#[cfg(feature = "rocksdb")]
mod check;
#[cfg_attr(not(feature = "rocksdb"), path = "without_rocksdb.rs")]
mod client;
#[cfg(feature = "rocksdb")]
mod database;
mod error;
#[cfg(feature = "rocksdb")]
mod fill;
#[cfg(feature = "rocksdb")]
mod inspect;
mod locate;
#[cfg(feature = "rocksdb")]
mod patch;
#[cfg(feature = "rocksdb")]
mod pickle;
#[cfg(feature = "rocksdb")]
mod reader;
#[cfg(feature = "rocksdb")]
mod repair;
#[cfg(all(feature = "rocksdb", feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(feature = "rocksdb")]
#[cfg(test)]
mod tests;
#[cfg(feature = "rocksdb")]
mod wrapper;
#[cfg(feature = "rocksdb")]
mod write;

#[cfg(feature = "rocksdb")]
pub use check::CheckDetails;
pub use client::Fukuii;
pub use error::NoState;
#[cfg(feature = "rocksdb")]
pub use repair::RepairDetails;
