//! The healer's actors on a paused clock.

mod actors;
mod field_faults;
mod hosts;
mod peers;
mod pivots;
mod ranges;
mod records;
mod rig;
#[cfg(feature = "rocksdb")]
mod rocks;
mod server;
mod sorted;
