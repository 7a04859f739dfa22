//! FROST's second round of signing, and the sum of its shares.

use std::collections::BTreeMap;

use frost_core::keys::{KeyPackage, PublicKeyPackage, SigningShare, VerifyingShare};
use frost_core::round1::{SigningCommitments, SigningNonces};
use frost_core::round2::{self, SignatureShare};
use frost_core::{CheaterDetection, Ciphersuite, SigningPackage, VerifyingKey};

use super::convert::identifier;
use super::interface::{Fault, Session};
use crate::keys::PublicKey;
use crate::payload::Payload;
use crate::secret::Secret;
use crate::threshold::message::Commitments;
use crate::threshold::roast::Parts;
use crate::threshold::scheme::ThresholdSignature;
use crate::threshold::sharing::Sharing;

pub(crate) struct Opened<C: Ciphersuite> {
    package: SigningPackage<C>,
    key: VerifyingKey<C>,
    threshold: u16,
    /// Decoded only when one is needed, since each costs a multiplication.
    verifying_shares: Vec<Payload>,
}

impl<C: Ciphersuite> Opened<C> {
    pub fn new(sharing: &Sharing, message: &[u8], signers: &Commitments) -> Result<Self, Fault> {
        let mut commitments = BTreeMap::new();
        for (signer, commitment) in signers {
            let place = place_of(sharing, signer)?;
            let commitment = SigningCommitments::deserialize(&commitment.points.0);
            commitments.insert(identifier(place)?, commitment.map_err(|_| Fault::Of(place))?);
        }
        Ok(Self {
            package: SigningPackage::new(commitments, message),
            key: VerifyingKey::deserialize(&sharing.verifying_key.0)?,
            threshold: sharing.threshold as u16,
            verifying_shares: sharing.verifying_shares.clone(),
        })
    }

    fn verifying_share(&self, place: usize) -> Result<VerifyingShare<C>, Fault> {
        let encoded = self.verifying_shares.get(place).ok_or(Fault::Of(place))?;
        Ok(VerifyingShare::deserialize(&encoded.0)?)
    }

    fn check(&self, place: usize, share: &Payload) -> Result<(), Fault> {
        let signer = identifier(place)?;
        let share = SignatureShare::deserialize(&share.0)?;
        let public = self.verifying_share(place)?;
        Ok(frost_core::verify_signature_share(signer, &public, &share, &self.package, &self.key)?)
    }
}

impl<C: Ciphersuite> Session for Opened<C>
where
    Self: Send + Sync,
{
    fn sign(&self, place: usize, share: &Secret, nonces: Secret) -> Result<Payload, Fault> {
        let share = SigningShare::deserialize(&share.0)?;
        let public = self.verifying_share(place)?;
        let own = KeyPackage::new(identifier(place)?, share, public, self.key, self.threshold);
        let nonces = SigningNonces::deserialize(&nonces.0)?;
        Ok(Payload(round2::sign(&self.package, &nonces, &own)?.serialize()))
    }

    fn is_share(&self, place: usize, share: &Payload) -> bool {
        self.check(place, share).is_ok()
    }

    fn aggregate(&self, sharing: &Sharing, parts: &Parts) -> Result<ThresholdSignature, Fault> {
        let mut shares = BTreeMap::new();
        for (signer, share) in parts {
            let signer = identifier(place_of(sharing, signer)?)?;
            shares.insert(signer, SignatureShare::deserialize(&share.0)?);
        }
        let public = PublicKeyPackage::new(BTreeMap::new(), self.key, Some(self.threshold));
        // Each share was checked as it came. The sum is verified all the same.
        let unblamed = CheaterDetection::Disabled;
        let signature = frost_core::aggregate_custom(&self.package, &shares, &public, unblamed)?;
        let bytes = signature.serialize()?.try_into();
        bytes.map(ThresholdSignature).map_err(|_| Fault::Other("it is not 64 bytes long".into()))
    }
}

fn place_of(sharing: &Sharing, signer: &PublicKey) -> Result<usize, Fault> {
    sharing.place(signer).ok_or_else(|| Fault::Other(format!("{signer} holds no share")))
}
