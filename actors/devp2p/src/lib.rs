//! Ethereum clients as sources for reknit's healer: RLPx, the eth handshake and snap/1.
//!
//! An [`EnodeSource`] only dials. It needs no chain configuration, because it answers the peer's
//! Status with the peer's own network, genesis and fork id.

mod call;
mod connection;
mod ecies;
mod enode;
mod error;
mod eth;
mod frame;
mod handshake;
mod key;
mod limits;
mod message;
mod redial;
mod session;
mod snap;
mod source;
mod status;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod wire;

pub use enode::{Enode, EnodeError};
pub use key::NodeKey;
pub use source::EnodeSource;
