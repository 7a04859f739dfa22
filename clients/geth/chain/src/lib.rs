//! geth's schema: its state, blocks and state history, in its freezers and its key-value store.
//!
//! [`keys`] and [`state_keys`] say where geth stores things, and [`GethState`] shows its state to
//! the code that knows no client.
//!
//! A header hashes to its canonical hash and to its child's parent hash, and names the roots of its
//! body and receipts. So a [`Chain`] can check any range of blocks by itself, and a [`Mender`] can
//! take a lost part from anywhere.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod ancient;
mod blocks;
mod blooms;
mod body;
mod chain;
mod check;
mod config;
mod difficulty;
mod digests;
mod era;
mod flipped_bit;
mod frozen_proof;
mod header;
mod history;
mod history_check;
mod history_item;
mod indexes;
pub mod keys;
mod mender;
mod part;
mod pointers;
mod profile;
mod receipts;
pub mod rlp;
mod schema;
mod state;
pub mod state_keys;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;

pub use ancient::Ancient;
pub use blocks::Blocks;
pub use blooms::blooms;
pub use body::{Body, empty as empty_body};
pub use chain::{Chain, Hints};
pub use check::BlockFaults;
pub use config::ChainConfig;
pub use digests::ItemDigests;
pub use era::EraFolder;
pub use flipped_bit::FlippedBits;
pub use frozen_proof::FrozenProof;
pub use header::Header;
pub use history::{History, ItemReader, root_of_state, state_id};
pub use history_check::HistoryFaults;
pub use history_item::{HistoryKind, OldAccount, Transition, old_values, trie_node_sizes};
pub use indexes::claims::Indexes;
pub use indexes::kind::Index;
pub use indexes::sums::IndexSums;
pub use mender::{Mender, Offer, Supplier, Write};
pub use part::{BlockId, Part};
pub use pointers::Pointer;
pub use profile::{GETH, Profile};
pub use receipts::stored_receipts;
pub use schema::KeyKind;
pub use state::{GethState, column_cursor};
