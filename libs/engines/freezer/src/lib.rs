//! The tables of geth's freezers: numbered items in data files, with an index and a meta file.
//!
//! A [`Table`] opens whatever state its files are in, and an item that cannot be read is merely
//! absent. Nothing here has a checksum, so only the caller can tell whether an item is right.
//!
//! A repair finds lost items again in the data files with [`Table::salvage`], and plans sound files
//! as a [`Rewrite`].

mod folder;
mod format;
mod numbers;
mod opening;
mod planned;
mod reader;
mod relocations;
mod rewrite;
mod salvage;
mod suspects;
mod table;

pub use folder::{Directory, Folder};
pub use format::{Codec, Layout};
pub use numbers::Numbers;
pub use opening::Opening;
pub use planned::Replacements;
pub use reader::{Reader, decompress};
pub use rewrite::Rewrite;
pub use table::{Flaw, Table, indexed_end};
