//! What the rest of the crate asks of a signature scheme.

use std::sync::Arc;

use crate::error::Error;
use crate::keys::PublicKey;
use crate::payload::Payload;
use crate::roster::record::Record;
use crate::secret::Secret;
use crate::threshold::message::Commitments;
use crate::threshold::roast::Parts;
use crate::threshold::scheme::ThresholdSignature;
use crate::threshold::sharing::Sharing;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Size {
    pub holders: usize,
    pub threshold: usize,
}

impl Size {
    pub fn of(record: &Record) -> Self {
        Self { holders: record.guardians.len(), threshold: record.threshold }
    }

    /// A point for each coefficient, with room for a header and a proof. Each point costs time.
    pub fn longest_commitment(self) -> usize {
        33 * self.threshold + 128
    }
}

#[derive(Debug)]
pub(crate) enum Fault {
    /// What came from this place is not sound.
    Of(usize),
    Other(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Invalid(match fault {
            Fault::Of(place) => format!("what guardian {} sent is not sound", place + 1),
            Fault::Other(cause) => format!("FROST refused it: {cause}"),
        })
    }
}

/// One holder's share, and the public result on which all holders must agree.
pub(crate) struct Generated {
    pub share: Secret,
    pub verifying_key: Payload,
    pub verifying_shares: Vec<Payload>,
    /// The key before the scheme tweaked it, if it does.
    pub internal_key: Option<PublicKey>,
}

/// What the holder at `place` of the old sharing dealt to one guardian.
pub(crate) struct Dealt<'a> {
    pub place: usize,
    pub commitment: &'a Payload,
    pub piece: Secret,
}

/// Lists of packages and pieces have one for each place, the guardian's own included.
pub(crate) trait Suite: Sync {
    /// The first round of a new key: a secret to keep, and a package for all.
    fn begin_key(&self, place: usize, size: Size) -> Result<(Secret, Payload), Fault>;

    /// The second: a secret to keep, and the pieces to hand out.
    fn deal_key(
        &self,
        secret: &Secret,
        place: usize,
        size: Size,
        packages: &[&Payload],
    ) -> Result<(Secret, Vec<Secret>), Fault>;

    fn finish_key(
        &self,
        secret: &Secret,
        place: usize,
        packages: &[&Payload],
        pieces: &[Secret],
    ) -> Result<Generated, Fault>;

    /// Splits a share into pieces, with a commitment by which each can be checked.
    fn split(&self, share: &Secret, size: Size) -> Result<(Payload, Vec<Secret>), Fault>;

    /// Whether `commitment` is to a split of the share at `place`.
    fn splits(&self, old: &Sharing, place: usize, size: Size, commitment: &Payload) -> bool;

    /// Makes the new share at `place` from the pieces of a threshold of old ones.
    fn combine(
        &self,
        old: &Sharing,
        place: usize,
        size: Size,
        dealt: &[Dealt<'_>],
    ) -> Result<Generated, Fault>;

    /// The public half of a share.
    fn verifying_share(&self, share: &Secret) -> Option<Payload>;

    /// An ordinary signature by one share, which proves that its sender has it.
    fn prove(&self, share: &Secret, message: &[u8]) -> Result<Payload, Fault>;

    fn is_proof(&self, verifying_share: &Payload, message: &[u8], proof: &[u8]) -> bool;

    /// Nonces for one signature share, and the commitment to them.
    fn commit(&self, share: &Secret) -> Result<(Secret, Payload), Fault>;

    fn is_commitment(&self, commitment: &Payload) -> bool;

    fn session(
        &self,
        sharing: &Sharing,
        message: &[u8],
        commitments: &Commitments,
    ) -> Result<Arc<dyn Session>, Fault>;

    fn verify(&self, key: &[u8], message: &[u8], signature: &[u8]) -> bool;
}

/// One message and one set of signers, with their points decoded once.
pub(crate) trait Session: Send + Sync {
    fn sign(&self, place: usize, share: &Secret, nonces: Secret) -> Result<Payload, Fault>;

    fn is_share(&self, place: usize, share: &Payload) -> bool;

    /// Gives only a signature that verifies.
    fn aggregate(&self, sharing: &Sharing, parts: &Parts) -> Result<ThresholdSignature, Fault>;
}
