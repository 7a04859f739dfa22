//! What the part says about itself: counts, outcomes, status and events.

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use actix::Message;
use reknit_net::PeerId;
use serde::{Deserialize, Serialize};

/// What became of some attestations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tally {
    /// Verified and new.
    pub accepted: u64,
    /// Equal in signer, signature and signed payload to one that is held.
    pub duplicates: u64,
    /// Refused for good.
    pub rejected: u64,
    /// Those of the accepted and the duplicates that are by a key outside the active set, or are
    /// price feeds that Bifrost would have dropped by now. They end no collection.
    #[serde(default)]
    pub irrelevant: u64,
}

impl Tally {
    pub(crate) fn rejected(rejected: usize) -> Self {
        Self { rejected: rejected as u64, ..Self::default() }
    }

    pub(crate) fn is_non_empty(&self) -> bool {
        self.accepted + self.duplicates > self.irrelevant
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.accepted += other.accepted;
        self.duplicates += other.duplicates;
        self.rejected += other.rejected;
        self.irrelevant += other.irrelevant;
    }
}

/// How one attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The whole exchange, with at least one relevant attestation accepted or already held.
    CompletedNonEmpty,
    /// The whole exchange, with none.
    CompletedEmpty,
    /// Failed, with at least one relevant attestation accepted or already held.
    Partial,
    /// Failed, with none.
    Failed,
}

impl Ending {
    pub(crate) fn of(completed: bool, tally: Tally) -> Self {
        match (completed, tally.is_non_empty()) {
            (true, true) => Self::CompletedNonEmpty,
            (true, false) => Self::CompletedEmpty,
            (false, true) => Self::Partial,
            (false, false) => Self::Failed,
        }
    }
}

/// Attempts, by how they ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Attempts launched, ended or not.
    pub requests: u64,
    /// Completed, with evidence.
    pub completed_non_empty: u64,
    /// Completed, with none.
    pub completed_empty: u64,
    /// Not completed.
    pub failed: u64,
    /// Those of the failed that brought some evidence.
    pub partial: u64,
}

impl Counts {
    pub(crate) fn record(&mut self, ending: Ending) {
        match ending {
            Ending::CompletedNonEmpty => self.completed_non_empty += 1,
            Ending::CompletedEmpty => self.completed_empty += 1,
            Ending::Partial | Ending::Failed => self.failed += 1,
        }
        self.partial += u64::from(ending == Ending::Partial);
    }

    /// Attempts that have been launched and have not ended.
    pub fn running(&self) -> u64 {
        self.requests.saturating_sub(self.completed_non_empty + self.completed_empty + self.failed)
    }

    pub(crate) fn outcome(&self) -> Outcome {
        match (self.completed_non_empty, self.completed_empty, self.failed) {
            (1.., _, _) => Outcome::NonEmptySnapshotCompleted,
            (0, 1.., 1..) => Outcome::EmptySnapshotsWithFailures,
            (0, 1.., 0) => Outcome::EmptySnapshotsOnly,
            (0, 0, failed @ 1..) if failed == self.partial => Outcome::PartialTransfersOnly,
            _ => Outcome::NoCompletedSnapshot,
        }
    }
}

/// Why a collection stopped. It prints as Bifrost's name for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// A peer's whole snapshot arrived, and had evidence.
    NonEmptyCompletion,
    /// The two hours ran out.
    WindowExhausted,
    /// The node left the active set.
    Cancelled,
    /// The node is stopping.
    Shutdown,
    /// All 50 attempts were used.
    RequestsExhausted,
}

/// What a collection achieved. None of these means that the evidence is complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// At least one snapshot with evidence arrived whole.
    NonEmptySnapshotCompleted,
    /// Some snapshots were empty, and the other attempts failed.
    EmptySnapshotsWithFailures,
    /// Every snapshot was empty.
    EmptySnapshotsOnly,
    /// Every attempt brought some evidence and then failed.
    PartialTransfersOnly,
    /// No attempt completed.
    NoCompletedSnapshot,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of a collection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// What it achieved.
    pub outcome: Outcome,
    /// Why it stopped.
    pub reason: Reason,
    /// Its attempts.
    #[serde(flatten)]
    pub counts: Counts,
}

/// A collection that is armed or running.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Collection {
    /// Rounds so far, with or without peers.
    pub rounds: u32,
    /// Its attempts so far.
    #[serde(flatten)]
    pub counts: Counts,
    /// What is left of the two hours.
    #[serde(with = "reknit_supervise::duration")]
    pub window_left: Duration,
}

/// The collector's share of the [`Status`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CollectorStatus {
    /// Whether there is a source of status, without which nothing is collected.
    pub enabled: bool,
    /// Whether the node is active; none until a status check has answered.
    pub active: Option<bool>,
    /// Why the latest status check failed, if it did.
    pub check_error: Option<String>,
    /// The collection that is armed or running.
    pub collection: Option<Collection>,
    /// The latest collection to have ended.
    pub last: Option<Report>,
    /// Attempts since the process started.
    pub total: Counts,
}

/// The exporter's share of the [`Status`]. Totals are since the process started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExportStatus {
    /// Slots in use.
    pub running: u64,
    /// Exports that the requester confirmed.
    pub completed: u64,
    /// Exports that ended otherwise.
    pub failed: u64,
    /// Requests reset for want of a slot, or by the membership gate.
    pub refused: u64,
}

/// The pool's share of the [`Status`]. Totals are since the process started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PoolStatus {
    /// Buckets held.
    pub buckets: u64,
    /// Attestations held.
    pub attestations: u64,
    /// Buckets with attestations that no host has taken yet.
    pub undelivered_buckets: u64,
    /// What they count for against the quota.
    pub bytes: u64,
    /// The quota.
    pub quota_bytes: u64,
    /// Attestations offered to the pool.
    pub imported: Tally,
    /// Attestations dropped to stay within the quota.
    pub evicted: u64,
    /// Attestations dropped because their time was up.
    pub expired: u64,
    /// Stored records that failed their checks at start, and were dropped.
    pub damaged_records: u64,
    /// Why the latest write failed, if it did.
    pub store_error: Option<String>,
}

/// The state of the evidence part.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Collecting from peers.
    pub collector: CollectorStatus,
    /// Serving peers.
    pub exports: ExportStatus,
    /// What is held.
    pub pool: PoolStatus,
}

impl Status {
    /// Whether recovery is still to come or under way: until the first status check has answered,
    /// and while a collection is armed or running. Never, without a source of status.
    pub fn collecting(&self) -> bool {
        let CollectorStatus { enabled, active, collection, .. } = &self.collector;
        *enabled && (active.is_none() || collection.is_some())
    }
}

/// Something that happened in the evidence part.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Message)]
#[rtype("()")]
#[non_exhaustive]
pub enum Event {
    /// The node became active, which armed a collection.
    Armed,
    /// A group of attempts was launched.
    #[non_exhaustive]
    GroupLaunched {
        /// Who is being asked.
        peers: Vec<PeerId>,
    },
    /// An attempt ended, and its workers with it.
    #[non_exhaustive]
    AttemptEnded {
        /// Who was asked.
        peer: PeerId,
        /// How it ended.
        ending: Ending,
        /// What it imported.
        tally: Tally,
        /// Why it failed, if it did.
        error: Option<String>,
    },
    /// A collection ended.
    CollectionEnded(Report),
    /// An export ended, and its slot is free.
    #[non_exhaustive]
    ExportEnded {
        /// Who asked.
        peer: PeerId,
        /// Why it failed, if it did.
        error: Option<String>,
    },
    /// The pool could not be written, for this reason.
    StoreFailed(String),
}
