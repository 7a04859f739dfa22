//! Works out the right value for each fault that a sweep finds.
//!
//! The trie and the flat state are two copies of the same leaves, and every parent names its
//! child's hash. So the flat state follows from a sound trie, and for a lost node any guess can be
//! tested. Only a node or code with the hash that the state names is ever written.
//!
//! It reads through a [`reknit_sweep::StateReader`] and writes through a [`StateWriter`], and knows
//! no client's keys.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod candidates;
mod direct;
mod finder;
mod flat;
mod node;
mod rebuilder;
mod search;
mod source;
mod source_reader;
mod subtree;
mod writer;

pub use direct::rebuild_alone;
pub use finder::Supply;
pub use rebuilder::{NodeRebuilder, Outcome};
pub use source::{RecoverySource, find_value};
pub use writer::StateWriter;
