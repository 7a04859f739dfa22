//! reknit's data directory, its parity-db databases and its small durable files.
//!
//! Everything here blocks. Actors call it from blocking jobs, never on an async thread.

mod audit;
mod database;
mod datadir;
mod error;
mod exchange;
#[doc(hidden)]
pub mod file;
mod ingest;
mod numbers;
mod parity_files;
mod part;
#[cfg(target_os = "linux")]
mod read_ahead;
mod recoverable_tables;
mod reserve;
mod spool;
mod version;

#[doc(hidden)]
pub use audit::{Contents, HashEach};
#[doc(hidden)]
pub use database::{Change, Column, Database, Record};
pub use datadir::DataDir;
#[doc(hidden)]
pub use datadir::PartLock;
pub use error::Error;
#[doc(hidden)]
pub use part::Part;
#[doc(hidden)]
pub use recoverable_tables::RecoverableTables;
#[doc(hidden)]
pub use spool::Spooled;
pub use version::FORMAT_VERSION;
