//! The peer table: it keeps enough useful peers, out of the named and the discovered ones.

mod actor;
mod census;
mod entry;
mod feed;
mod filter;
mod handle;
mod head;
mod manager;
mod pool;
#[cfg(test)]
mod tests;

pub use self::handle::{PeerSetup, PeerTable};
