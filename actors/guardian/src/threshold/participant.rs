//! A guardian's side of a ceremony. All of it is in memory, so a restart only ends the ceremony.

use std::collections::BTreeMap;

use super::certificate::check_can_hold;
use super::entitlement::{self, Title};
use super::message::{CeremonyPlan, Dealing, Opening, Parcel, Piece, Route};
use super::scheme::Scheme;
use super::seal;
use super::sharing::Sharing;
use super::suite::interface::{Dealt, Fault, Generated, Size};
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::payload::Payload;
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::secret::Secret;

/// Why a step gave nothing.
#[derive(Debug)]
pub(crate) enum Setback {
    /// What this guardian signed is not sound.
    Culprit(PublicKey),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// `places` are the guardians that the fault counts by.
fn blame(fault: Fault, places: &[PublicKey]) -> Setback {
    match fault {
        Fault::Of(place) if place < places.len() => Setback::Culprit(places[place]),
        other => Setback::Error(other.into()),
    }
}

/// A seated guardian, which will get a share.
pub(crate) struct Participant {
    pub plan_id: Hash,
    pub opening: Opening,
    plan: CeremonyPlan,
    place: usize,
    channel: Secret,
    /// FROST's secret from the first round of a new key.
    first_round: Secret,
    second_round: Option<SecondRound>,
}

struct SecondRound {
    transcript: Hash,
    secret: Secret,
    dealing: Dealing,
}

impl Participant {
    pub fn open(
        key: &Key,
        roster: &Roster,
        plan: CeremonyPlan,
        title: &Title<'_>,
    ) -> Result<Self, Error> {
        let head = roster.head();
        check_can_hold(head)?;
        let place = head.guardians.iter().position(|guardian| *guardian == key.public());
        let place = place.ok_or(Rule::NotMember(key.public()))?;
        if plan.validator.is_some() && plan.scheme != Scheme::Ed25519 {
            return Err(Error::Invalid("a validator's key is Ed25519".into()));
        }
        let (first_round, package) = match plan.source(roster) {
            None => plan.scheme.suite().begin_key(place, Size::of(head))?,
            Some(_) => Default::default(),
        };
        let (channel, public) = seal::channel();
        let plan_id = plan.id(roster);
        let signature = key.sign(&Opening::statement(roster.group(), plan_id, &public, &package));
        let proof = title.prove(roster, plan_id, &key.public(), &public)?;
        let opening = Opening { channel: public, package, signature, proof };
        Ok(Self { plan_id, opening, plan, place, channel, first_round, second_round: None })
    }

    /// Deals this guardian's part of a new key.
    pub fn deal(
        &mut self,
        key: &Key,
        roster: &Roster,
        openings: &[Opening],
    ) -> Result<Dealing, Setback> {
        let transcript = self.verify_openings(roster, openings)?;
        if let Some(dealt) = &self.second_round {
            return Ok(dealt.dealing.clone());
        }
        let head = roster.head();
        let suite = self.plan.scheme.suite();
        let dealt =
            suite.deal_key(&self.first_round, self.place, Size::of(head), &packages(openings));
        let (secret, pieces) = dealt.map_err(|fault| blame(fault, &head.guardians))?;
        let dealing = seal_all(key, roster, transcript, openings, Payload::default(), &pieces)?;
        self.second_round = Some(SecondRound { transcript, secret, dealing: dealing.clone() });
        Ok(dealing)
    }

