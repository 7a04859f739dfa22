//! Which attestations speak for the chain. Any key can sign, and anyone can send it on.

use std::time::{Duration, SystemTime};

use crate::format::signer::Signer;
use crate::format::subject::Subject;
use crate::host::active_set::ActiveSet;

/// Bifrost drops every price feed this often.
const FEED_LIFE: Duration = Duration::from_secs(15);

/// What the host knows as attestations come in.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    /// None unless it names all of the chain's signers.
    pub active_set: Option<&'a ActiveSet>,
    pub now: SystemTime,
}

impl<'a> Standing<'a> {
    pub fn new(active_set: Option<&'a ActiveSet>, now: SystemTime) -> Self {
        Self { active_set: active_set.filter(|set| set.knows_signers), now }
    }

    /// Whether `signer` is known not to be an active validator.
    pub fn is_stranger(&self, signer: &Signer) -> bool {
        self.active_set.is_some_and(|set| set.excludes(signer))
    }

    /// Whether an attestation shows nothing of what this node has missed.
    pub fn is_irrelevant(&self, subject: &Subject, signer: &Signer) -> bool {
        // A feed that is dated ahead would otherwise count for as long as its signer likes.
        let is_stale = subject.feed_time().is_some_and(|time| {
            let now = self.now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            now.abs_diff(time) > FEED_LIFE
        });
        is_stale || self.is_stranger(signer)
    }
}
