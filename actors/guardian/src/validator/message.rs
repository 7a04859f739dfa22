//! What a coordinator says to a guardian, or to a standby, about a validator's votes.
//!
//! Each has one stream that stays open, since opening one takes a round trip. Every call on it gets one
//! answer, in order.

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::refusal::Refusal;
use super::signable::Signable;
use super::testimony::{Testimonies, Testimony};
use crate::folder::Stored;
use crate::keys::Hash;
use crate::payload::Payload;
use crate::threshold::message::{Basis, Commitment, Commitments};
use crate::threshold::scheme::{ThresholdKey, ThresholdSignature};

/// What a commitment names in place of its request's hash, since it is made before there is one.
pub(crate) const ANY_VOTE: Hash = Hash([0; 32]);

/// What a node wants signed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignRequest {
    pub signable: Signable,
    /// An extension to sign with it, which may be empty.
    pub extension: Option<Payload>,
}

/// FROST's signatures are random, so the last one is kept for whoever asks again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signed {
    pub signable: Signable,
    pub signature: ThresholdSignature,
}

impl Stored for Signed {
    const FILE: &str = "last-signed";
}

impl Signed {
    pub fn is_by(&self, key: &ThresholdKey) -> bool {
        key.verify(&self.signable.bytes(), &self.signature).is_ok()
    }
}

/// The answer to a [`SignRequest`]. What was signed may have an earlier request's time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Signatures {
    pub signed: Signed,
    pub extension: Option<ThresholdSignature>,
}

impl Signatures {
    /// Whether these are just what `request` asks of `key`. A node panics at some others.
    pub fn answer(&self, request: &SignRequest, key: &ThresholdKey) -> bool {
        let has_right_extension = match (&request.extension, &self.extension) {
            (Some(extension), Some(signature)) => {
                key.verify(&request.signable.extension_bytes(&extension.0), signature).is_ok()
            }
            (None, None) => true,
            _ => false,
        };
        has_right_extension
            && self.signed.signable.is_same_but_for_time(&request.signable)
            && self.signed.is_by(key)
    }
}

pub(crate) type SignResult = Result<Signatures, Refusal>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub basis: Basis,
    pub ask: Ask,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Ask {
    Probe,
    /// Asks for its mark, for the guardian whose challenge this is.
    Testify(Hash),
    Confirm(Testimonies),
    Sign(Order),
    /// Gives it a signature to show to a standby that is asked for the same.
    Keep(Signed),
}

/// One session for a vote or proposal, for its extension, or for both.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Order {
    pub signable: Signable,
    /// None if only the extension lacks a signature.
    pub commitments: Option<Commitments>,
    pub extension: Option<(Payload, Commitments)>,
}

impl Order {
    /// The bytes of each signature, with its signers' commitments.
    pub fn parts(&self) -> Vec<(Vec<u8>, &Commitments)> {
        let main = self.commitments.iter().map(|signers| (self.signable.bytes(), signers));
        let extension = self.extension.iter();
        main.chain(extension.map(|(it, signers)| (self.signable.extension_bytes(&it.0), signers)))
            .collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Answer {
    pub outcome: Outcome,
    pub readiness: Readiness,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Outcome {
    Done,
    Testimony(Testimony),
    /// One for each part of the order.
    Shares(Vec<Payload>),
    /// Its mark stands in the way, or it has the signature already.
    Marked {
        mark: Mark,
        signature: Option<ThresholdSignature>,
    },
    Failed(String),
}

/// Whether a guardian could sign next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Readiness {
    /// With more commitments. If they are `all`, those that it sent before are void.
    Ready {
        commitments: Vec<Commitment>,
        all: bool,
    },
    /// Its mark needs testimony to this challenge.
    Unconfirmed(Hash),
    Unable(String),
}

/// From one coordinator or standby to another: a request to sign, or none as a probe.
pub(crate) type Forward = Option<SignRequest>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Forwarded {
    pub result: Option<SignResult>,
    pub reaches_quorum: bool,
}
