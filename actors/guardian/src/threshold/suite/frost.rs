//! FROST as the suite of both schemes.

use std::marker::PhantomData;
use std::sync::Arc;

use frost_core::keys::{SigningShare, VerifyingShare};
use frost_core::round1::{self, SigningCommitments};
use frost_core::{Ciphersuite, Signature, SigningKey, VerifyingKey};
use frost_ed25519::Ed25519Sha512;
use frost_secp256k1_tr::Secp256K1Sha256TR;
use rand_core::OsRng;

use super::interface::{Dealt, Fault, Generated, Session, Size, Suite};
use super::{generate, reshare, session};
use crate::error::Error;
use crate::keys::PublicKey;
use crate::payload::Payload;
use crate::secret::Secret;
use crate::threshold::message::Commitments;
use crate::threshold::scheme::{Scheme, ThresholdKey, ThresholdSignature};
use crate::threshold::sharing::Sharing;

pub(crate) static ED25519: Frost<Ed25519Sha512> = Frost { key_prefix: &[], suite: PhantomData };

/// A BIP-340 key is the point with an even y, which SEC 1 marks with a 2.
pub(crate) static BIP340: Frost<Secp256K1Sha256TR> = Frost { key_prefix: &[2], suite: PhantomData };

pub(crate) struct Frost<C> {
    /// What makes a 32-byte public key into FROST's encoding of it.
    key_prefix: &'static [u8],
    suite: PhantomData<fn() -> C>,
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

impl Scheme {
    pub(crate) fn suite(self) -> &'static dyn Suite {
        match self {
            Self::Ed25519 => &ED25519,
            Self::Bip340 => &BIP340,
        }
    }
}

impl ThresholdKey {
    /// Checks that `signature` is this key's, on exactly `message`.
    pub fn verify(&self, message: &[u8], signature: &ThresholdSignature) -> Result<(), Error> {
        if !self.scheme.suite().verify(&self.to_bytes(), message, &signature.0) {
            return Err(Error::Forged(self.public_key));
        }
        Ok(())
    }
}

impl Sharing {
    pub fn is_share_of(&self, guardian: &PublicKey, secret: &Secret) -> bool {
        let public = self.scheme.suite().verifying_share(secret);
        public.is_some() && public.as_ref() == self.verifying_share(guardian)
    }
}
