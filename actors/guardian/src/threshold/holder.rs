//! A guardian with its shares: which of the coordinator's steps it takes, and what it stores first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::SystemTime;

use super::entitlement::{ClaimFile, Title};
use super::journal::{self, SignedRequest};
use super::message::{CeremonyPlan, Commitments, KeyReply, KeyStep, OlderShare, Opening, Parcel};
use super::participant::{self, Participant, Setback};
use super::salvage::read_or_salvage;
use super::shares::Shares;
use super::sharing::Sharing;
use super::signer::Signer;
use crate::error::{Error, Rule};
use crate::folder::Folder;
use crate::keys::{Hash, PublicKey};
use crate::limits::MAX_NONCES;
use crate::private_key::Key;
use crate::roster::ballot::Doubt;
use crate::roster::chain::Roster;
use crate::roster_file::RosterFile;
use crate::store::GuardianStore;
use crate::validator::cosigner::{Cosigner, Nonces};
use crate::validator::mark_keeper::MarkKeeper;
use crate::validator::message::{Answer, Ask, Signed};
use crate::validator::status::MarkStatus;
use crate::validator::testimony::Testimony;
use crate::view::View;

/// Every method blocks. Shares are read anew each time, so a lost file is noticed at once.
pub(crate) struct Holder {
    key: Key,
    folder: Folder,
    signer: Signer,
    participant: Option<Participant>,
    /// The last ceremony that was confirmed, in case the reply was lost.
    confirmed: Option<(Hash, KeyReply)>,
    /// The roster file's stamp, and whether that file says to withhold shares.
    on_disk: Option<(Vec<u8>, bool)>,
    /// The last commitments that continue a request which is in the journal.
    journaled: VecDeque<Hash>,
    /// For a validator's key. It is read when it is first needed.
    marks: Option<MarkKeeper>,
    /// The last signature of a vote that a coordinator has shown.
    kept: Option<Signed>,
}

impl Holder {
    pub fn new(key: Key, folder: Folder) -> Self {
        Self {
            key,
            folder,
            signer: Signer::default(),
            participant: None,
            confirmed: None,
            on_disk: None,
            journaled: VecDeque::new(),
            marks: None,
            kept: None,
        }
    }

    /// Takes a step whose sender and basis have been checked against `view`.
    pub fn serve(&mut self, view: &View, step: &KeyStep) -> Result<KeyReply, Error> {
        match self.take(view, step) {
            Ok(reply) => Ok(reply),
            Err(Setback::Culprit(guardian)) => Ok(KeyReply::Accuses(guardian)),
            Err(Setback::Error(error)) => Err(error),
        }
    }

    /// Answers a call about a validator's votes, whose sender and basis have been checked.
    pub fn cosign(&mut self, view: &View, nonces: &mut Nonces, ask: Ask) -> Result<Answer, Error> {
        let roster = &*view.roster;
        roster.validator_chain().ok_or(Rule::NoThresholdKey)?;
        if !roster.rivals().is_empty() {
            return Err(Rule::Forked.into());
        }
        let shares = self.shares(roster)?;
        // One that gives no share still testifies.
        let share = match self.withholds(view) {
            Ok(false) => shares.current(roster).ok_or(Rule::NoShare),
            Ok(true) => Err(Rule::Withholding),
            Err(Error::Refused(rule)) => Err(rule),
            Err(error) => return Err(error),
        };
        let marks = open_marks(&mut self.marks, &self.folder)?;
        Cosigner { key: &self.key, roster, share, marks, kept: &mut self.kept, nonces }.answer(ask)
    }

    pub fn mark_status(&self, roster: &Roster) -> Option<MarkStatus> {
        self.marks.as_ref().map(|marks| MarkStatus {
            place: marks.mark().place(),
            remembered: marks.remembers(),
            confirmed: marks.challenge(roster).is_none(),
        })
    }

