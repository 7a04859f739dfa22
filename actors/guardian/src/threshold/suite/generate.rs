//! A new key with no dealer, by FROST's three parts.

use std::collections::BTreeMap;

use frost_core::keys::dkg::{self, round1, round2};
use frost_core::{Ciphersuite, Identifier, VerifyingKey, keys};
use rand_core::OsRng;

use super::convert::{generated, identifier};
use super::interface::{Fault, Generated, Size};
use crate::keys::PublicKey;
use crate::payload::Payload;
use crate::secret::Secret;

pub(super) fn begin<C: Ciphersuite>(place: usize, size: Size) -> Result<(Secret, Payload), Fault> {
    let holders = size.holders as u16;
    let threshold = size.threshold as u16;
    let (secret, package) = dkg::part1::<C, _>(identifier(place)?, holders, threshold, OsRng)?;
    Ok((Secret(secret.serialize()?), Payload(package.serialize()?)))
}

pub(super) fn deal<C: Ciphersuite>(
    secret: &Secret,
    place: usize,
    size: Size,
    packages: &[&Payload],
) -> Result<(Secret, Vec<Secret>), Fault> {
    let secret = round1::SecretPackage::<C>::deserialize(&secret.0)?;
    // FROST checks the number of coefficients too, but does not say whose is wrong.
    let packages = from_others(place, packages, |package| {
        let bytes = Some(&package.0).filter(|bytes| bytes.len() <= size.longest_commitment())?;
        let package = round1::Package::<C>::deserialize(bytes).ok()?;
        (package.commitment().coefficients().len() == size.threshold).then_some(package)
    })?;
    let (secret, dealt) =
        dkg::part2(secret, &packages).map_err(|error| attribute(error, size.holders))?;
    let mut pieces = Vec::new();
    for recipient in 0..size.holders {
        let piece = dealt.get(&identifier(recipient)?).map(round2::Package::serialize);
        pieces.push(Secret(piece.transpose()?.unwrap_or_default()));
    }
    Ok((Secret(secret.serialize()?), pieces))
}

pub(super) fn finish<C: Ciphersuite>(
    secret: &Secret,
    place: usize,
    packages: &[&Payload],
    pieces: &[Secret],
) -> Result<Generated, Fault> {
    let secret = round2::SecretPackage::<C>::deserialize(&secret.0)?;
    let own_commitment = secret.commitment().clone();
    let first = from_others(place, packages, |bytes| round1::Package::deserialize(&bytes.0).ok())?;
    let second = from_others(place, pieces, |bytes| round2::Package::deserialize(&bytes.0).ok())?;
    let (own, public) =
        dkg::part3(&secret, &first, &second).map_err(|error| attribute(error, packages.len()))?;
    let commitments = first.values().map(round1::Package::commitment);
    let sum = keys::sum_commitments(&Vec::from_iter(commitments.chain([&own_commitment])))?;
    let untweaked = VerifyingKey::from_commitment(&sum)?;
    let mut generated = generated(own.signing_share(), &public)?;
    if untweaked != *public.verifying_key() {
        generated.internal_key = untweaked.serialize()?.last_chunk().copied().map(PublicKey);
    }
    Ok(generated)
}

/// Decodes what came from every place but `own`.
fn from_others<C: Ciphersuite, T, U>(
    own: usize,
    encoded: &[T],
    decode: impl Fn(&T) -> Option<U>,
) -> Result<BTreeMap<Identifier<C>, U>, Fault> {
    let others = encoded.iter().enumerate().filter(|(place, _)| *place != own);
    let entry = |(place, bytes)| Ok((identifier(place)?, decode(bytes).ok_or(Fault::Of(place))?));
    others.map(entry).collect()
}

fn attribute<C: Ciphersuite>(error: frost_core::Error<C>, holders: usize) -> Fault {
    let culprits = error.culprits();
    let is_culprit = |place: &usize| identifier(*place).is_ok_and(|id| culprits.contains(&id));
    (0..holders).find(is_culprit).map_or_else(|| error.into(), Fault::Of)
}
