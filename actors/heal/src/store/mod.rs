//! Where trie nodes and the healer's bookkeeping are kept.

mod lock;
mod node_store;
mod overlay;
#[cfg(feature = "rocksdb")]
pub mod rocks;

pub(crate) use self::lock::StoreLock;
pub(crate) use self::node_store::Held;
pub use self::node_store::{Batch, Keying, NodeStore, Record, Table};
pub use self::overlay::{Journal, NodeReader, Overlay};
