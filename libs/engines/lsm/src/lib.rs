//! Reads the files of Pebble v1, Pebble v2, LevelDB and RocksDB.
//!
//! A [`Database`] shows the keys and values that the engine would show, and opens nothing for
//! writing. Damage never stops a read: it is noted as a [`Damage`], and reading goes on with what
//! survives.
//!
//! Of all versions of a key, in whatever table or log, the one with the highest sequence number
//! counts. Levels only spare a lookup some work, so the same code reads a database whose manifest
//! is lost.
//!
//! In RocksDB, each key has a byte in front that names one of its [`Families`].
//!
//! A repair lays new values over it as a [`Layer`], and plans a sound set of files as a
//! [`Rewrite`]. The crate `reknit-exchange` puts those in place.

mod blob;
mod cache;
mod checksum;
mod coding;
mod compression;
mod cursor;
mod damage;
mod database;
mod directory;
mod edit;
mod engine;
mod error;
mod family;
mod family_list;
mod file_spans;
mod identity;
mod key;
mod log;
mod manifest;
mod merge;
mod recover;
mod rocks_options;
mod source;
mod table;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
mod tombstones;
mod view;
mod write;

pub use cursor::Cursor;
pub use damage::{Damage, DamageKind};
pub use database::{Database, family_names};
pub use directory::{
    FileRole, engine_files, fingerprint, is_database, is_engine_file, is_manifest_pointer,
};
pub use engine::Engine;
pub use error::Error;
pub use family::Families;
pub use file_spans::FileSpan;
pub use identity::is_rocksdb;
pub use log::replay::{LogGap, Replay};
pub use reknit_disk::{Lock, is_locked};
pub use write::buffer::WriteBuffer;
pub use write::layer::{Layer, LayerWriter};
pub use write::rewrite::Rewrite;
