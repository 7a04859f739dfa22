//! Follows the head of an Ethereum chain over JSON-RPC, to name a state root that peers still serve.

mod error;
mod follower;
mod pace;
mod rpc;

pub use error::Error;
pub use follower::{FollowStatus, Follower};