    /// Checks what was dealt to this guardian, and makes its share of it.
    pub fn finish(
        &self,
        roster: &Roster,
        openings: &[Opening],
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<(Sharing, Secret), Setback> {
        let transcript = self.verify_openings(roster, openings)?;
        let head = roster.head();
        let generated = match self.plan.source(roster) {
            None => self.finish_key(roster, transcript, openings, parcels)?,
            Some(source) => self.finish_reshare(roster, transcript, &source, parcels)?,
        };
        let generation = roster.key_generation().unwrap_or(0).saturating_add(1);
        let Generated { share, verifying_key, verifying_shares, internal_key } = generated;
        let sharing = Sharing {
            record: head.hash(),
            version: head.version,
            generation,
            transcript,
            scheme: self.plan.scheme,
            verifying_key,
            threshold: head.threshold,
            holders: head.guardians.clone(),
            verifying_shares,
            frozen: Some(roster.is_frozen()),
            internal_key,
            validator: self.plan.purpose(roster),
        };
        Ok((sharing, share))
    }

    fn finish_key(
        &self,
        roster: &Roster,
        transcript: Hash,
        openings: &[Opening],
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<Generated, Setback> {
        let guardians = &roster.head().guardians;
        let dealt = self.second_round.as_ref().ok_or(Rule::UnknownCeremony)?;
        let mut pieces = Vec::new();
        for dealer in guardians {
            let parcel = parcels.get(dealer).ok_or_else(|| wrong_dealers(guardians.len()))?;
            pieces.push(self.unseal(roster, transcript, *dealer, parcel)?);
        }
        let suite = self.plan.scheme.suite();
        let generated = suite.finish_key(&dealt.secret, self.place, &packages(openings), &pieces);
        generated.map_err(|fault| blame(fault, guardians))
    }

    fn finish_reshare(
        &self,
        roster: &Roster,
        transcript: Hash,
        old: &Sharing,
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<Generated, Setback> {
        if parcels.len() != old.threshold || self.plan.scheme != old.scheme {
            return Err(wrong_dealers(old.threshold).into());
        }
        let mut dealt = Vec::new();
        for (dealer, parcel) in parcels {
            let place = old.place(dealer).ok_or(Rule::NotMember(*dealer))?;
            let piece = self.unseal(roster, transcript, *dealer, parcel)?;
            dealt.push(Dealt { place, commitment: &parcel.commitment, piece });
        }
        let generated =
            old.scheme.suite().combine(old, self.place, Size::of(roster.head()), &dealt);
        generated.map_err(|fault| blame(fault, &old.holders))
    }

    fn verify_openings(&self, roster: &Roster, openings: &[Opening]) -> Result<Hash, Error> {
        let transcript = self.plan.verify_openings(roster, openings)?;
        let dealt_under = self.second_round.as_ref().map_or(transcript, |dealt| dealt.transcript);
        if openings.get(self.place) != Some(&self.opening) || dealt_under != transcript {
            return Err(Rule::UnknownCeremony.into());
        }
        Ok(transcript)
    }

    fn unseal(
        &self,
        roster: &Roster,
        transcript: Hash,
        dealer: PublicKey,
        parcel: &Parcel,
    ) -> Result<Secret, Setback> {
        let recipient = roster.head().guardians[self.place];
        let route = Route { group: roster.group(), transcript, dealer, recipient };
        // Only what the dealer signed can be held against it.
        route.verify(&parcel.commitment, &parcel.piece)?;
        let piece = seal::open(&self.channel, &route.label().0, &parcel.piece.sealed);
        piece.ok_or(Setback::Culprit(dealer))
    }
}

/// Deals `share` out to the seated guardians. The dealer itself may have lost its seat.
pub(crate) fn deal_share(
    key: &Key,
    roster: &Roster,
    share: &Secret,
    plan: &CeremonyPlan,
    openings: &[Opening],
) -> Result<Dealing, Setback> {
    let sharing = plan.source(roster).ok_or(Rule::NoThresholdKey)?;
    check_can_hold(roster.head())?;
    let transcript = plan.verify_openings(roster, openings)?;
    let plan_id = plan.id(roster);
    for (guardian, opening) in roster.head().guardians.iter().zip(openings) {
        entitlement::check(roster, plan_id, guardian, opening)?;
    }
    let (commitment, pieces) = sharing.scheme.suite().split(share, Size::of(roster.head()))?;
    seal_all(key, roster, transcript, openings, commitment, &pieces)
}

fn seal_all(
    key: &Key,
    roster: &Roster,
    transcript: Hash,
    openings: &[Opening],
    commitment: Payload,
    pieces: &[Secret],
) -> Result<Dealing, Setback> {
    let mut dealing = Dealing { commitment, pieces: Vec::new(), mark: None };
    let recipients = roster.head().guardians.iter().zip(openings);
    for ((&recipient, opening), piece) in recipients.zip(pieces) {
        let route = Route { group: roster.group(), transcript, dealer: key.public(), recipient };
        let sealed = seal::seal(&opening.channel, &route.label().0, piece);
        let sealed = sealed.ok_or(Setback::Culprit(recipient))?;
        let signature = key.sign(&route.statement(&dealing.commitment, &sealed));
        dealing.pieces.push(Piece { sealed, signature });
    }
    Ok(dealing)
}

fn packages(openings: &[Opening]) -> Vec<&Payload> {
    openings.iter().map(|opening| &opening.package).collect()
}

fn wrong_dealers(needed: usize) -> Error {
    Error::Invalid(format!("a share is made of pieces from exactly {needed} dealers of its scheme"))
}
