//! Checks the engine's files of any Pebble, LevelDB or RocksDB database, Nethermind's among them.
//!
//! Nothing proves the contents, so a repair mends only what loses no key.

mod check;
mod client;
mod locate;
mod repair;

pub use client::OtherClient;
