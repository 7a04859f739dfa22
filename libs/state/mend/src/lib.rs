//! Works out the right value for each fault that a sweep finds.
//!
//! The trie and the flat state are two copies of the same leaves, and every parent names its
//! child's hash. So the flat state follows from a sound trie, and for a lost node any guess can be
//! tested. Only a node or code with the hash that the state names is ever written.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod clues;
mod mender;
mod node;
mod rebuild;
mod search;

pub use mender::{Mender, Spare, Value, Write};
