//! Every call into the `frost` crates, behind one trait for both schemes. Bytes go in and out.
//!
//! A guardian's *place* is its index among the holders. FROST knows it by that number plus one.

mod generate;
mod reshare;
mod session;

use std::marker::PhantomData;
use std::sync::Arc;

use frost_core::keys::{PublicKeyPackage, SigningShare, VerifyingShare};
use frost_core::round1::{self, SigningCommitments};
use frost_core::{Ciphersuite, Identifier, Signature, SigningKey, VerifyingKey};
use frost_ed25519::Ed25519Sha512;
use frost_secp256k1_tr::Secp256K1Sha256TR;
use rand_core::OsRng;

use super::message::Commitments;
use super::roast::Parts;
use super::sharing::Sharing;
use crate::call::Payload;
use crate::secret::Secret;
use crate::{Error, PublicKey, Record, ThresholdSignature};

pub(crate) static ED25519: Frost<Ed25519Sha512> = Frost { key_prefix: &[], suite: PhantomData };
/// A BIP-340 key is the point with an even y, which SEC 1 marks with a 2.
pub(crate) static BIP340: Frost<Secp256K1Sha256TR> = Frost { key_prefix: &[2], suite: PhantomData };

pub(crate) struct Frost<C> {
    /// What makes a 32-byte public key into FROST's encoding of it.
    key_prefix: &'static [u8],
    suite: PhantomData<fn() -> C>,
}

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

impl<C: Ciphersuite> From<frost_core::Error<C>> for Fault {
    fn from(error: frost_core::Error<C>) -> Self {
        Self::Other(error.to_string())
    }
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

impl<C: Ciphersuite> Suite for Frost<C>
where
    session::Opened<C>: Send + Sync,
{
    fn begin_key(&self, place: usize, size: Size) -> Result<(Secret, Payload), Fault> {
        generate::begin::<C>(place, size)
    }

    fn deal_key(
        &self,
        secret: &Secret,
        place: usize,
        size: Size,
        packages: &[&Payload],
    ) -> Result<(Secret, Vec<Secret>), Fault> {
        generate::deal::<C>(secret, place, size, packages)
    }

    fn finish_key(
        &self,
        secret: &Secret,
        place: usize,
        packages: &[&Payload],
        pieces: &[Secret],
    ) -> Result<Generated, Fault> {
        generate::finish::<C>(secret, place, packages, pieces)
    }

    fn split(&self, share: &Secret, size: Size) -> Result<(Payload, Vec<Secret>), Fault> {
        reshare::split::<C>(share, size)
    }

    fn splits(&self, old: &Sharing, place: usize, size: Size, commitment: &Payload) -> bool {
        reshare::commitment_of::<C>(old, place, size, commitment).is_some()
    }

    fn combine(
        &self,
        old: &Sharing,
        place: usize,
        size: Size,
        dealt: &[Dealt<'_>],
    ) -> Result<Generated, Fault> {
        reshare::combine::<C>(old, place, size, dealt)
    }

    fn verifying_share(&self, share: &Secret) -> Option<Payload> {
        let share = SigningShare::<C>::deserialize(&share.0).ok()?;
        VerifyingShare::from(share).serialize().ok().map(Payload)
    }

    fn prove(&self, share: &Secret, message: &[u8]) -> Result<Payload, Fault> {
        Ok(Payload(SigningKey::<C>::deserialize(&share.0)?.sign(OsRng, message).serialize()?))
    }

    fn is_proof(&self, verifying_share: &Payload, message: &[u8], proof: &[u8]) -> bool {
        let key = VerifyingKey::<C>::deserialize(&verifying_share.0);
        key.and_then(|key| key.verify(message, &Signature::deserialize(proof)?)).is_ok()
    }

    fn commit(&self, share: &Secret) -> Result<(Secret, Payload), Fault> {
        let share = SigningShare::<C>::deserialize(&share.0)?;
        // Straight from the kernel: a generator in this process would be copied with a snapshot.
        let (nonces, commitment) = round1::commit(&share, &mut OsRng);
        Ok((Secret(nonces.serialize()?), Payload(commitment.serialize()?)))
    }

    fn is_commitment(&self, commitment: &Payload) -> bool {
        // The decoder ignores trailing bytes, which would be relayed to every signer.
        let decoded = SigningCommitments::<C>::deserialize(&commitment.0);
        decoded.and_then(|decoded| decoded.serialize()).is_ok_and(|bytes| bytes == commitment.0)
    }

    fn session(
        &self,
        sharing: &Sharing,
        message: &[u8],
        commitments: &Commitments,
    ) -> Result<Arc<dyn Session>, Fault> {
        Ok(Arc::new(session::Opened::<C>::new(sharing, message, commitments)?))
    }

    fn verify(&self, key: &[u8], message: &[u8], signature: &[u8]) -> bool {
        self.is_proof(&Payload([self.key_prefix, key].concat()), message, signature)
    }
}

fn identifier<C: Ciphersuite>(place: usize) -> Result<Identifier<C>, Fault> {
    let number = u16::try_from(place + 1).map_err(|_| Fault::Of(place))?;
    Ok(Identifier::try_from(number)?)
}

fn generated<C: Ciphersuite>(
    share: &SigningShare<C>,
    public: &PublicKeyPackage<C>,
) -> Result<Generated, Fault> {
    // Identifiers sort as numbers, so these are in the order of their places.
    let shares = public.verifying_shares().values().map(|share| share.serialize().map(Payload));
    Ok(Generated {
        share: Secret(share.serialize()),
        verifying_key: Payload(public.verifying_key().serialize()?),
        verifying_shares: shares.collect::<Result<_, _>>()?,
        internal_key: None,
    })
}
