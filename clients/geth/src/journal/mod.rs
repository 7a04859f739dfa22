//! Reads the path scheme's journal in bounded memory.
//!
//! The journal is concatenated RLP: a write buffer of up to 256 MiB, then a layer for each newer
//! block. Its entries are in the order of Go's maps. One pass through the `stream` notes where each
//! lies, in an `index` that is sorted by key. Whatever needs a value later reads just that value.

pub mod contents;
pub mod index;
pub mod outline;
mod scan;
pub mod source;
pub mod stored;
mod stream;
pub mod view;
