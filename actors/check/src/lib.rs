//! Checks a stopped geth's database by reading its files. A check writes nothing there.
//!
//! [`check`] finds the database, works out which state it holds, and cuts the work into shards of
//! about equal size. Each shard is an actor. What the finished ones found is saved as it comes in,
//! so an interrupted check resumes.
//!
//! [`repair`] mends in place what a check finds.

mod advice;
mod chain;
mod counts;
mod error;
mod files;
#[cfg(feature = "rocksdb")]
mod fukuii;
mod hash_reader;
mod holes;
mod job;
mod locate;
mod note;
mod places;
mod plan;
mod progress;
pub mod repair;
mod report;
mod run;
mod session;
mod setup;
mod shard;
mod start;
mod surroundings;
mod survey;
mod tally;
mod task;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod unknown;
mod walk;
mod workspace;

pub use advice::{Action, NextStep};
pub use chain::{ChainFault, ChainReport, ConfigFlaw, JournalState};
pub use counts::{FaultCounts, FlatState, Unchecked};
pub use error::{Error, NoState, Unknown};
#[cfg(all(feature = "rocksdb", feature = "testing"))]
#[doc(hidden)]
pub use fukuii::testing as fukuii_testing;
pub use progress::Progress;
pub use reknit_chain::{HistoryKind, Index, Part, Pointer};
pub use reknit_freezer::Flaw;
pub use reknit_lsm::{Damage, DamageKind, Engine};
pub use reknit_sweep::{Defect, Fault, Scheme};
pub use report::{Finding, Report};
pub use run::check;
pub use setup::{Config, Only, Setup};
pub use start::{Hazard, Start};
pub use surroundings::{SideFile, SideFileKind};
