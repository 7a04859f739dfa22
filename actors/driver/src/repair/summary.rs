//! What a repair found, what it writes, and what it leaves, in the terms that all clients share.

use std::path::PathBuf;

use crate::counts::FaultCounts;
use crate::details::Details;
use crate::next_step::NextStep;
use crate::report::{Report, Start, Term};

/// The result of a repair. While there is only a `Plan`, it says what will be.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// The check before the repair. Its list of faults has given way to [`Self::left_list`].
    pub found: Report,
    /// Values of the state, damaged files that are replaced, and the other faults that are mended.
    /// Mending a node may uncover more faults than were found.
    pub written: FaultCounts,
    /// What it does outside the state and the engine's files. Each continues "The repair will".
    pub step_lines: Vec<String>,
    /// Whether the newest writes are dropped, because a WAL has lost some before them.
    pub is_log_cut: bool,
    /// About how much space the new files take.
    pub bytes: u64,
    /// The faults that are left. Once a plan is discarded, those are all that were found.
    pub left: FaultCounts,
    /// The faults that the plan leaves, whether or not it is applied.
    pub unmendable: FaultCounts,
    /// The first of those outside the engine's files. One line each.
    pub left_lines: Vec<String>,
    /// A file with each fault of the state as a line of JSON, once the plan is applied or discarded.
    pub left_list: Option<PathBuf>,
    /// Losses that do not keep the client from running. One sentence each.
    pub notes: Vec<String>,
    /// What the client will do when it is started. None where [`Report::start`] is.
    pub start: Option<Start>,
    /// Whether applying the plan saves the blocks that the client will erase.
    pub saves_blocks: bool,
    /// The file with those blocks, once there is one.
    pub saved_blocks: Option<PathBuf>,
    /// Why peers were given up.
    pub peer_trouble: Vec<String>,
    /// What became of the nodes that discovery found, if it was on and a peer was needed.
    pub discovery: Option<String>,
    /// What the verdict says nothing about.
    pub not_checked: Vec<Term>,
    /// The folder with the replaced files, once there is one.
    pub kept: Option<PathBuf>,
    /// The folders with the replaced files of other databases, freezers and journals.
    pub kept_beside: Vec<PathBuf>,
    /// The client's advice for the faults that are left. Without it, that is a restore.
    /// Hosts want [`Self::next_step`].
    #[doc(hidden)]
    pub remedy: Option<NextStep>,
    /// A sentence of the client's that goes before the advice to start it.
    #[doc(hidden)]
    pub before_start: Option<String>,
    /// One that goes after that advice.
    #[doc(hidden)]
    pub after_start: Option<String>,
    /// What only this client has, such as `geth::RepairDetails`.
    pub details: Details,
    /// Whether a plan with writes was discarded. It may have been asked for where nothing is damaged.
    pub(crate) is_declined: bool,
}

impl Summary {
    /// The summary of a repair that writes nothing, for a client to fill in.
    #[doc(hidden)]
    pub fn unchanged(found: Report) -> Self {
        Self {
            written: FaultCounts::default(),
            step_lines: Vec::new(),
            is_log_cut: false,
            bytes: 0,
            left: found.faults,
            unmendable: found.faults,
            left_lines: Vec::new(),
            left_list: None,
            notes: Vec::new(),
            start: found.start.clone(),
            saves_blocks: false,
            saved_blocks: None,
            peer_trouble: Vec::new(),
            discovery: None,
            not_checked: found.not_checked.clone(),
            kept: None,
            kept_beside: Vec::new(),
            remedy: None,
            before_start: None,
            after_start: None,
            details: Details::default(),
            is_declined: false,
            found,
        }
    }

    /// Whether there is anything to write in the client's folders.
    pub fn has_writes(&self) -> bool {
        !self.written.is_zero() || !self.step_lines.is_empty()
    }

    /// Drops the writes if the client could not start after them, and tells whether it did. New files
    /// would hide from the next quick repair where the damage is.
    pub(crate) fn withhold_unless_startable(&mut self) -> bool {
        let may_start =
            self.is_complete() || self.remedy.as_ref().is_some_and(|step| step.may_start);
        if may_start || !self.has_writes() {
            return false;
        }
        (self.written, self.left) = (FaultCounts::default(), self.found.faults);
        self.step_lines.clear();
        (self.is_log_cut, self.saves_blocks, self.start) = (false, false, self.found.start.clone());
        self.notes =
            vec!["Nothing was written. Without --quick, it mends as much as it can.".into()];
        true
    }

    /// Whether the new files are in place.
    pub fn is_applied(&self) -> bool {
        self.kept.is_some()
    }

    /// Whether the client will start and keep what it has, with no fault left and nothing undone that
    /// was asked for.
    pub fn is_complete(&self) -> bool {
        self.left.is_zero() && !self.is_declined
    }
}
