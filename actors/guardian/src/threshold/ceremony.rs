//! The coordinator's side of one ceremony: whom to call, and what their replies add up to.
//! It relays sealed pieces and sees no secret. No actor, clock, disk or network.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::certificate::Certificate;
use super::entitlement;
use super::message::{CeremonyPlan, Dealing, KeyReply, KeyStep, Opening, Route};
use super::sharing::Sharing;
use super::suite::interface::Size;
use crate::error::Error;
use crate::keys::{PublicKey, Signature};
use crate::limits::{MAX_FORMER_SHARINGS, MAX_PIECE, ROUND_TIMEOUT};
use crate::payload::Payload;
use crate::roster::chain::Roster;
use crate::validator::testimony::Testimony;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Round {
    Open,
    Deal,
    Confirm,
}

/// Why a ceremony must start again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// Only the accuser could read the piece, so either of the two may be the liar.
    Accused {
        culprit: PublicKey,
        by: PublicKey,
    },
    Other(String),
}

pub(crate) type Ending = Result<Certificate, Failure>;

pub(crate) struct Ceremony {
    roster: Arc<Roster>,
    plan: CeremonyPlan,
    round: Round,
    /// The first round has none: it waits for absent guardians, and costs nobody anything.
    deadline: Option<Duration>,
    dealers: Vec<PublicKey>,
    dealings_needed: usize,
    /// Who has yet to reply in this round, and when to call. None while a call is out.
    awaited: BTreeMap<PublicKey, Option<Duration>>,
    openings: BTreeMap<PublicKey, Opening>,
    dealings: BTreeMap<PublicKey, Dealing>,
    confirmations: BTreeMap<PublicKey, (Sharing, Signature)>,
}

impl Ceremony {
    /// A key is dealt again by the first threshold of its holders to reply, `suspects` apart.
    pub fn new(
        now: Duration,
        roster: Arc<Roster>,
        plan: CeremonyPlan,
        suspects: &BTreeSet<PublicKey>,
    ) -> Self {
        let guardians = &roster.head().guardians;
        let (dealers, dealings_needed) = match plan.source(&roster) {
            None => (guardians.clone(), guardians.len()),
            Some(old) => {
                let trusted = old.holders.iter().filter(|holder| !suspects.contains(holder));
                (trusted.copied().collect(), old.threshold)
            }
        };
        Self {
            awaited: guardians.iter().map(|guardian| (*guardian, Some(now))).collect(),
            roster,
            plan,
            round: Round::Open,
            deadline: None,
            dealers,
            dealings_needed,
            openings: BTreeMap::new(),
            dealings: BTreeMap::new(),
            confirmations: BTreeMap::new(),
        }
    }

    pub fn plan(&self) -> CeremonyPlan {
        self.plan
    }

    pub fn round(&self) -> Round {
        self.round
    }

    pub fn awaited(&self) -> Vec<PublicKey> {
        self.awaited.keys().copied().collect()
    }

    pub fn next_wake(&self) -> Option<Duration> {
        self.awaited.values().flatten().copied().chain(self.deadline).min()
    }

    /// The calls to make now.
    pub fn due(&mut self, now: Duration) -> Result<Vec<(PublicKey, KeyStep)>, Failure> {
        if self.deadline.is_some_and(|deadline| deadline <= now) {
            let silent = PublicKey::names(self.awaited.keys());
            return Err(Failure::Other(format!("no reply came from {silent}")));
        }
        let mut due = Vec::new();
        for (guardian, at) in &mut self.awaited {
            if at.is_some_and(|at| at <= now) {
                *at = None;
                due.push(*guardian);
            }
        }
        Ok(due.into_iter().map(|guardian| (guardian, self.step_for(&guardian))).collect())
    }

    /// A call of this round has ended. A reply must have passed [`check_reply`].
    pub fn replied(
        &mut self,
        now: Duration,
        guardian: PublicKey,
        reply: Result<KeyReply, Error>,
    ) -> Option<Ending> {
        self.awaited.remove(&guardian)?;
        match reply {
            Ok(KeyReply::Opened(opening)) => drop(self.openings.insert(guardian, opening)),
            Ok(KeyReply::Dealt(dealing)) => drop(self.dealings.insert(guardian, dealing)),
            Ok(KeyReply::Confirmed { sharing, signature }) => {
                self.confirmations.insert(guardian, (*sharing, signature));
            }
            Err(error) if self.round == Round::Open || matches!(error, Error::Unreachable(_)) => {
                self.awaited.insert(guardian, Some(now + self.roster.sync_interval()));
            }
            _ if self.round == Round::Deal && self.has_enough_dealers() => {}
            Ok(KeyReply::Accuses(culprit)) => {
                return Some(Err(Failure::Accused { culprit, by: guardian }));
            }
            Ok(_) => {
                return Some(Err(Failure::Other(format!("{guardian:.10} broke the protocol"))));
            }
            Err(error) => return Some(Err(Failure::Other(format!("{guardian:.10}: {error}")))),
        }
        match self.round {
            Round::Open if self.awaited.is_empty() => self.begin(now, Round::Deal),
            Round::Deal if self.dealings.len() == self.dealings_needed => {
                self.begin(now, Round::Confirm);
            }
            Round::Confirm if self.awaited.is_empty() => return Some(self.certificate()),
            _ => {}
        }
        None
    }

