//! What a repair found, what it writes, and what it leaves.

use std::path::PathBuf;

use super::losses::{Index, LostKeys};
use crate::report::{FaultCounts, Finding, Report, Unchecked};

/// Before [`super::Plan::apply`] it says what will be, and afterwards what is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// The check before the repair. Its list of faults has given way to [`Self::left_list`].
    pub found: Report,
    /// Values of the state, and damaged files that are replaced. Mending a node may uncover more
    /// faults than were found.
    pub written: FaultCounts,
    /// What geth will build again.
    pub reset: Vec<Index>,
    /// Whether the newest writes are dropped, because a log has lost some before them.
    pub is_log_cut: bool,
    /// About how much space the new files take.
    pub bytes: u64,
    /// The faults of the state that geth will start from. `blocks` and `history` count the kinds
    /// in [`Self::lost`].
    pub left: FaultCounts,
    /// The first 100 of those in the state.
    pub left_findings: Vec<Finding>,
    /// A file with each of them as a line of JSON, once the plan is applied or discarded.
    pub left_list: Option<PathBuf>,
    /// Faults that stay on disk, in values that geth's journal has already replaced.
    pub harmless: u64,
    /// Kinds of keys that may be lost for good.
    pub lost: Vec<LostKeys>,
    /// Why peers were given up.
    pub peer_trouble: Vec<String>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Unchecked>,
    /// The folder with the replaced files, once there is one.
    pub kept: Option<PathBuf>,
}

impl Summary {
    /// Whether there is anything to apply.
    pub fn has_writes(&self) -> bool {
        self.written != FaultCounts::default()
    }

    /// Whether nothing that geth needs is left damaged, once it is applied.
    pub fn is_complete(&self) -> bool {
        self.left == FaultCounts::default()
    }
}
