//! The chain's half of a check: blocks, head pointers, state history and journal.

pub mod head;
mod proof;
mod recheck;
mod report;
mod survey;

pub use recheck::Recheck;
pub use report::{ChainFault, ChainFound, ChainReport, JournalState};
pub use survey::ChainSurvey;