    /// Erases the shares that `roster` replaces, and says whether the current one is here.
    pub fn tidy(&mut self, roster: &Roster) -> Result<bool, Error> {
        let own = self.key.public();
        self.folder.stamp::<RosterFile>()?;
        let mut shares = read_or_salvage(&self.folder, roster, &own)?;
        let has_erased = shares.erase_replaced(roster, &own);
        if has_erased {
            self.folder.write(&shares)?;
        }
        let is_just_dealt = matches!(
            &self.confirmed,
            Some((_, KeyReply::Confirmed { sharing, .. })) if roster.sharing() == Some(sharing)
        );
        if is_just_dealt || has_erased && !roster.head().seats(&own) {
            for (path, _) in self.folder.read_aside::<Shares>()? {
                self.folder.remove(&path)?;
            }
        }
        let has_share = shares.has_current(roster, &own);
        if roster.is_holder(&own) {
            GuardianStore::on(self.folder.clone(), None)?.note_holder(has_share)?;
        }
        Ok(has_share)
    }

    fn take(&mut self, view: &View, step: &KeyStep) -> Result<KeyReply, Setback> {
        let roster = &*view.roster;
        if !roster.rivals().is_empty() {
            return Err(Rule::Forked.into());
        }
        // Shares move while the key is frozen, since that is when a thief's seat is taken away.
        let uses_key = matches!(step, KeyStep::Commit(_) | KeyStep::Sign { .. });
        if uses_key && roster.validator_chain().is_some() {
            return Err(Rule::ValidatorOnly.into());
        }
        if uses_key && self.withholds(view)? {
            return Ok(KeyReply::Withheld);
        }
        let shares = self.shares(roster)?;
        let share = shares.current(roster).ok_or(Rule::NoShare);
        let key = self.key.clone();
        Ok(match step {
            KeyStep::Check => self.count(roster, &shares),
            KeyStep::Open(plan) => KeyReply::Opened(self.open(roster, *plan, &shares)?),
            KeyStep::Deal { plan, openings } if roster.sharing().is_some() => {
                let own = |source| shares.own(roster.group(), source, &key.public());
                let share = roster.source().and_then(own).ok_or(Rule::NoShare)?;
                let mut dealing = participant::deal_share(&key, roster, share, plan, openings)?;
                if plan.moves_marks(roster) {
                    let marks = open_marks(&mut self.marks, &self.folder)?;
                    dealing.mark =
                        Some(marks.testify(&key, roster, plan.transcript(roster, openings)));
                }
                KeyReply::Dealt(dealing)
            }
            KeyStep::Deal { plan, openings } => {
                KeyReply::Dealt(self.participant(roster, plan)?.deal(&key, roster, openings)?)
            }
            KeyStep::Confirm { plan, openings, parcels } => {
                self.confirm(roster, shares, plan, openings, parcels)?
            }
            KeyStep::Commit(approval) => {
                KeyReply::Committed(self.signer.commit(&key, roster, share?, approval)?)
            }
            KeyStep::Sign { request, commitments } => {
                let part = self.signer.sign(&key, roster, share?, &request.0, commitments)?;
                self.record(roster, &request.0, commitments)?;
                self.journaled.push_back(Hash::of(&part.next.points.0));
                KeyReply::Signed(part)
            }
        })
    }

    fn count(&self, roster: &Roster, shares: &Shares) -> KeyReply {
        let own = self.key.public();
        let has_current = shares.has_current(roster, &own);
        let describe = |sharing: &Sharing| OlderShare {
            generation: sharing.generation,
            sharing: sharing.rank(roster.group()).hash,
            threshold: sharing.threshold,
        };
        let older: BTreeSet<OlderShare> =
            shares.older(roster, &own).into_iter().map(describe).collect();
        if older.is_empty() {
            KeyReply::Holds(has_current)
        } else if has_current {
            KeyReply::HoldsAlso(older)
        } else {
            KeyReply::HoldsOlder(older)
        }
    }

    /// One request may take several sessions, and gets one entry for them all.
    fn record(
        &mut self,
        roster: &Roster,
        request: &[u8],
        commitments: &Commitments,
    ) -> Result<(), Error> {
        if self.journaled.len() >= MAX_NONCES {
            self.journaled.pop_front();
        }
        let used = commitments.get(&self.key.public()).map(|own| Hash::of(&own.points.0));
        if used.is_some_and(|used| self.journaled.contains(&used)) {
            return Ok(());
        }
        let entry = SignedRequest {
            time: SystemTime::now(),
            request: request.into(),
            signers: commitments.keys().copied().collect(),
            version: roster.head().version,
            generation: roster.key_generation().unwrap_or(0),
        };
        journal::append(&self.folder, &entry)
    }