    fn has_enough_dealers(&self) -> bool {
        self.dealings.len() + self.awaited.len() >= self.dealings_needed
    }

    fn begin(&mut self, now: Duration, round: Round) {
        let called =
            if round == Round::Deal { &self.dealers } else { &self.roster.head().guardians };
        self.awaited = called.iter().map(|guardian| (*guardian, Some(now))).collect();
        self.round = round;
        self.deadline = Some(now + ROUND_TIMEOUT);
    }

    fn step_for(&self, guardian: &PublicKey) -> KeyStep {
        let plan = self.plan;
        let guardians = &self.roster.head().guardians;
        let openings = || guardians.iter().filter_map(|key| self.openings.get(key)).cloned();
        match self.round {
            Round::Open => KeyStep::Open(plan),
            Round::Deal => KeyStep::Deal { plan, openings: openings().collect() },
            Round::Confirm => {
                let place = guardians.iter().position(|key| key == guardian);
                let parcel = |(dealer, dealing): (&PublicKey, &Dealing)| {
                    Some((*dealer, dealing.parcel(place?)?))
                };
                let parcels = self.dealings.iter().filter_map(parcel).collect();
                KeyStep::Confirm { plan, openings: openings().collect(), parcels }
            }
        }
    }

    fn certificate(&self) -> Ending {
        let sharings = || self.confirmations.values().map(|(sharing, _)| sharing);
        let support = |sharing: &&Sharing| sharings().filter(|other| other == sharing).count();
        let sharing = sharings().max_by_key(support).expect("a roster has guardians").clone();
        let differing = self.confirmations.iter().filter(|(_, (other, _))| *other != sharing);
        let differing = PublicKey::names(differing.map(|(guardian, _)| guardian));
        if !differing.is_empty() {
            return Err(Failure::Other(format!("{differing} confirmed another result")));
        }
        let confirmations = self.confirmations.iter();
        let confirmations = confirmations.map(|(key, (_, signature))| (*key, *signature)).collect();
        Ok(Certificate { sharing, confirmations, branch: Vec::new() })
    }
}

/// Checks all that the coordinator can of a reply to `step`, so that a bad one is laid at its
/// sender's door and goes no further.
pub(crate) fn check_reply(
    roster: &Roster,
    guardian: PublicKey,
    step: &KeyStep,
    reply: &KeyReply,
) -> Result<(), Error> {
    let group = roster.group();
    match (step, reply) {
        (KeyStep::Check, KeyReply::Holds(_)) => Ok(()),
        (KeyStep::Check, KeyReply::HoldsOlder(shares) | KeyReply::HoldsAlso(shares))
            if shares.len() <= MAX_FORMER_SHARINGS =>
        {
            Ok(())
        }
        (KeyStep::Deal { .. } | KeyStep::Confirm { .. }, KeyReply::Accuses(_)) => Ok(()),
        (KeyStep::Open(plan), KeyReply::Opened(opening)) => {
            let short = opening.proof.iter().chain([&opening.channel]);
            check_sizes(roster, short, &opening.package)?;
            opening.verify(group, plan.id(roster), &guardian)?;
            Ok(entitlement::check(roster, plan.id(roster), &guardian, opening)?)
        }
        (KeyStep::Deal { plan, openings }, KeyReply::Dealt(dealing)) => {
            check_dealing(roster, guardian, plan, openings, dealing)
        }
        (KeyStep::Confirm { .. }, KeyReply::Confirmed { sharing, signature }) => {
            guardian.verify(&sharing.statement(group), signature)
        }
        _ => Err(Error::Invalid("its reply is of the wrong kind".into())),
    }
}

fn check_dealing(
    roster: &Roster,
    dealer: PublicKey,
    plan: &CeremonyPlan,
    openings: &[Opening],
    dealing: &Dealing,
) -> Result<(), Error> {
    let head = roster.head();
    if dealing.pieces.len() != head.guardians.len() {
        return Err(Error::Invalid("it did not deal a piece to each guardian".into()));
    }
    check_sizes(roster, dealing.pieces.iter().map(|piece| &piece.sealed), &dealing.commitment)?;
    let transcript = plan.transcript(roster, openings);
    for (&recipient, piece) in head.guardians.iter().zip(&dealing.pieces) {
        let route = Route { group: roster.group(), transcript, dealer, recipient };
        route.verify(&dealing.commitment, piece)?;
    }
    let Some(old) = plan.source(roster) else { return Ok(()) };
    if plan.moves_marks(roster) {
        Testimony::of_dealer(dealing.mark.as_ref(), roster, &dealer, transcript)?;
    }
    let suite = old.scheme.suite();
    let is_own = |place| suite.splits(&old, place, Size::of(head), &dealing.commitment);
    let is_sound = old.place(&dealer).is_some_and(is_own);
    is_sound.then_some(()).ok_or_else(|| Error::Invalid("it dealt what is not its share".into()))
}

/// What is relayed must fit in one message beside everyone else's.
fn check_sizes<'a>(
    roster: &Roster,
    short: impl IntoIterator<Item = &'a Payload>,
    commitment: &Payload,
) -> Result<(), Error> {
    let size = Size::of(roster.head());
    let fits = commitment.0.len() <= size.longest_commitment()
        && short.into_iter().all(|bytes| bytes.0.len() <= MAX_PIECE);
    fits.then_some(()).ok_or_else(|| Error::Invalid("its reply is too long".into()))
}
