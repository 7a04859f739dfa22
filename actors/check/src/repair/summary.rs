//! What a repair found, what it writes, and what it leaves.

use std::path::PathBuf;

use super::losses::{Index, LostKeys};
use super::step::Step;
use crate::chain::ChainFault;
use crate::report::{FaultCounts, Finding, Report, Unchecked};

/// Before [`super::Plan::apply`] it says what will be, and afterwards what is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// The check before the repair. Its list of faults has given way to [`Self::left_list`].
    pub found: Report,
    /// Values of the state, damaged files that are replaced, and the chain's faults that are mended.
    /// Mending a node may uncover more faults than were found.
    pub written: FaultCounts,
    /// What it does to the blocks, the head, the state history and the journal.
    pub steps: Vec<Step>,
    /// What geth will build again.
    pub reset: Vec<Index>,
    /// Whether the newest writes are dropped, because a log has lost some before them.
    pub is_log_cut: bool,
    /// About how much space the new files take.
    pub bytes: u64,
    /// The faults of the chain, and of the state that geth will start from. Each kind in
    /// [`Self::lost`] that geth needs counts as one.
    pub left: FaultCounts,
    /// The first 100 of those in the state.
    pub left_findings: Vec<Finding>,
    /// Those in the chain.
    pub left_chain: Vec<ChainFault>,
    /// Pruned blocks that were to be restored, and that no source has. With any, none is restored.
    pub unrestored: u64,
    /// By how many blocks geth will go back, to one whose state it has.
    pub rewind: Option<u64>,
    /// A file with each fault of the state as a line of JSON, once the plan is applied or discarded.
    pub left_list: Option<PathBuf>,
    /// Faults that stay on disk, in values that geth's journal has already replaced.
    pub harmless: u64,
    /// Kinds of keys that may be lost for good.
    pub lost: Vec<LostKeys>,
    /// Why peers were given up.
    pub peer_trouble: Vec<String>,
    /// Whether there were peers, and not all were given up.
    pub has_useful_peer: bool,
    /// What became of the nodes that discovery found, if it was on and a peer was needed.
    pub discovery: Option<String>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Unchecked>,
    /// The folder with the replaced files, once there is one.
    pub kept: Option<PathBuf>,
    /// The folders with the replaced files of the freezers and the journal.
    pub kept_beside: Vec<PathBuf>,
}

impl Summary {
    /// Whether there is anything to apply.
    pub fn has_writes(&self) -> bool {
        self.written != FaultCounts::default() || !self.steps.is_empty()
    }

    /// Whether nothing that geth needs is left damaged, once it is applied.
    pub fn is_complete(&self) -> bool {
        self.left == FaultCounts::default()
    }
}