    fn open(
        &mut self,
        roster: &Roster,
        plan: CeremonyPlan,
        shares: &Shares,
    ) -> Result<Opening, Error> {
        if let Ok(participant) = self.participant(roster, &plan) {
            return Ok(participant.opening.clone());
        }
        let title = Title { shares, claim: ClaimFile::key_in(&self.folder)? };
        let participant = Participant::open(&self.key, roster, plan, &title)?;
        Ok(self.participant.insert(participant).opening.clone())
    }

    fn confirm(
        &mut self,
        roster: &Roster,
        mut shares: Shares,
        plan: &CeremonyPlan,
        openings: &[Opening],
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<KeyReply, Setback> {
        let id = plan.id(roster);
        if let Some((_, reply)) = self.confirmed.as_ref().filter(|(plan, _)| *plan == id) {
            return Ok(reply.clone());
        }
        let (sharing, share) = self.participant(roster, plan)?.finish(roster, openings, parcels)?;
        if sharing.validator.is_some() {
            self.take_marks(roster, plan, sharing.transcript, parcels)?;
        }
        shares.add(roster.group(), &sharing, share)?;
        self.folder.write(&shares)?;
        let signature = self.key.sign(&sharing.statement(roster.group()));
        let reply = KeyReply::Confirmed { sharing: sharing.into(), signature };
        // With the channel's key gone, a recording of the ceremony is of no use to a later thief.
        self.participant = None;
        self.confirmed = Some((id, reply.clone()));
        Ok(reply)
    }

    /// Stores the mark that goes with a new share of a validator's key.
    fn take_marks(
        &mut self,
        roster: &Roster,
        plan: &CeremonyPlan,
        transcript: Hash,
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<(), Error> {
        let marks = open_marks(&mut self.marks, &self.folder)?;
        if roster.recovering_from().is_some() {
            return marks.forget();
        }
        let mut dealt = Vec::new();
        if plan.moves_marks(roster) {
            for (dealer, parcel) in parcels {
                dealt.push(Testimony::of_dealer(parcel.mark.as_ref(), roster, dealer, transcript)?);
            }
        }
        marks.raise(dealt)
    }

    fn participant(
        &mut self,
        roster: &Roster,
        plan: &CeremonyPlan,
    ) -> Result<&mut Participant, Rule> {
        let id = plan.id(roster);
        let participant = self.participant.as_mut().filter(|joined| joined.plan_id == id);
        participant.ok_or(Rule::UnknownCeremony)
    }

    /// The file counts too, since a vote that a command stored takes a second to reach the view.
    fn withholds(&mut self, view: &View) -> Result<bool, Error> {
        let own = self.key.public();
        let forbids = |roster: &Roster| roster.is_frozen() || roster.has_freeze_vote_of(&own);
        if view.frozen || forbids(&view.roster) {
            return Ok(true);
        }
        let stamp = self.folder.stamp::<RosterFile>()?;
        if let Some((_, withholds)) = self.on_disk.as_ref().filter(|(known, _)| *known == stamp) {
            return Ok(*withholds);
        }
        let stored = RosterFile::read(&self.folder)?;
        if stored.doubt == Doubt::Anything {
            return Err(Rule::NotCaughtUp.into());
        }
        let withholds = forbids(&stored.roster());
        self.on_disk = Some((stamp, withholds));
        Ok(withholds)
    }

    fn shares(&self, roster: &Roster) -> Result<Shares, Error> {
        // A folder that is out of reach must not pass for one with no share in it.
        self.folder.stamp::<RosterFile>()?;
        match Shares::read(&self.folder) {
            Err(Error::DamagedShares(_)) => {
                read_or_salvage(&self.folder, roster, &self.key.public())
            }
            other => other,
        }
    }
}

fn open_marks<'a>(
    slot: &'a mut Option<MarkKeeper>,
    folder: &Folder,
) -> Result<&'a mut MarkKeeper, Error> {
    Ok(match slot {
        Some(marks) => marks,
        None => slot.insert(MarkKeeper::open(folder.clone())?),
    })
}
