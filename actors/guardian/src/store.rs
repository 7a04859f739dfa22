//! A data directory's roster and votes, shared by its node and its owner's commands.

use std::collections::BTreeMap;
use std::time::Duration;

use reknit_net::PeerId;
use reknit_store::DataDir;

use crate::duty::Duty;
use crate::error::{Error, Rule};
use crate::folder::{Folder, Stored};
use crate::keys::{Hash, PublicKey};
use crate::private_key::Key;
use crate::roster::ballot::{Doubt, check_floor, check_survival, check_timely, leaves_no_spare};
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::roster::claim::{Claim, Claimant};
use crate::roster::record::{Proposal, Record};
use crate::roster_file::{RosterCopy, RosterFile};
use crate::schedule::progress::Progress;
use crate::threshold::entitlement::ClaimFile;
use crate::threshold::journal;
use crate::threshold::journal::SignedRequest;
use crate::threshold::shares::Shares;
use crate::timing::{LONGEST_TURN, Pace};
use crate::validator::mark::Mark;
use crate::validator::mark_keeper::MarkKeeper;
use crate::validator::message::Signed;
use crate::validator::signable::Place;

pub(crate) const FOLDER: &str = "guardian";

/// The last pass of each key that has coordinated from here.
pub(crate) type Passes = BTreeMap<PublicKey, Progress<PublicKey, Hash>>;

impl Stored for Duty {
    const FILE: &str = "duty";
}

impl Stored for Passes {
    const FILE: &str = "passes";
}

/// The roster that a data directory follows, and the votes cast from it. Every method blocks.
///
/// It needs no network, and works while the directory's node runs: each change is made under a
/// short lock, is on disk before the method returns, and reaches the node within a second.
#[derive(Debug, Clone)]
pub struct GuardianStore {
    pub(crate) folder: Folder,
    allows_no_spare: bool,
    trusts_every_guardian: bool,
}

impl GuardianStore {
    /// The store of a directory that has joined a roster.
    pub fn open(datadir: &DataDir) -> Result<Self, Error> {
        Self::on(Folder::shared(datadir.path().join(FOLDER)), None)
    }

    /// Pins the first record of `bundle` as the directory's group for good, and takes the rest.
    pub fn join(datadir: &DataDir, bundle: &Bundle) -> Result<Self, Error> {
        match Self::open(datadir) {
            Err(Error::NotJoined(_)) => {
                Self::on(Folder::locked(datadir.lock(FOLDER)?)?, Some(bundle))?;
                Self::open(datadir)
            }
            store => store.and_then(|store| store.merge(bundle).map(|_| store)),
        }
    }

    /// `folder` must be locked if there is a bundle to join by.
    pub(crate) fn on(folder: Folder, bundle: Option<&Bundle>) -> Result<Self, Error> {
        let store = Self { folder, allows_no_spare: false, trusts_every_guardian: false };
        let folder = &store.folder;
        if folder.has::<RosterFile>()? {
            if let Some(bundle) = bundle {
                store.merge(bundle)?;
            }
            return Ok(store);
        }
        let served = folder.has::<Duty>()? && folder.read::<Duty>()? != Duty::default();
        let led = folder.has::<Passes>()? && !folder.read::<Passes>()?.is_empty();
        if served || led || folder.has::<RosterCopy>()? || folder.has::<Shares>()? {
            // The roster file was here once, and a new one would forget its ballots.
            folder.read::<RosterFile>()?;
        }
        let bundle = bundle.ok_or_else(|| Error::NotJoined(folder.datadir().into()))?;
        let roster = Roster::from_bundle(bundle)?;
        // The roster file goes last: once it exists, a missing file is a lost one.
        folder.write(&Duty::default())?;
        folder.write(&Passes::new())?;
        folder.write(&RosterFile::new(roster, Doubt::IfHolder))?;
        store.mend_copy()?;
        Ok(store)
    }

