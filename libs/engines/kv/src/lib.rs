//! Ordered keys and values, as every storage engine gives them.
//!
//! A [`Snapshot`] is all that the code above an engine sees of it. It knows no client and no trie.
//!
//! This crate serves reknit's other crates. Only what they re-export is a stable interface.

mod error;
mod overlay;
mod range;
mod range_set;
mod snapshot;

pub use error::{ReadError, StoreError};
pub use overlay::{Changes, Overlay};
pub use range::KeyRange;
pub use range_set::KeyRanges;
pub use snapshot::{Cursor, Entry, Snapshot};
pub use tokio_util::sync::CancellationToken;
