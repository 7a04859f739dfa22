//! What a node has learnt and could not store. A full disk must not keep a key in use.

use super::bundle::Bundle;
use super::chain::Roster;
use crate::error::Error;

#[derive(Debug, Clone, Default)]
pub(crate) struct Unstored {
    /// The chain and the freeze votes, so that votes which arrive apart still add up.
    bundle: Option<Bundle>,
    /// An epoch that they have frozen.
    frozen: Option<u64>,
}

impl Unstored {
    /// What to merge and store, now that `news` has come.
    pub fn with(self, news: Bundle) -> Result<Bundle, Error> {
        let Some(mut bundle) = self.bundle else { return Ok(news) };
        bundle.combine(news)?;
        Ok(bundle)
    }

    /// What is still to be written.
    pub fn bundle(&self) -> Option<&Bundle> {
        self.bundle.as_ref()
    }

    /// `stored` with the freeze votes that it lacks, so that they count and are passed on. No vote
    /// can contradict a freeze, so unlike a record it is safe to send before it is stored.
    pub fn overlay(&self, mut stored: Roster) -> Roster {
        if let Some(bundle) = &self.bundle {
            stored.add_checked_freezes(bundle);
        }
        stored
    }

    /// Notes whether `wanted` reached the disk.
    pub fn written(&mut self, wanted: &Roster, succeeded: bool) {
        self.bundle = (!succeeded).then(|| wanted.bundle());
        if !succeeded && wanted.is_frozen() {
            self.frozen = Some(wanted.head().epoch);
        }
    }

    /// Whether the key is frozen. It forgets a freeze that `stored` has caught up with.
    pub fn freezes(&mut self, stored: &Roster) -> bool {
        let epoch = stored.head().epoch;
        let frozen = stored.is_frozen();
        let has_caught_up = self.frozen.is_some_and(|at| epoch > at || (epoch == at && frozen));
        if has_caught_up {
            self.frozen = None;
        }
        frozen || self.frozen.is_some()
    }
}
