//! The healer through its public interface. Its actors run on a paused clock.
//!
//! These tests are here because reknit-heal is optimised in every profile, and its own would be too.

mod actors;
mod events;
mod field_faults;
mod geth_suite;
mod hosts;
mod peers;
mod pivots;
mod properties;
mod ranges;
mod records;
mod rig;
#[cfg(feature = "rocksdb")]
mod rocks;
mod server;
mod sorted;
mod state_files;
