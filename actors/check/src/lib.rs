//! Checks a stopped geth's database by reading its files. A check writes nothing there.
//!
//! [`check`] finds the database, works out which state it holds, and cuts the work into shards of
//! about equal size. Each shard is an actor. What the finished ones found is saved as it comes in,
//! so an interrupted check resumes.
//!
//! [`repair`] mends in place what a check finds.

mod chain;
mod error;
mod files;
#[cfg(feature = "rocksdb")]
mod fukuii;
mod hash_reader;
mod holes;
mod job;
mod locate;
mod places;
mod plan;
mod progress;
pub mod repair;
mod report;
mod run;
mod session;
mod setup;
mod shard;
mod survey;
mod tally;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod walk;
mod workspace;

pub use chain::{ChainFault, ChainReport, JournalState};
pub use error::{Error, NoState};
#[cfg(all(feature = "rocksdb", feature = "testing"))]
#[doc(hidden)]
pub use fukuii::testing as fukuii_testing;
pub use progress::Progress;
pub use reknit_chain::{Part, Pointer};
pub use reknit_freezer::Flaw;
pub use reknit_lsm::{Damage, DamageKind, Engine};
pub use reknit_sweep::{Defect, Fault, Scheme};
pub use report::{FaultCounts, Finding, FlatState, Report, Unchecked};
pub use run::check;
pub use setup::{Config, Only, Setup};
