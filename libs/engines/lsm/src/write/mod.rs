//! Writes new files beside the engine's. No existing file is ever changed.

mod block;
mod filter;
pub(crate) mod layer;
mod manifest;
pub(crate) mod rewrite;
mod table;
