//! reknit's data directory, its parity-db databases and its small durable files.
//!
//! Everything here blocks. Actors call it from blocking jobs, never on an async thread.

mod database;
mod datadir;
mod error;
pub mod file;
mod reserve;

pub use database::{Change, Column, Database, Record};
pub use datadir::{DataDir, FORMAT_VERSION, PartLock};
pub use error::Error;
