//! Finds the holes in a state that is keyed by hash, with one pass over its database.
//!
//! Such nodes lie in no useful order, so a walk costs a random read for each node, or a pass for
//! each level. Here one pass hashes every stored node, and writes an *outline*: which nodes are
//! sound, and which children each names, in about a seventh of the bytes. A [`Descent`] then goes
//! down that outline level by level.
//!
//! The outline is only a cache. What it lacks is read from the store, and only a lookup of the
//! very node calls it a hole.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod condenser;
mod descent;
mod error;
mod frontier;
mod id;
mod level;
mod pages;
mod reader;
mod record;
mod route;
mod store;
mod writer;

pub use descent::Descent;
pub use error::Error;
pub use level::{Holes, Level, Reached};
pub use reader::Outlines;
pub use store::HashStore;
pub use writer::OutlineWriter;
