//! What can go wrong, and the rules by which a guardian refuses.

use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;

use crate::keys::{Hash, PublicKey};
use crate::threshold::scheme::Scheme;

/// A failure of the guardian part.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The disk failed, or another process has the data directory.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// Stored state is missing or fails its checksum.
    #[error(
        "{path:?} is damaged ({cause}): delete nothing, stop the node, and run `reknit guardian \
         rebuild`"
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What gave it away.
        cause: String,
    },
    /// The file of key shares fails its checksum.
    #[error(
        "{0:?} is damaged: keep it, since the share may still be in it, and run `reknit guardian \
         rebuild`"
    )]
    DamagedShares(PathBuf),
    /// Neither copy of the roster can be read.
    #[error(
        "both copies of the roster in {0:?} are lost: write one with `reknit guardian export FILE` \
         on another node, and run this again with --roster FILE"
    )]
    RosterLost(PathBuf),
    /// The guardians cannot sign a request, for this reason.
    #[error("not signed: {0}")]
    Unsigned(String),
    /// The data directory follows no roster.
    #[error(
        "{0:?} holds no roster yet: join one first (`reknit guardian join FILE`). If it had one, run \
         `reknit guardian rebuild --roster FILE` instead"
    )]
    NotJoined(PathBuf),
    /// A file, record, value or message is malformed.
    #[error("{0}")]
    Invalid(String),
    /// A signature does not verify.
    #[error("the signature of {0} is not valid for what it is attached to")]
    Forged(PublicKey),
    /// It belongs to another roster.
    #[error("this belongs to group {found}, not to group {expected}")]
    OtherGroup {
        /// The group that this node follows.
        expected: Hash,
        /// The group that was named.
        found: Hash,
    },
    /// A rule forbids it.
    #[error("refused: {0}")]
    Refused(Rule),
    /// A peer could not be reached, or did not reply.
    #[error("no reply: {0}")]
    Unreachable(String),
    /// A peer said no. The text is the peer's.
    #[error("the node said no: {0:?}")]
    Rejected(String),
    /// The actor or job that had the work stopped first.
    #[error("the guardian part stopped before it finished")]
    Interrupted,
}

impl Error {
    /// What a peer is told. Paths on this machine are none of its business.
    pub(crate) fn for_peer(&self) -> String {
        match self {
            Self::Store(_) | Self::Damaged { .. } | Self::DamagedShares(_) => {
                "my disk failed".into()
            }
            other => other.to_string(),
        }
    }
}

/// By hand, since `#[from]` would make the rule a source too, and error chains would repeat it.
impl From<Rule> for Error {
    fn from(rule: Rule) -> Self {
        Self::Refused(rule)
    }
}

impl From<reknit_supervise::Died> for Error {
    fn from(_: reknit_supervise::Died) -> Self {
        Self::Interrupted
    }
}

impl From<actix::MailboxError> for Error {
    fn from(_: actix::MailboxError) -> Self {
        Self::Interrupted
    }
}

/// The rule behind a refusal.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum Rule {
    #[error(
        "below my floor: the short window is {}, and my floor is {}",
        format_duration(*.short_window), format_duration(*.floor)
    )]
    BelowFloor { short_window: Duration, floor: Duration },
    #[error("shortens while frozen: it {0}")]
    ShortensWhileFrozen(String),
    #[error(
        "already signed a rival, {0}: enough guardians must refuse that record before I can sign \
         another"
    )]
    SignedRival(Hash),
    #[error("already signed this record, so I cannot refuse it")]
    AlreadySigned,
    #[error("already refused this record, so I cannot sign it")]
    AlreadyRefused,
    #[error("not frozen, so there is nothing to unfreeze")]
    NotFrozen,
    #[error("the key is frozen")]
    Frozen,
    #[error("the roster has forked: pin one of the rival records first")]
    Forked,
    #[error("this record does not follow the newest one, version {0}: propose it again")]
    NotNext(u64),
    #[error("{0} is not a guardian of this roster")]
    NotMember(PublicKey),
    #[error("this node is not the roster's coordinator")]
    NotCoordinator,
    #[error("{0} is not among the coordinator's requesters")]
    NotRequester(PublicKey),
    #[error("too many requests are waiting")]
    Busy,
    #[error("this names a record that I do not hold")]
    UnknownRecord,
    #[error("this is addressed to another guardian")]
    OtherGuardian,
    #[error(
        "I have already seen pass {0}: stop the coordinator, and run `reknit guardian rebuild` on it"
    )]
    OldPass(u64),
    #[error("this roster allows no offer outside a pass")]
    OutOfTurn,
    #[error("this differs from what the same pass said before")]
    ChangedPass,
    #[error("this names a record that has been superseded")]
    Superseded,
    #[error("this shortens the record that it names: it {0}")]
    ShortensRecord(String),
    #[error("the roster has no threshold key: make one with `reknit guardian keygen`")]
    NoThresholdKey,
    #[error("the roster's threshold key is {0}, and is never replaced: another needs a new roster")]
    OtherScheme(Scheme),
    #[error("only the coordinator's key may ask for this")]
    NotFromCoordinator,
    #[error("this assumes another record or other shares than I know")]
    OtherBasis,
    #[error("I hold no share of the key")]
    NoShare,
    #[error("I have no part in this ceremony, or have restarted since it began")]
    UnknownCeremony,
    #[error("I have not approved this request since the key was last unfrozen")]
    NotApproved,
    #[error("I hold no unused nonce for this commitment")]
    SpentNonce,
    #[error(
        "this leaves no spare guardian, so that one lost share would lose the key for good: seat \
         another guardian with it, or accept that with --no-spare"
    )]
    NoSpare,
    #[error("{0} neither holds its share nor has a claim that a vote has granted")]
    NotEntitled(PublicKey),
    #[error("no sharing of generation {0} is known here: run this where that share is")]
    UnknownGeneration(u64),
    #[error(
        "this data directory was restored or rebuilt, so it may have voted on this version already. \
         Start its node, and let the others pass the next record. If they are too few, read \
         `reknit guardian resume-voting --help`"
    )]
    MayHaveVoted,
    #[error(
        "the freeze has taken effect, so only `reknit guardian unfreeze` and a vote can end it"
    )]
    FreezeTookEffect,
    #[error("this guardian has no vote to freeze that it could withdraw")]
    NoFreezeVote,
    #[error(
        "this guardian was restored or rebuilt, and its node has not caught up with the others yet. \
         Start them. If they are gone, read `reknit guardian resume-voting --help`"
    )]
    NotCaughtUp,
    #[error("the key is a validator's, and signs nothing but its chain's votes and proposals")]
    ValidatorOnly,
    #[error("the roster's threshold key {0}, and is never replaced: another needs a new roster")]
    OtherPurpose(String),
    #[error("the roster has a threshold key, which is never replaced: another needs a new roster")]
    HasKey,
    #[error("my mark has not been confirmed since I started")]
    MarkUnconfirmed,
    #[error("I have voted to freeze the key, or know it to be frozen")]
    Withholding,
    #[error(
        "{threshold} of {guardians} survives no dishonest guardian: one that lies or forgets its mark \
         could have the validator slashed. Use 3 of 4, 4 of 5 or 5 of 7, or accept that with \
         --trust-every-guardian"
    )]
    SurvivesNone { threshold: usize, guardians: usize },
    #[error(
        "the validator's shares have not moved to version {0} yet, and a threshold of this record could \
         sign with none of that one's. Let them move first, or change fewer guardians"
    )]
    MovesTooFar(u64),
    #[error("the mark is at {0}, which is higher")]
    LowersMark(String),
}
