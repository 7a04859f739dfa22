//! Finds every hole in a Merkle-Patricia state trie and fetches exactly those.
//!
//! Start a [`Healer`] on a [`NodeStore`], give it [`NodeSource`]s with [`AddSource`], and send it
//! [`Heal`]. [`ParityStore`], [`Libp2pSource`] and [`NodeServer`] are the ready-made pieces.

mod block;
mod config;
mod diff;
mod error;
mod fetch;
mod healer;
mod item;
mod ledger;
mod locate;
mod parity;
mod progress;
mod report;
mod serve;
pub mod snap;
mod sort;
mod source;
pub mod state;
mod store;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
mod trie;
mod walk;

pub use alloy_primitives::B256;
pub use alloy_trie::Nibbles;
pub use bytes::Bytes;
pub use config::Config;
pub use error::Error;
pub use healer::{Abandon, AddSource, Cancel, GetStatus, Healer, ReportFault, Subscribe};
pub use item::{Item, Kind};
pub use ledger::{current_root, unfinished_root};
pub use parity::ParityStore;
pub use report::{Counts, Event, Heal, Outcome, PeerStatus, Report, Status};
pub use serve::{GetServerStatus, Libp2pSource, NodeServer, ServerConfig, ServerStatus};
pub use source::{FetchError, NodeSource, Request};
pub use store::{Batch, Keying, NodeStore, Record, StoreError, Table};
