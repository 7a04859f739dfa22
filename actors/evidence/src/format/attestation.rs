//! Validators' signatures, and their verification.

use std::collections::HashMap;

use reknit_net::Identity;
use secp256k1::{Message, PublicKey, SecretKey, ecdsa};

use super::fields::Fields;
use super::malformed::Malformed;
use super::signer::Signer;
use super::subject::Subject;

/// One validator's signature on a [`Subject`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Attestation {
    /// Who signed.
    pub signer: Signer,
    /// ECDSA's r and s, big-endian.
    pub signature: [u8; 64],
}

impl Attestation {
    /// An attestation that has not been verified.
    pub fn new(signer: Signer, signature: [u8; 64]) -> Self {
        Self { signer, signature }
    }

    /// Signs `subject` with the node's key.
    pub fn sign(subject: &Subject, identity: &Identity) -> Self {
        let secret = SecretKey::from_secret_bytes(identity.secret()).expect("an identity is valid");
        let signature = ecdsa::sign(Message::from_digest(*subject.digest()), &secret);
        Self::new(identity.into(), signature.serialize_compact())
    }

    /// None if the key or the signature has the wrong length.
    pub(super) fn decode(message: &[u8]) -> Result<Option<Self>, Malformed> {
        let mut key = &[][..];
        let mut signature = &[][..];
        for field in Fields(message) {
            let field = field?;
            match field.number {
                1 => key = field.bytes()?,
                2 => signature = field.bytes()?,
                _ => {}
            }
        }
        let parts = Signer::after(&[], key).zip(signature.try_into().ok());
        Ok(parts.map(|(signer, signature)| Self { signer, signature }))
    }
}

/// Verifies signatures. It keeps decompressed keys, since the same validators sign everything.
#[derive(Default)]
pub(crate) struct Verifier(HashMap<Signer, Option<PublicKey>>);

impl Verifier {
    /// libsecp256k1 refuses a high S, as THORNode does.
    pub fn is_valid(&mut self, subject: &Subject, attestation: &Attestation) -> bool {
        let Attestation { signer, signature } = attestation;
        let key = self.0.entry(*signer).or_insert_with(|| PublicKey::from_slice(&signer.0).ok());
        let message = Message::from_digest(*subject.digest());
        key.zip(ecdsa::Signature::from_compact(signature).ok())
            .is_some_and(|(key, signature)| ecdsa::verify(&signature, message, &key).is_ok())
    }
}
