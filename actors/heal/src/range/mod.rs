//! Fills holes from ranges of leaves.
//!
//! A range is always requested for known holes, and yields the nodes that their hashes lead to.
//! If a reply was cut short, the children that it did not reach become new holes. So ranges need
//! no stored state besides the ordinary frontier.

mod build;
mod keys;
mod proofs;
mod proved;
#[cfg(test)]
mod tests;

pub(crate) use self::build::{RangeResult, Subtree};
pub use self::keys::request_for;
pub(crate) use self::keys::{last_key, share};
pub use self::proofs::fetch_by_proofs;
pub use self::proved::ProvedRange;
