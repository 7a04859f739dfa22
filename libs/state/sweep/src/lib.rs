//! Checks the trie, flat state and code of a geth database in one sequential pass.
//!
//! In the path scheme, nodes sort in the trie's pre-order and flat entries in the order of its
//! leaves. So a depth-first walk needs only four forward cursors: no queue and no visited set.
//!
//! A [`Sweep`] checks any [`Span`] of the state by itself. Every node and every leaf has one
//! [`Position`] and belongs to the span that holds it, so spans that tile the state find each fault
//! exactly once, wherever they are cut.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod code;
mod fault;
mod flat;
mod hashed;
pub mod keys;
mod nodes;
mod overlay;
mod rehash;
mod span;
mod span_set;
mod store;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod walk;

pub use code::{CodeIndex, judge_code, read_code};
pub use fault::{Defect, Fault, Report};
pub use flat::FlatExtent;
pub use nodes::{Scheme, read_node};
pub use overlay::{Changes, Overlay};
pub use rehash::hash_flat_state;
pub use span::{KeyRange, Position, Span};
pub use span_set::SpanSet;
pub use store::{Cursor, Entry, Error, Store, StoreError};
pub use walk::{Counts, Sweep};
