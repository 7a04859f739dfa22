//! The stored part of the checkpoint, and what can be read from it. Only `machine` changes it.

use reknit_trie::{B256, EMPTY_ROOT_HASH};
use serde::{Deserialize, Serialize};

use crate::estimate::Estimate;
use crate::lists::Lists;

pub const CHECKPOINT_KEY: &[u8] = b"checkpoint";
pub const CURRENT_KEY: &[u8] = b"current";

/// What a walk's knowledge of the places behind it rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// It read them itself.
    Walked,
    /// It read them in a rescan, which another rescan may therefore resume.
    Rescanned,
    /// It began from a root recorded as complete.
    Recorded,
    /// It read them, but another request may since have filled its frontier by path. A pivot move
    /// would overwrite those nodes unseen, so it can only be finished.
    Patched,
    /// A fault was seen where it may have been. It proves nothing.
    Doubted,
}

/// What a walk is doing. A pivot move goes through the last two, and never touches old entries:
/// those that the new root does not need are dropped when they turn out to be holes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Walking,
    /// Fetching the nodes of `target` that differ from the root's. This can be dropped at any time.
    Diffing {
        target: B256,
        lists: Lists,
        estimate: Box<Estimate>,
    },
    /// The root has changed. What the diff staged or skipped is being handed over.
    Switching {
        lists: Lists,
    },
}

/// Whether each reference that the visited set skipped is walked at some other place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sharing {
    Covered,
    /// A hole was dropped with its account, and other accounts may share it.
    Orphaned,
    /// This many of the oldest skipped references have still to be looked at again.
    Rechecking(u64),
}

/// An unfinished walk.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Walk {
    pub(super) root: B256,
    pub(super) basis: Basis,
    pub(super) phase: Phase,
    pub(super) lists: Lists,
    pub(super) sharing: Sharing,
    /// The last record written before the root last changed. Later pages are the root's own.
    pub(super) moved_after: Option<u64>,
    pub(super) healed: u64,
    pub(super) estimate: Estimate,
}

/// The part that outlives a request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// Roots known to be whole, the latest last.
    pub(super) complete: Vec<B256>,
    pub(super) walk: Option<Walk>,
}

impl Stored {
    #[cfg(any(test, feature = "state"))]
    pub fn complete(&self) -> &[B256] {
        &self.complete
    }

    pub fn walk(&self) -> Option<&Walk> {
        self.walk.as_ref()
    }

    /// The root being healed; failing that, the last one found whole.
    pub fn latest_root(&self) -> Option<B256> {
        self.walk().map(Walk::target).or(self.complete.last().copied())
    }

    /// The root of the stored walk, unless its top node was never found.
    pub fn unfinished_root(&self) -> Option<B256> {
        let walk = self.walk()?;
        match &walk.phase {
            Phase::Diffing { target, estimate, .. } if estimate.done() > 0 => Some(*target),
            // The move has found nothing, and there was no work before it.
            Phase::Diffing { .. } if walk.lists.is_unused() => None,
            _ => walk.has_begun().then_some(walk.root),
        }
    }

    /// The root whose top node a store keyed by path must hold, if all this is still true.
    pub fn root_in_place(&self) -> Option<B256> {
        match self.walk().filter(|walk| walk.has_begun() || walk.is_switching()) {
            // A switch in the first layout may have yet to place it.
            Some(Walk { phase: Phase::Switching { .. }, moved_after: None, .. }) => None,
            Some(walk) => Some(walk.root),
            None => self.complete.last().copied().filter(|root| *root != EMPTY_ROOT_HASH),
        }
    }
}

impl Walk {
    pub fn root(&self) -> B256 {
        self.root
    }

    /// The root that it is heading for.
    pub fn target(&self) -> B256 {
        match self.phase {
            Phase::Diffing { target, .. } => target,
            Phase::Walking | Phase::Switching { .. } => self.root,
        }
    }

    pub fn basis(&self) -> Basis {
        self.basis
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// Whether its root's top node has been seen. If not, the root may have been mistyped.
    pub(super) fn has_begun(&self) -> bool {
        self.estimate.done() > 0 || self.basis == Basis::Recorded || self.moved_after.is_some()
    }

    pub fn is_diffing(&self) -> bool {
        matches!(self.phase, Phase::Diffing { .. })
    }

    pub fn is_switching(&self) -> bool {
        matches!(self.phase, Phase::Switching { .. })
    }

    pub fn sharing(&self) -> Sharing {
        self.sharing
    }

    /// Whether the root's lists may hold entries of an earlier root.
    pub fn may_hold_stale_entries(&self) -> bool {
        self.moved_after.is_some()
    }

    /// Whether that is so of the lists that are being read.
    pub fn has_moved(&self) -> bool {
        self.may_hold_stale_entries() && !self.is_diffing()
    }

    /// Whether the frontier's page of this sequence number was written for an earlier root.
    pub fn predates_move(&self, sequence: u64) -> bool {
        self.has_moved() && self.moved_after >= Some(sequence)
    }

    pub fn healed(&self) -> u64 {
        self.healed
    }

    /// The lists being worked on.
    pub fn active(&self) -> &Lists {
        match &self.phase {
            Phase::Diffing { lists, .. } => lists,
            Phase::Walking | Phase::Switching { .. } => &self.lists,
        }
    }

    /// The root's own lists, then those of a pivot move.
    pub fn all_lists(&self) -> impl Iterator<Item = &Lists> {
        let moving = match &self.phase {
            Phase::Diffing { lists, .. } | Phase::Switching { lists } => Some(lists),
            Phase::Walking => None,
        };
        std::iter::once(&self.lists).chain(moving)
    }

    pub fn percent(&self) -> f64 {
        self.estimate.percent()
    }

    /// Items done, and an estimate of those left.
    pub fn work(&self) -> (u64, f64) {
        let mut done = self.estimate.done();
        let mut left = self.estimate.left();
        if let Phase::Diffing { estimate, .. } = &self.phase {
            done += estimate.done();
            left += estimate.left();
        }
        (done, left)
    }
}
