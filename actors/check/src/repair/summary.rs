//! What a repair found, what it writes, and what it leaves.

use std::collections::BTreeSet;
use std::path::PathBuf;

use reknit_chain::Index;

use super::discard::Discard;
use super::harm::Harm;
use super::peers::Peers;
use super::sources::Tried;
use super::step::Step;
use crate::chain::ChainFault;
use crate::counts::{FaultCounts, Unchecked};
use crate::note::LostKeys;
use crate::report::{Finding, Report};
use crate::start::Start;
use crate::surroundings::SideFile;

/// Before [`super::Plan::apply`] it says what will be, and afterwards what is.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// The check before the repair. Its list of faults has given way to [`Self::left_list`].
    pub found: Report,
    /// Values of the state, damaged files that are replaced, and the other faults that are mended.
    /// Mending a node may uncover more faults than were found.
    pub written: FaultCounts,
    /// What it does outside the state and the engine's files.
    pub steps: Vec<Step>,
    /// What geth will build again.
    pub reset: Vec<Index>,
    /// Whether the newest writes are dropped, because a log has lost some before them.
    pub is_log_cut: bool,
    /// About how much space the new files take.
    pub bytes: u64,
    /// The faults that are left. Once a plan is discarded, those are all that were found.
    pub left: FaultCounts,
    /// The faults that the plan leaves, whether or not it is applied.
    pub unmendable: FaultCounts,
    /// The first 100 of those in the state.
    pub left_findings: Vec<Finding>,
    /// Those in the chain.
    pub left_chain: Vec<ChainFault>,
    /// Those in files that hold no chain data.
    pub left_side_files: Vec<SideFile>,
    /// What the client will do when it is started. None where [`Report::start`] is.
    pub start: Option<Start>,
    /// Pruned blocks that were to be restored, and that no source has. With any, none is restored.
    pub unrestored: u64,
    /// By how many blocks geth will go back, to one whose state it has.
    pub rewind: Option<u64>,
    /// A file with each fault of the state as a line of JSON, once the plan is applied or discarded.
    pub left_list: Option<PathBuf>,
    /// Of the faults that are left in the state, those in values that geth's journal has replaced.
    /// The head does not need them, but a crash or a reorg does.
    pub harmless: u64,
    /// Kinds of keys that may be lost for good.
    pub lost: Vec<LostKeys>,
    /// What it would have to give up in order to mend more.
    pub needs_discard: BTreeSet<Discard>,
    /// Why nothing is written, although there was a plan.
    pub withheld: Option<Harm>,
    /// Whether applying it saves the blocks that geth will erase.
    pub saves_blocks: bool,
    /// The file with those blocks, once there is one.
    pub saved_blocks: Option<PathBuf>,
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
    pub(crate) tried: Tried,
    /// Whether the state that geth starts from has a fault left.
    pub(crate) is_start_state_damaged: bool,
    /// Whether pruned blocks are back, so that geth refuses `--history.chain`.
    pub(crate) is_unpruned: bool,
}

impl Summary {
    /// Of a repair that writes nothing.
    pub(crate) fn unchanged(found: Report, tried: Tried) -> Self {
        Self {
            written: FaultCounts::default(),
            steps: Vec::new(),
            reset: Vec::new(),
            is_log_cut: false,
            bytes: 0,
            left: found.faults,
            unmendable: found.faults,
            left_findings: found.findings.clone(),
            left_chain: found.chain.iter().flat_map(|chain| chain.faults.clone()).collect(),
            left_side_files: found.side_files.clone(),
            start: found.start.clone(),
            unrestored: 0,
            rewind: found.rewind,
            left_list: None,
            harmless: 0,
            lost: Vec::new(),
            needs_discard: BTreeSet::new(),
            withheld: None,
            saves_blocks: false,
            saved_blocks: None,
            peer_trouble: Vec::new(),
            has_useful_peer: tried.peers,
            discovery: None,
            not_checked: found.not_checked.clone(),
            kept: None,
            kept_beside: Vec::new(),
            tried,
            is_start_state_damaged: !found.findings.is_empty(),
            is_unpruned: false,
            found,
        }
    }

    pub(crate) fn note_peers(&mut self, peers: &Peers) {
        self.peer_trouble = peers.troubles();
        self.has_useful_peer = peers.has_any();
        self.discovery = peers.census();
    }

    /// Takes back what a plan that is not carried out would have mended.
    pub(crate) fn decline(&mut self) {
        if self.has_writes() && self.kept.is_none() {
            self.left = self.found.faults;
            (self.start, self.rewind) = (self.found.start.clone(), self.found.rewind);
        }
    }

    /// Whether there is anything to write in the client's folders.
    pub fn has_writes(&self) -> bool {
        !self.written.is_zero() || !self.steps.is_empty() || !self.reset.is_empty()
    }

    /// Whether the client will start and keep what it has, with no fault left.
    pub fn is_complete(&self) -> bool {
        self.left.is_zero()
    }
}
