//! Writes new files beside the engine's. No existing file is ever changed.

mod block;
mod layer;
mod manifest;
mod owner;
mod rewrite;
mod swap;
mod table;

pub use layer::{Layer, LayerWriter};
pub use owner::Owner;
pub use rewrite::Rewrite;
pub use swap::{Phase, Swap};
