//! Where trie nodes and the healer's bookkeeping are kept.

mod held;
mod lock;
mod node_store;
mod overlay;
#[cfg(feature = "rocksdb")]
pub mod rocks;

pub(crate) use self::held::Held;
pub(crate) use self::lock::StoreLock;
pub use self::node_store::{Batch, Keying, NodeStore, Record, Table};
pub use self::overlay::{Journal, NodeReader, Overlay};