    /// Lets it propose and sign a record that leaves the threshold key with no spare guardian.
    pub fn allowing_no_spare(self) -> Self {
        Self { allows_no_spare: true, ..self }
    }

    /// Lets it propose and sign a record under which a validator's key survives no dishonest guardian.
    pub fn trusting_every_guardian(self) -> Self {
        Self { trusts_every_guardian: true, ..self }
    }

    /// Makes this guardian of a validator sign nothing at `height` or below, and vouch for that. It is
    /// for when too few guardians remember their marks. The directory's node must be stopped.
    ///
    /// A higher mark gives way only if `may_lower`, **which lets the key sign twice** if it did sign there.
    pub fn set_mark(datadir: &DataDir, height: i64, may_lower: bool) -> Result<Place, Error> {
        if Self::open(datadir)?.roster()?.validator_chain().is_none() {
            return Err(Error::Invalid("the roster has no validator's key, and so no mark".into()));
        }
        let folder = Folder::locked(datadir.lock(FOLDER)?)?;
        let (mut marks, place) = (MarkKeeper::open(folder.clone())?, Place::end_of(height));
        if marks.mark().place() > place && !may_lower {
            return Err(Rule::LowersMark(marks.mark().place().to_string()).into());
        }
        // A coordinator refuses what is below its last signature.
        if may_lower && folder.has::<Signed>()? {
            folder.remove(&folder.path_of(Signed::FILE))?;
        }
        marks.replace(Mark::Closed(place)).map(|()| place)
    }

    /// Reads every file, and fails on the first that is lost or damaged.
    pub fn check(&self) -> Result<(), Error> {
        RosterFile::read(&self.folder)?;
        self.folder.read::<Duty>()?;
        self.folder.read::<Passes>()?;
        Shares::read(&self.folder).map(drop)
    }

    /// Whether `guardian` is one of the key's holders, and its share is not here.
    pub fn lacks_share(&self, guardian: &PublicKey) -> Result<bool, Error> {
        Ok(Shares::read(&self.folder)?.lacks_current(&self.roster()?, guardian))
    }

    /// The roster as stored now.
    pub fn roster(&self) -> Result<Roster, Error> {
        Ok(Roster(RosterFile::read(&self.folder)?.roster))
    }

    /// The shortest short window under which this guardian signs anything but freezes and refusals.
    pub fn floor(&self) -> Result<Duration, Error> {
        Ok(RosterFile::read(&self.folder)?.floor)
    }

    /// Stores a new floor.
    pub fn set_floor(&self, floor: Duration) -> Result<(), Error> {
        if floor > LONGEST_TURN {
            return Err(Error::Invalid(
                "the floor must be at most 7 days, as any window is".into(),
            ));
        }
        self.edit(|roster_file| {
            roster_file.floor = floor;
            Ok(())
        })
    }

    /// Takes the records and votes of `bundle`. A running node passes them on.
    pub fn merge(&self, bundle: &Bundle) -> Result<Roster, Error> {
        self.edit(|roster_file| roster_file.merge(bundle))
    }

    /// A proposal file for `record`, a child of the head, with no vote on it yet.
    pub fn propose(&self, record: Record) -> Result<Bundle, Error> {
        let roster = self.roster()?;
        self.check_proposal(&roster, &record)?;
        Ok(roster.bundle_with(record.into()))
    }

    /// Signs the last record of `bundle`, unless a rule forbids it, and returns the vote file.
    /// Nobody learns of the vote until that file is merged or sent.
    pub fn sign(&self, key: &Key, bundle: &Bundle) -> Result<Bundle, Error> {
        self.vote(key, bundle, |roster_file, roster, proposal| {
            self.check_proposal(roster, &proposal.record)?;
            check_floor(proposal.record.timing.short_window, roster_file.floor)?;
            Ok(roster_file.ballots.sign(key, roster.head(), proposal)?)
        })
    }

