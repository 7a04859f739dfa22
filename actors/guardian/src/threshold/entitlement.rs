//! Who is dealt a share. Each dealer decides for itself, so no coordinator can add anyone.
//!
//! A guardian's key is a small file that may have been copied. So a holder proves that it has its
//! share, or that it made the claim which a vote has granted. A newcomer has its seat by a vote.

use serde::{Deserialize, Serialize};

use super::message::Opening;
use super::shares::Shares;
use crate::error::{Error, Rule};
use crate::folder::{Folder, Stored};
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::payload::Payload;
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::secret::Secret;

/// The private half of this directory's claim.
#[derive(Serialize, Deserialize)]
pub(crate) struct ClaimFile {
    secret: Secret,
}

impl Stored for ClaimFile {
    const FILE: &str = "claim";
}

impl ClaimFile {
    pub fn of(key: &Key) -> Self {
        Self { secret: key.secret() }
    }

    /// None if the file is missing or damaged, since another claim can be made.
    pub fn key_in(folder: &Folder) -> Result<Option<Key>, Error> {
        Ok(folder.read_if_sound::<Self>()?.and_then(|file| Key::from_stored(&file.secret)))
    }
}

/// What a proof signs. It names the channel, so nobody can turn it to one of their own.
fn statement(roster: &Roster, plan: Hash, guardian: &PublicKey, channel: &Payload) -> Statement {
    Statement::new("entitlement", Some(roster.group())).bytes(plan).bytes(guardian).bytes(channel)
}

/// What one guardian has to show.
pub(crate) struct Title<'a> {
    pub shares: &'a Shares,
    pub claim: Option<Key>,
}

impl Title<'_> {
    /// None where no proof is needed.
    pub fn prove(
        &self,
        roster: &Roster,
        plan: Hash,
        guardian: &PublicKey,
        channel: &Payload,
    ) -> Result<Option<Payload>, Error> {
        let (Some(current), Some(source)) = (roster.sharing(), roster.source()) else {
            return Ok(None);
        };
        let statement = statement(roster, plan, guardian, channel);
        if let Some(granted) = roster.open_claim(guardian) {
            let key = self.claim.as_ref().filter(|key| key.public() == granted.claimant.key);
            let signature = key.ok_or(Rule::NotEntitled(*guardian))?.sign(&statement);
            return Ok(Some(Payload(signature.0.into())));
        }
        if current.place(guardian).is_none() {
            return Ok(None);
        }
        let own = |sharing| self.shares.own(roster.group(), sharing, guardian);
        let share = own(current).or_else(|| own(source)).ok_or(Rule::NotEntitled(*guardian))?;
        Ok(Some(current.scheme.suite().prove(share, &statement.0)?))
    }
}

pub(crate) fn check(
    roster: &Roster,
    plan: Hash,
    guardian: &PublicKey,
    opening: &Opening,
) -> Result<(), Rule> {
    let (Some(current), Some(source)) = (roster.sharing(), roster.source()) else { return Ok(()) };
    let statement = statement(roster, plan, guardian, &opening.channel);
    let proof = opening.proof.as_ref().map_or(&[][..], Payload::as_ref);
    // A claim shuts out the share itself, which may be in a copy of the directory.
    let is_entitled = if let Some(granted) = roster.open_claim(guardian) {
        let verifies = |bytes| granted.claimant.key.verify(&statement, &Signature(bytes)).is_ok();
        proof.try_into().is_ok_and(verifies)
    } else if current.place(guardian).is_some() {
        let mut shares =
            [current, source].into_iter().filter_map(|it| it.verifying_share(guardian));
        shares.any(|share| current.scheme.suite().is_proof(share, &statement.0, proof))
    } else {
        true
    };
    if is_entitled { Ok(()) } else { Err(Rule::NotEntitled(*guardian)) }
}
