//! Finds every hole in a Merkle-Patricia state trie and fetches exactly those.
//!
//! Start a [`Healer`] on a [`NodeStore`], give it [`NodeSource`]s with [`AddSource`], and send it
//! [`Heal`]; or do the same through a [`Healing`]. The default features add ready-made pieces:
//! `ParityStore` (`parity`), `Libp2pSource` and `NodeServer` (`serve`), and whole states from
//! files or seeds (`state`). The feature `rocksdb` adds `rocks::RocksStore`.

mod checkpoint;
mod config;
mod diff;
mod error;
mod estimate;
mod fetch;
mod healer;
mod journal;
mod lists;
mod locate;
#[cfg(feature = "parity")]
mod parity;
mod range;
mod report;
mod scan;
mod scheduler;
#[cfg(feature = "serve")]
mod serve;
#[cfg_attr(not(feature = "serve"), allow(dead_code))]
pub mod snap;
mod source;
#[cfg(feature = "state")]
pub mod state;
mod store;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod visited;
mod walker;

pub use bytes::Bytes;
pub use config::Config;
pub use error::Error;
pub use healer::{
    Abandon, AddSource, Cancel, GetStatus, Healer, Healing, RemoveSource, ReportFault, Subscribe,
};
pub use journal::{current_root, unfinished_root};
#[cfg(feature = "parity")]
pub use parity::ParityStore;
#[doc(hidden)]
pub use range::{ProvedRange, request_for as range_request};
pub use reknit_kv::{CancellationToken, StoreError};
pub use reknit_trie::{B256, Item, Kind, Nibbles};
pub use report::{Counts, Event, Heal, Outcome, PeerStatus, Report, Status};
#[cfg(feature = "serve")]
pub use serve::{GetServerStatus, Libp2pSource, NodeServer, ServerConfig, ServerStatus};
pub use source::{FetchError, NodeSource, RangeReply, RangeRequest, Request};
#[cfg(feature = "rocksdb")]
pub use store::rocks;
pub use store::{Batch, Journal, Keying, NodeReader, NodeStore, Overlay, Record, Table};
