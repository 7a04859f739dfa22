//! What can be read off a checkpoint. Nothing here changes one.

use reknit_trie::{B256, EMPTY_ROOT_HASH};

use super::{Basis, Phase, Sharing, Stored, Walk};
use crate::lists::Lists;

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
