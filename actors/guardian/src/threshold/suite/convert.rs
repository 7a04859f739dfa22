//! Conversions between reknit's types and FROST's.

use frost_core::keys::{PublicKeyPackage, SigningShare};
use frost_core::{Ciphersuite, Identifier};

use super::interface::{Fault, Generated};
use crate::payload::Payload;
use crate::secret::Secret;

impl<C: Ciphersuite> From<frost_core::Error<C>> for Fault {
    fn from(error: frost_core::Error<C>) -> Self {
        Self::Other(error.to_string())
    }
}

pub(super) fn identifier<C: Ciphersuite>(place: usize) -> Result<Identifier<C>, Fault> {
    let number = u16::try_from(place + 1).map_err(|_| Fault::Of(place))?;
    Ok(Identifier::try_from(number)?)
}

pub(super) fn generated<C: Ciphersuite>(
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
