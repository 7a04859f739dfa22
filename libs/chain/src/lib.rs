//! geth's blocks and state history, in its freezers and its key-value store.
//!
//! A header hashes to its canonical hash and to its child's parent hash, and names the roots of its
//! body and receipts. So a [`Chain`] can check any range of blocks by itself, and a [`Mender`] can
//! take a lost part from anywhere.
//!
//! It serves reknit's other crates. Only what they re-export is a stable interface.

mod ancient;
mod blocks;
mod body;
mod chain;
mod check;
mod difficulty;
mod header;
mod history;
pub mod keys;
mod mender;
mod part;
mod receipts;
mod rlp;

pub use ancient::Ancient;
pub use blocks::Blocks;
pub use chain::{Chain, Pointer};
pub use check::BlockFaults;
pub use header::Header;
pub use history::{History, HistoryFaults};
pub use mender::{Mender, Offer, Supplier, Write};
pub use part::{BlockId, Part};
pub use receipts::stored_receipts;