    /// As [`GuardianStore::sign`], but votes against.
    pub fn refuse(&self, key: &Key, bundle: &Bundle) -> Result<Bundle, Error> {
        self.vote(key, bundle, |roster_file, roster, proposal| {
            if proposal.record.parent != Some(roster.head().hash()) {
                return Err(Rule::NotNext(roster.head().version).into());
            }
            roster_file.ballots.refuse(key, roster.head(), proposal)?;
            Ok(Vec::new())
        })
    }

    /// Signs a first record. That needs no store: the group does not exist yet.
    pub fn sign_first(key: &Key, bundle: &Bundle, floor: Duration) -> Result<Bundle, Error> {
        let (mut first, _) = bundle.subject()?;
        first.record.validate(None)?;
        if !first.record.seats(&key.public()) {
            return Err(Rule::NotMember(key.public()).into());
        }
        check_floor(first.record.timing.short_window, floor)?;
        first.sign(key);
        Ok(Bundle { records: vec![first], ..bundle.clone() })
    }

    /// Votes to freeze the key. The vote stands until it is withdrawn, or the key is next unfrozen.
    pub fn freeze(&self, key: &Key) -> Result<Roster, Error> {
        self.edit(|roster_file| roster_file.merge(&roster_file.roster().freeze_vote(key)?))
    }

    /// Takes back a vote to freeze, unless the key is frozen by now.
    pub fn withdraw_freeze(&self, key: &Key) -> Result<Roster, Error> {
        self.edit(|roster_file| roster_file.merge(&roster_file.roster().freeze_withdrawal(key)?))
    }

    /// Asks that the share of `guardian` be dealt to this directory, whose node is `peer`. That takes
    /// a record which [grants](Record::grant) the claim. Until one is met, it gives the same again.
    pub fn claim(&self, guardian: PublicKey, peer: PeerId) -> Result<Claim, Error> {
        let _lock = self.folder.lock_for_edit()?;
        let roster = self.roster()?;
        if !roster.head().seats(&guardian) {
            return Err(Rule::NotMember(guardian).into());
        }
        roster.sharing().ok_or(Rule::NoThresholdKey)?;
        // A key that has earned a share once may be in any copy that was made since.
        let is_fresh = |key: &Key| {
            let is_of = |claim: Claim| claim.claimant.key == key.public();
            roster.open_claim(&guardian).is_some_and(is_of)
                || !roster.chain().flat_map(Record::claims).any(is_of)
        };
        let key = ClaimFile::key_in(&self.folder)?.filter(is_fresh).unwrap_or_else(Key::generate);
        self.folder.write(&ClaimFile::of(&key))?;
        Ok(Claim { guardian, claimant: Claimant { key: key.public(), peer } })
    }

    /// Whether it refuses to vote on the next record, because it was restored or rebuilt.
    pub fn may_have_voted(&self) -> Result<bool, Error> {
        let stored = RosterFile::read(&self.folder)?;
        Ok(stored.doubt.covers(stored.roster().head()))
    }

    /// Lets a restored directory vote on the next record. Its owner must know that no vote which it
    /// cast before is still to be submitted.
    pub fn resume_voting(&self) -> Result<(), Error> {
        self.edit(|roster_file| {
            roster_file.doubt = Doubt::Nothing;
            Ok(())
        })
    }

    /// Every record that was voted on here, and whether it was signed rather than refused.
    pub fn votes(&self) -> Result<Vec<(Record, bool)>, Error> {
        let ballots = RosterFile::read(&self.folder)?.ballots;
        Ok(ballots.cast_so_far().map(|(record, signed)| (record.clone(), signed)).collect())
    }

    /// Gives `take` each request that was signed here with the threshold key, oldest first. Returns
    /// how many entries cannot be read.
    pub fn signed_requests(&self, take: impl FnMut(SignedRequest)) -> Result<u64, Error> {
        journal::read(&self.folder, take)
    }

