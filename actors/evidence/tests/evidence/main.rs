//! The evidence part through its public API, with real actors, keys and parity-db.

mod collection;
mod format;
mod pool;
mod restarts;
mod rig;
mod serving;
mod simulation;
mod strangers;
mod thornode;
mod transfer;
