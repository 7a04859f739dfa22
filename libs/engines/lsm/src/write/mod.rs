//! Writes new files beside the engine's. No existing file is ever changed.

mod block;
pub(crate) mod buffer;
mod filter;
pub(crate) mod layer;
mod manifest;
pub(crate) mod rewrite;
mod table;
