//! Writes new files beside the engine's. No existing file is ever changed.

mod annex;
mod block;
mod disk;
mod layer;
mod manifest;
mod owner;
mod rewrite;
mod swap;
mod table;

pub use annex::Annex;
pub use disk::free_space;
pub use layer::{Layer, LayerWriter};
pub use owner::Owner;
pub use rewrite::Rewrite;
pub use swap::{Phase, Swap};
