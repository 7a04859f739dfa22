//! The skip schedule of a pass, and a simulator that runs the same code.

pub(crate) mod machine;
mod player;
pub(crate) mod progress;
pub(crate) mod timeline;
