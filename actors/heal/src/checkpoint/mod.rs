//! The one owner of "complete": which roots are whole, and what a walk has proved so far.
//!
//! **The invariant.** After every commit, a root in [`Stored::complete`] has no hole. Unless its
//! basis is [`Basis::Doubted`], each hole under a walk's root lies at or below
//!
//! - an entry of its queue or its frontier, or
//! - a reference that its pivot move skipped and has yet to hand over, or
//! - a reference that the visited set skipped, to a trie or a code for which this holds at another
//!   place. While [`Sharing`] is not `Covered`, that other place may be gone.
//!
//! So a root is whole once none of those is left, and only [`Checkpoint::end`] says so.
//!
//! This is a pure state machine. Its fields change in `machine` alone, but for the tallies of the
//! lists and the estimate, and all that it writes goes into the caller's batch.

mod layout;
mod machine;
mod stored;
#[cfg(test)]
mod tests;

pub use self::machine::{Checkpoint, Event, Start};
pub use self::stored::{Basis, CHECKPOINT_KEY, CURRENT_KEY, Phase, Sharing, Stored, Walk};
