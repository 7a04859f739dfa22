//! A data directory's roster and votes, shared by its node and its owner's commands.

use std::collections::BTreeMap;
use std::time::Duration;

use reknit_store::DataDir;
use serde::{Deserialize, Serialize};

use crate::duty::Duty;
use crate::folder::{Folder, Stored};
use crate::roster::Held;
use crate::roster::ballot::{Ballots, check_floor, check_timely};
use crate::schedule::Progress;
use crate::threshold::shares::Shares;
use crate::timing::{LONGEST_TURN, Pace};
use crate::{Bundle, Error, Hash, Key, Proposal, PublicKey, Record, Roster, Rule};

/// The floor of a guardian that has not chosen one.
pub const DEFAULT_FLOOR: Duration = Duration::from_secs(30);

pub(crate) const FOLDER: &str = "guardian";

/// The roster and the ballots share a file, so that neither can be lost without the other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RosterFile {
    pub roster: Held,
    ballots: Ballots,
    #[serde(with = "reknit_supervise::duration")]
    pub floor: Duration,
}

/// The last pass of each key that has coordinated from here.
pub(crate) type Passes = BTreeMap<PublicKey, Progress<PublicKey, Hash>>;

impl Stored for RosterFile {
    const FILE: &str = "roster";
}

impl Stored for Duty {
    const FILE: &str = "duty";
}

impl Stored for Passes {
    const FILE: &str = "passes";
}

impl RosterFile {
    pub fn roster(&self) -> Roster {
        Roster(self.roster.clone())
    }

    pub fn merge(&mut self, bundle: &Bundle) -> Result<Roster, Error> {
        let roster = self.roster().merged(bundle)?;
        self.ballots.watch(&roster, bundle)?;
        self.roster = roster.0.clone();
        Ok(roster)
    }
}

/// The roster that a data directory follows, and the votes cast from it. Every method blocks.
///
/// It needs no network, and works while the directory's node runs: each change is made under a
/// short lock, is on disk before the method returns, and reaches the node within a second.
#[derive(Debug, Clone)]
pub struct GuardianStore {
    pub(crate) folder: Folder,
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
                Self::on(Folder::locked(datadir.lock(FOLDER)?), Some(bundle))?;
                Self::open(datadir)
            }
            store => store.and_then(|store| store.merge(bundle).map(|_| store)),
        }
    }

    /// `folder` must be locked if there is a bundle to join by.
    pub(crate) fn on(folder: Folder, bundle: Option<&Bundle>) -> Result<Self, Error> {
        let store = Self { folder };
        let folder = &store.folder;
        if folder.has::<RosterFile>()? {
            if let Some(bundle) = bundle {
                store.merge(bundle)?;
            }
            return Ok(store);
        }
        let served = folder.has::<Duty>()? && folder.read::<Duty>()? != Duty::default();
        if served || (folder.has::<Passes>()? && !folder.read::<Passes>()?.is_empty()) {
            // The roster file was here once, and a new one would forget its ballots.
            folder.read::<RosterFile>()?;
        }
        let bundle = bundle.ok_or_else(|| Error::NotJoined(folder.datadir().into()))?;
        let roster = Roster::from_bundle(bundle)?.0;
        // The roster file goes last: once it exists, a missing file is a lost one.
        folder.write(&Duty::default())?;
        folder.write(&Passes::new())?;
        folder.write(&RosterFile { roster, ballots: Ballots::default(), floor: DEFAULT_FLOOR })?;
        Ok(store)
    }

    /// Reads every file, and fails on the first that is lost or damaged.
    pub fn check(&self) -> Result<(), Error> {
        self.folder.read::<RosterFile>()?;
        self.folder.read::<Duty>()?;
        self.folder.read::<Passes>()?;
        Shares::read(&self.folder).map(drop)
    }

    /// The roster as stored now.
    pub fn roster(&self) -> Result<Roster, Error> {
        Ok(Roster(self.folder.read::<RosterFile>()?.roster))
    }

    /// The shortest short window under which this guardian signs anything but freezes and refusals.
    pub fn floor(&self) -> Result<Duration, Error> {
        Ok(self.folder.read::<RosterFile>()?.floor)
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
        check_timely(&roster, &record, &self.passes_seen()?)?;
        let mut bundle = roster.bundle();
        bundle.records.push(record.into());
        Ok(bundle)
    }

    /// Signs the last record of `bundle`, unless a rule forbids it, and returns the vote file.
    /// Nobody learns of the vote until that file is merged or sent.
    pub fn sign(&self, key: &Key, bundle: &Bundle) -> Result<Bundle, Error> {
        self.vote(bundle, |roster_file, roster, proposal| {
            check_timely(roster, &proposal.record, &self.passes_seen()?)?;
            check_floor(proposal.record.timing.short_window, roster_file.floor)?;
            Ok(roster_file.ballots.sign(key, roster.head(), proposal)?)
        })
    }

    /// As [`GuardianStore::sign`], but votes against.
    pub fn refuse(&self, key: &Key, bundle: &Bundle) -> Result<Bundle, Error> {
        self.vote(bundle, |roster_file, roster, proposal| {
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

    /// Votes to freeze the key. The vote stands until the key is next unfrozen.
    pub fn freeze(&self, key: &Key) -> Result<Roster, Error> {
        self.edit(|roster_file| roster_file.merge(&roster_file.roster().freeze_vote(key)?))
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
            // The refusals that defeat a record may have come before the vote on it.
            roster_file.ballots.watch(&roster, &roster.page(u64::MAX))?;
            let mut file = roster.bundle();
            file.records.extend(cast(roster_file, &roster, &mut proposal)?);
            file.records.push(proposal);
            Ok(file)
        })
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
        let before: RosterFile = self.folder.read()?;
        let mut after = before.clone();
        let result = change(&mut after)?;
        if after != before {
            self.folder.write(&after)?;
        }
        Ok(result)
    }
}
