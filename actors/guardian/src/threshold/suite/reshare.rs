//! The same key for other holders, by verifiable secret redistribution: a threshold of the old
//! holders each split their share, and each new holder interpolates the pieces that it gets.
//!
//! FROST's own refresh and repair keep the threshold. A roster's must stay above half, so seating a
//! sixth guardian beside five raises it, and the key's has to follow or a freeze would not hold.

use std::collections::BTreeSet;

use frost_core::keys::{
    self, CoefficientCommitment, IdentifierList, KeyPackage, PublicKeyPackage, SecretShare,
    SigningShare, VerifiableSecretSharingCommitment as Commitment,
};
use frost_core::{Ciphersuite, Field, Group, Identifier, SigningKey};
use rand_core::OsRng;

use super::convert::{generated, identifier};
use super::interface::{Dealt, Fault, Generated, Size};
use crate::payload::Payload;
use crate::secret::Secret;
use crate::threshold::sharing::Sharing;

pub(super) fn split<C: Ciphersuite>(
    share: &Secret,
    size: Size,
) -> Result<(Payload, Vec<Secret>), Fault> {
    let secret = SigningKey::<C>::deserialize(&share.0)?;
    let holders = size.holders as u16;
    let threshold = size.threshold as u16;
    let (split, _) = keys::split(&secret, holders, threshold, IdentifierList::Default, &mut OsRng)?;
    let any = split.values().next().ok_or(frost_core::Error::<C>::InvalidMaxSigners)?;
    let pieces = split.values().map(|piece| Secret(piece.signing_share().serialize()));
    Ok((Payload(any.commitment().serialize_whole()?), pieces.collect()))
}

/// The commitment, if it has the new threshold's degree and hides the old share at `place`.
pub(super) fn commitment_of<C: Ciphersuite>(
    old: &Sharing,
    place: usize,
    size: Size,
    encoded: &Payload,
) -> Option<Commitment<C>> {
    let verifying_share = &old.verifying_shares.get(place)?.0;
    let is_fitting = encoded.0.len() == verifying_share.len() * size.threshold
        && encoded.0.starts_with(verifying_share);
    is_fitting.then(|| Commitment::deserialize_whole(&encoded.0).ok())?
}

pub(super) fn combine<C: Ciphersuite>(
    old: &Sharing,
    place: usize,
    size: Size,
    dealt: &[Dealt<'_>],
) -> Result<Generated, Fault> {
    let own = identifier::<C>(place)?;
    let dealers = identifiers::<C>(dealt.iter().map(|dealt| dealt.place))?;
    let mut share = <C::Group as Group>::Field::zero();
    let mut coefficients = vec![C::Group::identity(); size.threshold];
    for dealt in dealt {
        let piece = checked_piece(old, own, size, dealt).ok_or(Fault::Of(dealt.place))?;
        let dealer = identifier(dealt.place)?;
        let weight = frost_core::compute_lagrange_coefficient(&dealers, None, dealer)?;
        share = share + piece.signing_share().to_scalar() * weight;
        for (sum, term) in coefficients.iter_mut().zip(piece.commitment().coefficients()) {
            *sum = *sum + term.value() * weight;
        }
    }
    let commitment =
        Commitment::new(coefficients.into_iter().map(CoefficientCommitment::new).collect());
    let public = PublicKeyPackage::from_commitment(&identifiers(0..size.holders)?, &commitment)?;
    // This checks the share against the sum of the commitments.
    let own = KeyPackage::try_from(SecretShare::new(own, SigningShare::new(share), commitment))?;
    let generated = generated(own.signing_share(), &public)?;
    if generated.verifying_key != old.verifying_key {
        return Err(Fault::Other("the pieces make another key".into()));
    }
    Ok(Generated { internal_key: old.internal_key, ..generated })
}

fn checked_piece<C: Ciphersuite>(
    old: &Sharing,
    own: Identifier<C>,
    size: Size,
    dealt: &Dealt<'_>,
) -> Option<SecretShare<C>> {
    let commitment = commitment_of(old, dealt.place, size, dealt.commitment)?;
    let piece = SecretShare::new(own, SigningShare::deserialize(&dealt.piece.0).ok()?, commitment);
    piece.verify().is_ok().then_some(piece)
}

fn identifiers<C: Ciphersuite>(
    places: impl Iterator<Item = usize>,
) -> Result<BTreeSet<Identifier<C>>, Fault> {
    places.map(identifier).collect()
}
