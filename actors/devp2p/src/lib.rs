//! Ethereum clients as sources for reknit's healer: discovery, RLPx, the eth handshake and snap.
//!
//! An [`EnodeSource`] only dials. It needs no chain configuration, because it answers the peer's
//! Status with the peer's own network, genesis and fork id. A [`PeerTable`] keeps several such
//! peers of one [`Chain`], and finds more from [`Bootnode`]s.

mod call;
mod chain;
mod connection;
mod discovery;
mod ecies;
mod enode;
mod error;
mod eth;
mod frame;
mod handshake;
mod key;
mod limits;
mod message;
mod reach;
mod reason;
mod redial;
mod session;
mod snap;
mod source;
mod status;
mod table;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod wire;

pub use chain::Chain;
pub use discovery::{Bootnode, BootnodeError};
pub use enode::{Enode, EnodeError};
pub use key::NodeKey;
pub use source::EnodeSource;
pub use table::{PeerSetup, PeerTable};
