//! A guardian with its shares: which of the coordinator's steps it takes, and what it stores first.

use std::collections::BTreeMap;

use super::message::{KeyReply, KeyStep, Opening, Parcel, Plan};
use super::participant::{self, Participant, Setback};
use super::shares::Shares;
use super::signer::Signer;
use crate::folder::Folder;
use crate::store::RosterFile;
use crate::view::View;
use crate::{Error, Hash, Key, PublicKey, Roster, Rule};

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
}

impl Holder {
    pub fn new(key: Key, folder: Folder) -> Self {
        let signer = Signer::default();
        Self { key, folder, signer, participant: None, confirmed: None, on_disk: None }
    }

    /// Takes a step whose sender and basis have been checked against `view`.
    pub fn serve(&mut self, view: &View, step: &KeyStep) -> Result<KeyReply, Error> {
        match self.take(view, step) {
            Ok(reply) => Ok(reply),
            Err(Setback::Culprit(guardian)) => Ok(KeyReply::Accuses(guardian)),
            Err(Setback::Error(error)) => Err(error),
        }
    }

    /// Erases the shares that `roster` replaces, and says whether the current one is here.
    pub fn tidy(&mut self, roster: &Roster) -> Result<bool, Error> {
        let mut shares = self.shares()?;
        let erased = shares.erase_replaced(roster);
        if erased {
            self.folder.write(&shares)?;
        }
        Ok(shares.current(roster).is_some())
    }

    fn take(&mut self, view: &View, step: &KeyStep) -> Result<KeyReply, Setback> {
        let roster = &*view.roster;
        if !roster.rivals().is_empty() {
            return Err(Rule::Forked.into());
        }
        // Shares move while the key is frozen, since that is when a thief's seat is taken away.
        let uses_key = matches!(step, KeyStep::Commit(_) | KeyStep::Sign { .. });
        if uses_key && self.withholds(view)? {
            return Ok(KeyReply::Withheld);
        }
        let shares = self.shares()?;
        let share = shares.current(roster).ok_or(Rule::NoShare);
        let key = self.key.clone();
        Ok(match step {
            KeyStep::Check => KeyReply::Holds(share.is_ok()),
            KeyStep::Open(plan) => KeyReply::Opened(self.open(roster, *plan)?),
            KeyStep::Deal { plan, openings } if roster.sharing().is_some() => {
                KeyReply::Dealt(participant::deal_share(&key, roster, share?, plan, openings)?)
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
                KeyReply::Signed(self.signer.sign(&key, roster, share?, &request.0, commitments)?)
            }
        })
    }

    fn open(&mut self, roster: &Roster, plan: Plan) -> Result<Opening, Error> {
        if let Ok(participant) = self.participant(roster, &plan) {
            return Ok(participant.opening.clone());
        }
        let participant = Participant::open(&self.key, roster, plan)?;
        Ok(self.participant.insert(participant).opening.clone())
    }

    fn confirm(
        &mut self,
        roster: &Roster,
        mut shares: Shares,
        plan: &Plan,
        openings: &[Opening],
        parcels: &BTreeMap<PublicKey, Parcel>,
    ) -> Result<KeyReply, Setback> {
        let id = plan.id(roster);
        if let Some((_, reply)) = self.confirmed.as_ref().filter(|(plan, _)| *plan == id) {
            return Ok(reply.clone());
        }
        let (sharing, share) = self.participant(roster, plan)?.finish(roster, openings, parcels)?;
        shares.add(roster.group(), &sharing, share)?;
        self.folder.write(&shares)?;
        let signature = self.key.sign(&sharing.statement(roster.group()));
        let reply = KeyReply::Confirmed { sharing: sharing.into(), signature };
        // With the channel's key gone, a recording of the ceremony is of no use to a later thief.
        self.participant = None;
        self.confirmed = Some((id, reply.clone()));
        Ok(reply)
    }

    fn participant(&mut self, roster: &Roster, plan: &Plan) -> Result<&mut Participant, Rule> {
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
        let withholds = forbids(&self.folder.read::<RosterFile>()?.roster());
        self.on_disk = Some((stamp, withholds));
        Ok(withholds)
    }

    fn shares(&self) -> Result<Shares, Error> {
        // A folder that is out of reach must not pass for one with no share in it.
        self.folder.stamp::<RosterFile>()?;
        Shares::read(&self.folder)
    }
}
