//! A vote or a proposal, and the canonical bytes of it that are signed.

use std::fmt;
use std::ops::RangeInclusive;

use prost::Message;
use serde::{Deserialize, Serialize};

use super::chain::ChainId;
use super::proto::{self, BlockId, Timestamp};
use super::refusal::Refusal;
use crate::payload::Payload;

/// The years 1 to 9999, which are all that Go encodes.
const SECONDS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const HASH_BYTES: usize = 32;

/// A step of a round, in the order in which a validator signs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// Nothing has been signed in the round.
    #[default]
    Start,
    Proposal,
    Prevote,
    Precommit,
}

/// A height, round and step of consensus. Places compare in that order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    pub(crate) height: i64,
    pub(crate) round: i32,
    pub(crate) step: Step,
}

impl Place {
    /// The height of its block.
    pub fn height(&self) -> i64 {
        self.height
    }

    pub(crate) fn end_of(height: i64) -> Self {
        Self { height, round: i32::MAX, step: Step::Precommit }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::end_of(self.height) {
            return write!(f, "the end of height {}", self.height);
        }
        let step = format!("{:?}", self.step).to_lowercase();
        write!(f, "height {}, round {}, {step}", self.height, self.round)
    }
}

/// A well-formed vote or proposal. It travels and is stored as the bytes that are signed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Payload", into = "Payload")]
pub(crate) struct Signable {
    pub chain: ChainId,
    pub place: Place,
    pub timestamp: Timestamp,
    /// None in a vote for nil.
    block: Option<BlockId>,
    /// Zero in a vote.
    pol_round: i64,
}

impl Signable {
    pub fn of_vote(chain: ChainId, vote: &proto::Vote) -> Result<Self, Refusal> {
        let place = Place { height: vote.height, round: vote.round, step: vote_step(vote.kind)? };
        Self::new(chain, place, vote.timestamp, vote.block_id.clone(), 0)
    }

    pub fn of_proposal(chain: ChainId, proposal: &proto::Proposal) -> Result<Self, Refusal> {
        let place = Place { height: proposal.height, round: proposal.round, step: Step::Proposal };
        let block = proposal.block_id.clone();
        Self::new(chain, place, proposal.timestamp, block, proposal.pol_round.into())
    }

    /// Reads the bytes that are signed, and takes no other spelling of them.
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        let chain = |id: &str| id.parse::<ChainId>().map_err(Refusal::malformed);
        let round = |round: i64| i32::try_from(round).map_err(Refusal::malformed);
        let parsed = match proto::CanonicalProposal::decode_length_delimited(bytes) {
            Ok(it) if it.kind == proto::PROPOSAL => {
                let step = Step::Proposal;
                let place = Place { height: it.height, round: round(it.round)?, step };
                Self::new(
                    chain(&it.chain_id)?,
                    place,
                    Some(it.timestamp),
                    it.block_id,
                    it.pol_round,
                )
            }
            _ => {
                let it = proto::CanonicalVote::decode_length_delimited(bytes);
                let it = it.map_err(Refusal::malformed)?;
                let step = vote_step(it.kind)?;
                let place = Place { height: it.height, round: round(it.round)?, step };
                Self::new(chain(&it.chain_id)?, place, Some(it.timestamp), it.block_id, 0)
            }
        }?;
        if parsed.bytes() != bytes {
            return Err(Refusal::malformed("its bytes are not canonical"));
        }
        Ok(parsed)
    }

    fn new(
        chain: ChainId,
        place: Place,
        timestamp: Option<Timestamp>,
        block: Option<BlockId>,
        pol_round: i64,
    ) -> Result<Self, Refusal> {
        if place.height < 0 || place.round < 0 {
            return Err(Refusal::malformed("its height or round is negative"));
        }
        // Go reads a missing time as its zero, which is in the year 1.
        let timestamp = timestamp.unwrap_or(Timestamp { seconds: *SECONDS.start(), nanos: 0 });
        if !SECONDS.contains(&timestamp.seconds) || !(0..1_000_000_000).contains(&timestamp.nanos) {
            return Err(Refusal::malformed("its time is out of range"));
        }
        let block = block.filter(|block| *block != BlockId::default());
        let is_hash = |hash: &[u8]| hash.is_empty() || hash.len() == HASH_BYTES;
        if !block.iter().all(|block| is_hash(&block.hash) && is_hash(&block.parts.hash)) {
            return Err(Refusal::malformed(format!("a hash in it is not {HASH_BYTES} bytes long")));
        }
        Ok(Self { chain, place, timestamp, block, pol_round })
    }

    pub fn bytes(&self) -> Vec<u8> {
        let Self { place: Place { height, round, step }, timestamp, pol_round, .. } = *self;
        let (round, block_id, chain_id) = (round.into(), self.block.clone(), self.chain.into());
        if step == Step::Proposal {
            let kind = proto::PROPOSAL;
            proto::CanonicalProposal {
                kind,
                height,
                round,
                pol_round,
                block_id,
                timestamp,
                chain_id,
            }
            .encode_length_delimited_to_vec()
        } else {
            let kind = if step == Step::Prevote { proto::PREVOTE } else { proto::PRECOMMIT };
            proto::CanonicalVote { kind, height, round, block_id, timestamp, chain_id }
                .encode_length_delimited_to_vec()
        }
    }

    /// Only a precommit for a block has an extension.
    pub fn takes_extension(&self) -> bool {
        self.place.step == Step::Precommit && self.block.is_some()
    }

    /// The bytes that are signed for `extension`. No vote or proposal has the same, since those begin
    /// with their kind, which is a field of another wire type.
    pub fn extension_bytes(&self, extension: &[u8]) -> Vec<u8> {
        let canonical = proto::CanonicalVoteExtension {
            extension: extension.into(),
            height: self.place.height,
            round: self.place.round.into(),
            chain_id: self.chain.into(),
        };
        canonical.encode_length_delimited_to_vec()
    }

    pub fn is_same_but_for_time(&self, other: &Self) -> bool {
        *self == Self { timestamp: self.timestamp, ..other.clone() }
    }
}

fn vote_step(kind: i32) -> Result<Step, Refusal> {
    match kind {
        proto::PREVOTE => Ok(Step::Prevote),
        proto::PRECOMMIT => Ok(Step::Precommit),
        _ => Err(Refusal::malformed(format!("{kind} is no kind of vote"))),
    }
}

impl TryFrom<Payload> for Signable {
    type Error = Refusal;

    fn try_from(bytes: Payload) -> Result<Self, Refusal> {
        Self::parse(&bytes.0)
    }
}

impl From<Signable> for Payload {
    fn from(signable: Signable) -> Self {
        Self(signable.bytes())
    }
}
