//! What the guardian part tells its host.

use std::fmt;
use std::time::Duration;

use actix::Message;
use serde::{Deserialize, Serialize};

use crate::keys::{Hash, PublicKey};
use crate::roster::record::Record;
use crate::schedule::machine::Step;
use crate::schedule::progress::{Seat, SeatState};
use crate::threshold::census::{KeyAlert, ShareCount};
use crate::threshold::scheme::ThresholdKey;
use crate::timing::Timing;
use crate::validator::status::ValidatorStatus;
use crate::whereabouts::Sighting;

/// Something that a host may want to act on.
#[derive(Debug, Clone, PartialEq, Eq, Message)]
#[rtype("()")]
#[non_exhaustive]
pub enum Event {
    /// The key must not be used from now on.
    Frozen,
    /// The key may be used again.
    Unfrozen,
    /// The chain has this new head.
    RosterChanged(Record),
    /// This certified record contradicts the chain. The node acts as frozen until one is pinned.
    Forked(Hash),
    /// This guardian voted twice. [`Roster::conflicts`](crate::Roster::conflicts) has the proof.
    Conflict(PublicKey),
    /// A record or a pass has this short window, below the floor, so the guardian won't answer.
    BelowFloor(Duration),
    /// A write failed, for this reason. Nothing that depends on it is sent.
    StoreFailed(String),
    /// The coordinator began a pass.
    #[non_exhaustive]
    PassStarted {
        /// The pass id.
        pass: u64,
        /// The values in force.
        timing: Timing,
        /// The order of the pass.
        order: Vec<PublicKey>,
    },
    /// The coordinator took a step, such as a skip or a lapse.
    #[non_exhaustive]
    Step {
        /// The pass id.
        pass: u64,
        /// What happened.
        step: Step,
        /// To whom.
        guardian: PublicKey,
    },
    /// The coordinator ended a pass. One that a restart cut short has no such event.
    #[non_exhaustive]
    PassEnded {
        /// The pass id.
        pass: u64,
        /// The time in it with no turn running.
        stall: Duration,
        /// Who is carried to the next pass.
        queue: Vec<PublicKey>,
    },
    /// No guardian completed a turn in this pass.
    NobodyServed(u64),
    /// Every guardian has stored a share of the key, which is new or has been dealt again.
    #[non_exhaustive]
    KeyShared {
        /// Its public half.
        key: ThresholdKey,
        /// 1 for a new key, and one more each time that it is dealt again.
        generation: u64,
    },
    /// The coordinator could not have shares dealt, for this reason, and will try again.
    CeremonyFailed(String),
    /// This guardian sent the coordinator a signature share that is not valid.
    BadShare(PublicKey),
    /// This guardian has cause to replace its coordinator.
    CoordinatorAlert(CoordinatorAlert),
    /// That cause is gone.
    CoordinatorAlertEnded,
    /// The key is in this danger. [`KeyStatus::shares`] has the count behind it.
    KeyAlert(KeyAlert),
    /// Enough guardians hold their shares again.
    KeyAlertEnded,
    /// A key has spoken from another peer id: its node has moved, or it has been copied.
    KeyElsewhere(Sighting),
    /// All guardians have certified this other key too.
    RivalKey(ThresholdKey),
}

/// What a guardian holds against its coordinator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CoordinatorAlert {
    /// It has not been reached for longer than a grace window.
    Silent,
    /// It can be reached, but has offered no turn for longer than the schedule allows.
    Starving,
}

impl fmt::Display for CoordinatorAlert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Silent => "the coordinator is silent",
            Self::Starving => "the coordinator offers this guardian no turn",
        })
    }
}

