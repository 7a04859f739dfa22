//! A running geth, over JSON-RPC: as a guide to the chain's head, and as a database to repair.
//!
//! - A [`Follower`] gives a state root that peers still serve.
//! - An [`Explanation`] says what a line or a log of geth's shows.
//! - [`repair`] runs reknit's healer on geth's own database. It reads through `debug_dbGet` and
//!   writes a patch for `geth db import`; it never opens geth's files.

mod error;
mod error_line;
mod explain;
mod follow;
mod patch;
mod peer_fit;
mod reader;
mod rebuild;
mod repair;
mod report;
mod rpc;
mod rpc_state;
mod salvage;
mod store;

pub use error::Error;
pub use error_line::GethErrorLine;
/// The earlier name of [`GethErrorLine`].
pub use error_line::GethErrorLine as Complaint;
pub use explain::{Cause, Damage, Explanation, Symptom};
pub use follow::{FollowStatus, Follower};
pub use peer_fit::PeerFit;
#[doc(hidden)]
pub use peer_fit::are_on_different_chains;
pub use repair::{Setup, repair};
pub use report::{Fault, Outcome, Report, Scheme};
#[doc(hidden)]
pub use store::PATCH_PART;
