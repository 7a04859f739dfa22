//! How reknit checks and mends the files of geth and its forks, and reads their logs.
//!
//! Hosts reach all this through `reknit::check`. The types here are what its results hold in
//! `details`, and in their errors.

mod chain;
mod check;
mod client;
mod error;
mod explain;
mod files;
mod inspect;
mod journal;
mod live;
mod locate;
mod note;
mod peering;
mod repair;
mod start;
mod surroundings;
mod task;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod unknown;
mod unknown_keys;
mod words;

pub use chain::faults::{ChainFault, ConfigFlaw};
pub use chain::path_scheme::JournalState;
pub use chain::report::ChainReport;
pub use check::diagnosis::CheckDetails;
pub use client::Geth;
pub use error::{Mismatch, NoState, Unknown};
pub use explain::cause::{Cause, Damage};
pub use explain::explanation::{Explanation, Symptom};
pub use note::LostKeys;
pub use reknit_chain::{HistoryKind, Index, Part, Pointer};
pub use reknit_ethereum::{Finding, FlatState};
pub use reknit_freezer::Flaw;
pub use reknit_sweep::{Defect, Fault};
pub use repair::harm::Harm;
pub use repair::step::Step;
pub use repair::verdict::RepairDetails;
pub use surroundings::{SideFile, SideFileKind};