/// The state of one node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The node's own key, unless it only follows the roster.
    pub key: Option<PublicKey>,
    /// The newest certified record.
    pub head: Record,
    /// Whether the key must not be used.
    pub frozen: bool,
    /// Freeze votes held.
    pub freeze_votes: usize,
    /// Freeze votes that freeze the key.
    pub freeze_votes_needed: usize,
    /// Certified records that contradict the chain.
    pub rivals: Vec<Hash>,
    /// Guardians who are proven to have voted twice.
    pub conflicts: Vec<PublicKey>,
    /// How long ago the node compared rosters with the coordinator or with a threshold of
    /// guardians; none if it never has. It may not know of a freeze that is more recent.
    #[serde(with = "humantime_serde")]
    pub in_touch: Option<Duration>,
    /// The local floor. It is never sent to a peer.
    #[serde(default, with = "humantime_serde")]
    pub floor: Option<Duration>,
    /// The last pass that this node answered, as a guardian.
    pub served_pass: Option<u64>,
    /// The running or last pass, on a coordinator.
    pub pass: Option<PassStatus>,
    /// Requests that wait for turns, on a coordinator.
    pub requests: usize,
    /// Counts since the node started.
    pub counts: Counts,
    /// Why the disk cannot be used, while it cannot.
    pub store_error: Option<String>,
    /// The threshold key, if the roster has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold_key: Option<KeyStatus>,
    /// On a coordinator, while shares are to be dealt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ceremony: Option<CeremonyStatus>,
    /// On a guardian, while it has cause to replace the coordinator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coordinator_alert: Option<CoordinatorAlert>,
    /// Those whose freeze votes stand. Each withholds its share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub freeze_voters: Vec<PublicKey>,
    /// The keys that have lately spoken from another peer id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elsewhere: Vec<Sighting>,
    /// Whether this node sits out the next vote, because it was restored or rebuilt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_have_voted: bool,
    /// If the threshold key is a validator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validator: Option<ValidatorStatus>,
}

impl Status {
    /// The seated guardians who would give a share now, if the shares have been counted.
    pub fn able_signers(&self) -> Option<Vec<PublicKey>> {
        let holding = &self.threshold_key.as_ref()?.shares.as_ref()?.holding;
        let is_able = |key: &&PublicKey| self.head.seats(key) && !self.freeze_voters.contains(key);
        Some(holding.iter().filter(is_able).copied().collect())
    }
}

/// The threshold key, as one node knows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeyStatus {
    /// Its public half.
    #[serde(flatten)]
    pub key: ThresholdKey,
    /// 1 for a new key, and one more each time that it is dealt again.
    pub generation: u64,
    /// Whether the shares have yet to follow a change of members or threshold.
    pub moving: bool,
    /// Whether this node has a share that it can sign with.
    pub has_share: bool,
    /// Signatures made since the node started, on a coordinator.
    pub signatures: u64,
    /// Bad signature shares that it was sent meanwhile.
    pub bad_shares: u64,
    /// Who holds a share, by the coordinator's last count. None while there is no recent one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shares: Option<ShareCount>,
    /// Another key that all guardians have certified too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rival: Option<ThresholdKey>,
}

/// A coordinator's effort to have shares dealt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CeremonyStatus {
    /// Who has yet to reply in the running round. It is empty between attempts.
    pub waiting_for: Vec<PublicKey>,
    /// Those of `waiting_for` for whom no node has spoken, so that the coordinator cannot call
    /// them. Each is not running, or neither side has the other's address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlinked: Vec<PublicKey>,
    /// Why the last attempt failed.
    pub last_failure: Option<String>,
}

/// A coordinator's pass.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PassStatus {
    /// The pass id.
    pub id: u64,
    /// False during the pause after it.
    pub running: bool,
    /// The values in force.
    pub timing: Timing,
    /// The guardians, in the order of the pass.
    pub seats: Vec<Seat<PublicKey>>,
    /// Who has the window, or else the oldest turn.
    pub current: Option<(Step, PublicKey)>,
    /// Where turns overlap, all whose turns are running.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<PublicKey>,
    /// Its time so far with no turn running.
    #[serde(with = "humantime_serde")]
    pub stall: Duration,
}

impl PassStatus {
    /// The guardians who have fared so.
    pub fn with(&self, standing: SeatState) -> impl Iterator<Item = PublicKey> {
        self.seats.iter().filter(move |seat| seat.standing == standing).map(|seat| seat.guardian)
    }
}

/// Counts since the node started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counts {
    /// Passes that the coordinator ended.
    pub passes: u64,
    /// Turns that ended in a result.
    pub done: u64,
    /// Windows that ended unanswered.
    pub skips: u64,
    /// Guardians queued with no window.
    pub deferrals: u64,
    /// Turns that reached the limit.
    pub lapses: u64,
    /// Turns that this node took, as a guardian.
    pub turns_taken: u64,
    /// Passes that it would not serve, for their short window.
    pub below_floor: u64,
}
