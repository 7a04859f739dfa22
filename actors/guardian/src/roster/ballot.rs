//! The rules by which a guardian signs, and its memory of what it signed.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bundle::Bundle;
use super::chain::Roster;
use super::record::{Proposal, Record};
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::private_key::Key;
use crate::threshold::certificate::check_can_hold;
use crate::timing::Pace;

/// The votes cast from one data directory, each with the refusals seen since.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ballots(Vec<Ballot>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Ballot {
    voter: PublicKey,
    signed: bool,
    proposal: Proposal,
}

/// What a data directory may have voted on without knowing it, since it was restored or rebuilt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Doubt {
    #[default]
    Nothing,
    /// It has just joined. If its key turns out to have a share elsewhere, it has a past too.
    IfHolder,
    /// The children of records up to this version, which was the head when it caught up.
    UpTo(u64),
    /// Anything, since it has not caught up yet. It may also have voted to freeze.
    Anything,
}

impl Doubt {
    pub fn is_nothing(&self) -> bool {
        *self == Self::Nothing
    }

    pub fn covers(self, parent: &Record) -> bool {
        self >= Self::UpTo(parent.version)
    }
}

/// Whether `record` takes the last spare guardian from a key, or moves it to others with none.
pub(crate) fn leaves_no_spare(roster: &Roster, record: &Record) -> bool {
    let is_as_before = has_same_seats(roster.head(), record);
    roster.sharing().is_some() && record.spare_guardians() == 0 && !is_as_before
}

/// Fails if `record` moves a validator's key to guardians of whom none may be dishonest.
pub(crate) fn check_survival(roster: &Roster, record: &Record) -> Result<(), Rule> {
    if roster.validator_chain().is_none() || has_same_seats(roster.head(), record) {
        return Ok(());
    }
    record.check_survives_one()
}

fn has_same_seats(head: &Record, record: &Record) -> bool {
    head.threshold == record.threshold && head.guardians == record.guardians
}

pub(crate) fn check_floor(short_window: Duration, floor: Duration) -> Result<(), Rule> {
    (short_window >= floor).then_some(()).ok_or(Rule::BelowFloor { short_window, floor })
}

/// Whether `record` may be proposed or signed now. `seen` are the last passes of this node.
pub(crate) fn check_timely(roster: &Roster, record: &Record, seen: &[Pace]) -> Result<(), Error> {
    let head = roster.head();
    if !roster.rivals().is_empty() {
        return Err(Rule::Forked.into());
    }
    if record.parent != Some(head.hash()) {
        return Err(Rule::NotNext(head.version).into());
    }
    record.validate(Some(head))?;
    if roster.sharing().is_some() {
        check_can_hold(record)?;
        check_overlap(roster, record)?;
    } else if !record.redeal.is_empty() {
        return Err(Rule::NoThresholdKey.into());
    }
    match (record.epoch > head.epoch, roster.is_frozen()) {
        (true, false) => Err(Rule::NotFrozen.into()),
        (false, true) => {
            let mut earlier = [head.timing.pace()].into_iter().chain(seen.iter().copied());
            let shortens = earlier.find_map(|earlier| record.timing.pace().shortens(&earlier));
            shortens.map_or(Ok(()), |how| Err(Rule::ShortensWhileFrozen(how).into()))
        }
        _ => Ok(()),
    }
}

/// Shares may have been dealt, unknown to this node, under any record since those that it knows. They
/// must not be able to sign a validator's vote with no guardian of a threshold of `record`.
fn check_overlap(roster: &Roster, record: &Record) -> Result<(), Rule> {
    match roster.since_the_shares().find(|earlier| !earlier.overlaps(record)) {
        Some(apart) if roster.validator_chain().is_some() => Err(Rule::MovesTooFar(apart.version)),
        _ => Ok(()),
    }
}

impl Ballots {
    /// Adds the ballots of another copy.
    pub fn unite(&mut self, other: &Self) {
        for ballot in &other.0 {
            self.recall(ballot.voter, ballot.signed, &ballot.proposal);
        }
    }

    /// Adds the votes of `voter` that peers know of. This directory may be older than they are.
    pub fn recall_from(&mut self, roster: &Roster, voter: PublicKey) {
        for open in roster.open() {
            if open.signatures.contains_key(&voter) {
                self.recall(voter, true, open);
            } else if open.refusals.contains_key(&voter) {
                self.recall(voter, false, open);
            }
        }
    }

    /// Every record that was voted on, and whether it was signed or refused.
    pub fn cast_so_far(&self) -> impl Iterator<Item = (&Record, bool)> {
        self.0.iter().map(|ballot| (&ballot.proposal.record, ballot.signed))
    }

    fn recall(&mut self, voter: PublicKey, signed: bool, proposal: &Proposal) {
        let is_same = |own: &Ballot| own.voter == voter && own.proposal.record == proposal.record;
        if !self.0.iter().any(is_same) {
            self.0.push(Ballot { voter, signed, proposal: proposal.clone() });
        }
    }

    /// Notes the refusals in `bundle` of records voted on here, which may release their signers.
    pub fn watch(&mut self, roster: &Roster, bundle: &Bundle) -> Result<(), Error> {
        for ballot in &mut self.0 {
            let ours = &mut ballot.proposal;
            for theirs in &bundle.records {
                if theirs.record == ours.record && !theirs.refusals.is_empty() {
                    ours.absorb(theirs, ours.record.parent.and_then(|hash| roster.record(hash)))?;
                }
            }
        }
        Ok(())
    }

    /// Adds the signature of `key`, and returns the defeated rivals that it signed before.
    pub fn sign(
        &mut self,
        key: &Key,
        parent: &Record,
        proposal: &mut Proposal,
    ) -> Result<Vec<Proposal>, Rule> {
        let rivals = self.0.iter().filter(|ballot| {
            let theirs = &ballot.proposal.record;
            let ours = &proposal.record;
            ballot.voter == key.public()
                && ballot.signed
                && theirs.parent == ours.parent
                && theirs != ours
        });
        let rivals: Vec<_> = rivals.map(|ballot| ballot.proposal.clone()).collect();
        if let Some(rival) = rivals.iter().find(|rival| !rival.is_defeated(parent)) {
            return Err(Rule::SignedRival(rival.record.hash()));
        }
        self.cast(key, true, parent, proposal)?;
        Ok(rivals)
    }

    pub fn refuse(
        &mut self,
        key: &Key,
        parent: &Record,
        proposal: &mut Proposal,
    ) -> Result<(), Rule> {
        self.cast(key, false, parent, proposal)
    }

    fn cast(
        &mut self,
        key: &Key,
        signed: bool,
        parent: &Record,
        proposal: &mut Proposal,
    ) -> Result<(), Rule> {
        let voter = key.public();
        if !parent.seats(&voter) && !proposal.record.seats(&voter) {
            return Err(Rule::NotMember(voter));
        }
        let same =
            |ballot: &&Ballot| ballot.voter == voter && ballot.proposal.record == proposal.record;
        let earlier = self.0.iter().find(same).map(|ballot| ballot.signed);
        match (earlier, signed) {
            (Some(true), false) => return Err(Rule::AlreadySigned),
            (Some(false), true) => return Err(Rule::AlreadyRefused),
            (_, true) => proposal.sign(key),
            (_, false) => proposal.refuse(key),
        }
        if earlier.is_none() {
            self.0.push(Ballot { voter, signed, proposal: proposal.clone() });
        }
        Ok(())
    }
}
