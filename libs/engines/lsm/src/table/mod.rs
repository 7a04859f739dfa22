//! Tables (SSTables): the sorted, immutable files that hold nearly all of a database.

pub(crate) mod block;
pub(crate) mod block_checksum;
pub(crate) mod filter;
mod finder;
mod flip_search;
pub(crate) mod footer;
pub(crate) mod index;
pub(crate) mod layout;
pub(crate) mod lookup;
pub(crate) mod meta;
pub(crate) mod open;
pub(crate) mod properties;
pub(crate) mod salvage;
pub(crate) mod store;
pub(crate) mod walk;
pub(crate) mod window;