    /// The node has found that its key is one of the holders.
    pub(crate) fn note_holder(&self, has_share: bool) -> Result<(), Error> {
        if RosterFile::read(&self.folder)?.doubt != Doubt::IfHolder {
            return Ok(());
        }
        self.edit(|roster_file| {
            if roster_file.doubt == Doubt::IfHolder {
                roster_file.doubt = if has_share { Doubt::Nothing } else { Doubt::Anything };
            }
            Ok(())
        })
    }

    /// The node has compared rosters with the others, so the head is the newest that it can have seen.
    pub(crate) fn note_caught_up(&self) -> Result<(), Error> {
        self.edit(|roster_file| {
            if roster_file.doubt == Doubt::Anything {
                roster_file.doubt = Doubt::UpTo(roster_file.roster().head().version);
            }
            Ok(())
        })
    }

    /// Brings the roster file and its copy level.
    pub(crate) fn mend_copy(&self) -> Result<(), Error> {
        let _lock = self.folder.lock_for_edit()?;
        let united = RosterFile::read(&self.folder)?;
        let copy = self.folder.read_if_sound::<RosterCopy>()?;
        if copy.is_none_or(|copy| copy.0 != united) || self.folder.read::<RosterFile>()? != united {
            united.write(&self.folder)?;
        }
        Ok(())
    }

    /// Chooses `record`, from the chain or its rivals. No rival to it is heeded again.
    pub fn pin(&self, record: Hash) -> Result<Roster, Error> {
        self.edit(|roster_file| {
            let mut roster = roster_file.roster();
            roster.pin(record)?;
            roster_file.roster = roster.0.clone();
            Ok(roster)
        })
    }

    /// `cast` returns records to put before the vote, as its excuse.
    fn vote(
        &self,
        key: &Key,
        bundle: &Bundle,
        cast: impl FnOnce(&mut RosterFile, &Roster, &mut Proposal) -> Result<Vec<Proposal>, Error>,
    ) -> Result<Bundle, Error> {
        let (mut proposal, _) = bundle.subject()?;
        let mut background = bundle.clone();
        background.records.retain(|other| other.record != proposal.record);
        // Stored on its own, so that a freeze in the file is kept even if the vote is refused.
        self.merge(&background)?;
        self.edit(|roster_file| {
            let roster = roster_file.roster();
            let has_lost_past =
                roster_file.doubt == Doubt::IfHolder && self.lacks_share(&key.public())?;
            if has_lost_past || roster_file.doubt.covers(roster.head()) {
                return Err(Rule::MayHaveVoted.into());
            }
            roster_file.ballots.recall_from(&roster, key.public());
            // The refusals that defeat a record may have come before the vote on it.
            roster_file.ballots.watch(&roster, &roster.page(u64::MAX))?;
            let mut file = roster.bundle();
            file.records.extend(cast(roster_file, &roster, &mut proposal)?);
            file.records.push(proposal);
            Ok(file)
        })
    }

    fn check_proposal(&self, roster: &Roster, record: &Record) -> Result<(), Error> {
        check_timely(roster, record, &self.passes_seen()?)?;
        if leaves_no_spare(roster, record) && !self.allows_no_spare {
            return Err(Rule::NoSpare.into());
        }
        if !self.trusts_every_guardian {
            check_survival(roster, record)?;
        }
        Ok(())
    }

    fn passes_seen(&self) -> Result<Vec<Pace>, Error> {
        let served = self.folder.read::<Duty>()?.latest().map(|served| served.pace);
        let led = self.folder.read::<Passes>()?.into_values().map(|pass| pass.terms.timing.pace());
        Ok(led.chain(served).collect())
    }

    fn edit<T>(
        &self,
        change: impl FnOnce(&mut RosterFile) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let _lock = self.folder.lock_for_edit()?;
        let before = RosterFile::read(&self.folder)?;
        let mut after = before.clone();
        let result = change(&mut after)?;
        if after != before {
            after.write(&self.folder)?;
        }
        Ok(result)
    }
}
