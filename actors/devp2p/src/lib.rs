//! Ethereum clients as sources for reknit's healer: RLPx, the eth handshake and snap/1.
//!
//! An [`EnodeSource`] only dials. It needs no chain configuration, because it answers the peer's
//! Status with the peer's own network, genesis and fork id.

mod ecies;
mod enode;
mod error;
mod frame;
mod handshake;
mod key;
mod limits;
mod message;
mod redial;
mod session;
mod source;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod wire;

pub use enode::{Enode, EnodeError};
pub use key::NodeKey;
pub use source::EnodeSource;
