//! All of a check but the state on disk: blocks, notes, indexes, histories, journal and old states.

mod faults;
pub mod old_states;
mod path_scheme;
pub mod proof;
mod recheck;
mod report;
mod rollback;
mod survey;
mod tasks;

pub use faults::{ChainFault, ConfigFlaw};
pub use path_scheme::JournalState;
pub use recheck::Recheck;
pub use report::{ChainFound, ChainReport};
pub use survey::{ChainSurvey, Inspection, inspect};
pub use tasks::Work as ChainWork;
