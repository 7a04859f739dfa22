//! The actors. They carry messages and timers; the decisions are made outside this folder.

mod aggregator;
mod alarm;
pub(crate) mod coordinator;
pub(crate) mod dkg_coordinator;
pub(crate) mod gateway;
pub(crate) mod guardian;
mod line;
mod link;
pub(crate) mod privval_dialer;
mod probe;
pub(crate) mod remote_signer;
pub(crate) mod roster;
mod session;
pub(crate) mod shared;
pub(crate) mod shareholder;
mod vote_stream;
