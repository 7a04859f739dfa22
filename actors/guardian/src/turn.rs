//! What a guardian does with its turn.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::keys::hex_string;

/// The host's action. It runs once a pass and, where turns overlap, for each request that is to be
/// signed. It never runs twice at the same time.
///
/// A request may be offered again after the coordinator restarts, so the action must be
/// idempotent. It should end within the turn limit less one probe interval, so that one lost
/// message does no harm.
pub trait Turn: Send + Sync + 'static {
    /// Takes a turn. The future is dropped at the limit, and the turn then lapses, as it does if
    /// the future panics. It runs on the actors' thread, so it must not block.
    fn take(&self, offer: Offer) -> BoxFuture<'static, Outcome>;
}

/// A turn that has been offered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offer {
    /// The pass that it belongs to, or 0 for a request to sign that did not wait for one.
    pub pass: u64,
    /// What was submitted, or nothing if no request is waiting for this guardian.
    pub request: Vec<u8>,
    /// The turn limit.
    pub limit: Duration,
    /// Whether the key is frozen. If so the request is empty: any other is declined unseen.
    pub frozen: bool,
}

/// What a guardian says of its turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It is alive, and says nothing about the request.
    CheckedIn = 0,
    /// It did what was asked.
    Approved = 1,
    /// It would not.
    Declined = 2,
}

/// The end of a turn, which the guardian signs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Outcome {
    /// What the guardian says.
    pub verdict: Verdict,
    /// What the action produced, or why it declined. More than
    /// [`MAX_PAYLOAD`](crate::MAX_PAYLOAD) bytes turn the outcome into a decline.
    #[serde(with = "hex_string")]
    pub output: Vec<u8>,
}

impl Outcome {
    /// A sign of life.
    pub fn checked_in() -> Self {
        Self { verdict: Verdict::CheckedIn, output: Vec::new() }
    }

    /// The request was carried out, with this output.
    pub fn approved(output: impl Into<Vec<u8>>) -> Self {
        Self { verdict: Verdict::Approved, output: output.into() }
    }

    /// The request was not carried out, for this reason.
    pub fn declined(reason: impl Into<Vec<u8>>) -> Self {
        Self { verdict: Verdict::Declined, output: reason.into() }
    }
}

/// The default turn: a signed check-in.
#[derive(Debug, Clone, Copy, Default)]
pub struct CheckIn;

impl Turn for CheckIn {
    fn take(&self, _: Offer) -> BoxFuture<'static, Outcome> {
        std::future::ready(Outcome::checked_in()).boxed()
    }
}
