//! Verifies a commit as CometBFT does when it starts from it.

use ed25519_dalek::{Signature, Verifier, VerifyingKey};
use prost::Message;

use crate::proto::{
    CanonicalVote, CanonicalVoteExtension, Commit, CommitSig, Validator, ValidatorSet,
};

pub const PRECOMMIT: i32 = 2;
/// Values of [`CommitSig::block_id_flag`].
pub const ABSENT: i32 = 1;
pub const FOR_BLOCK: i32 = 2;
const FOR_NIL: i32 = 3;
/// Go's zero time, which an absent vote carries.
pub const YEAR_ONE_SECONDS: i64 = -62_135_596_800;

impl CommitSig {
    pub fn absent() -> Self {
        let mut vote = Self { block_id_flag: ABSENT, ..Self::default() };
        vote.timestamp.seconds = YEAR_ONE_SECONDS;
        vote
    }
}

impl Commit {
    /// Whether each vote is its validator's, and more than two thirds are for the block. Only
    /// signatures of ed25519 are verified, so with `is_foreign` votes of other kinds count for nothing.
    pub fn is_signed_by(&self, set: &ValidatorSet, chain_id: &str, is_foreign: bool) -> bool {
        let mut power = 0;
        for (vote, validator) in self.signatures.iter().zip(&set.validators) {
            if vote.block_id_flag == ABSENT {
                if *vote != CommitSig::absent() {
                    return false;
                }
                continue;
            }
            match self.verify(vote, validator, chain_id) {
                Some(false) => return false,
                None if is_foreign => {}
                _ if vote.block_id_flag == FOR_BLOCK => power += i128::from(validator.voting_power),
                _ => {}
            }
        }
        self.signatures.len() == set.validators.len() && 3 * power > 2 * set.total_power()
    }

    /// None if the key is of another kind.
    fn verify(&self, vote: &CommitSig, validator: &Validator, chain_id: &str) -> Option<bool> {
        let block_id = match vote.block_id_flag {
            _ if vote.validator_address != validator.address => return Some(false),
            FOR_BLOCK => Some(self.block_id.clone()),
            FOR_NIL => None,
            _ => return Some(false),
        };
        let signed = CanonicalVote {
            kind: PRECOMMIT,
            height: self.height as i64,
            round: self.round.into(),
            block_id,
            timestamp: vote.timestamp,
            chain_id: chain_id.to_owned(),
        };
        let Ok(key) = VerifyingKey::from_bytes(&validator.ed25519_key()?) else {
            return Some(false);
        };
        let is_signed = |message: Vec<u8>, signature: &[u8]| {
            Signature::from_slice(signature).and_then(|own| key.verify(&message, &own)).is_ok()
        };
        let has_extension = !vote.extension.is_empty() || !vote.extension_signature.is_empty();
        let is_extension_signed = || {
            let extension = CanonicalVoteExtension {
                extension: vote.extension.clone(),
                height: signed.height,
                round: signed.round,
                chain_id: chain_id.to_owned(),
            };
            vote.block_id_flag == FOR_BLOCK
                && is_signed(extension.encode_length_delimited_to_vec(), &vote.extension_signature)
        };
        Some(
            is_signed(signed.encode_length_delimited_to_vec(), &vote.signature)
                && (!has_extension || is_extension_signed()),
        )
    }

    /// Whether each vote for the block has a signed extension.
    pub fn is_extended(&self) -> bool {
        let mut votes = self.signatures.iter().filter(|vote| vote.block_id_flag == FOR_BLOCK);
        votes.all(|vote| !vote.extension_signature.is_empty())
    }

    pub fn without_extensions(mut self) -> Self {
        for vote in &mut self.signatures {
            (vote.extension, vote.extension_signature) = (Vec::new(), Vec::new());
        }
        self
    }
}
