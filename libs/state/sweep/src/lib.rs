//! Checks the trie, flat state and code of an Ethereum state in one sequential pass.
//!
//! It sees the state through a [`StateReader`], and knows no client's keys.
//!
//! In the path scheme, nodes sort in the trie's pre-order and flat entries in the order of its
//! leaves. So a depth-first walk needs only four forward cursors: no queue and no visited set.
//!
//! A [`Sweep`] checks any [`Span`] of the state by itself. Every node and every leaf has one
//! [`Position`] and belongs to the span that holds it, so spans that tile the state find each fault
//! exactly once, wherever they are cut.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod cancel;
mod code;
mod column;
mod fault;
mod flat;
mod flat_hasher;
mod hashed;
mod mender;
mod nodes;
mod reader;
mod rehash;
mod span;
mod span_set;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod walk;

pub use cancel::CancelPoller;
pub use code::{CodeIndex, judge_code};
pub use column::{Column, append_node_key, node_key};
pub use fault::{Defect, Fault};
pub use flat::FlatExtent;
pub use hashed::{HashedCursor, HashedEntry};
pub use mender::{FlatBelow, Hole, Mender};
pub use reader::{Scheme, StateReader};
pub use rehash::hash_flat_state;
pub use span::{Position, Span};
pub use span_set::SpanSet;
pub use walk::{Counts, Sweep};
