//! The file with the roster and the votes cast here, and its second copy.
//!
//! Shares are of no use without the key's certificate, and a guardian that forgets a vote may cast
//! another. So both are kept twice, and a copy that has been put back from an older day loses nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::folder::{Folder, Stored};
use crate::keys::Hash;
use crate::roster::ballot::{Ballots, Doubt};
use crate::roster::bundle::Bundle;
use crate::roster::chain::{Held, Roster};

/// The floor of a guardian that has not chosen one.
pub const DEFAULT_FLOOR: Duration = Duration::from_secs(30);

/// The roster and the ballots share a file, so that neither can be lost without the other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RosterFile {
    pub roster: Held,
    pub ballots: Ballots,
    #[serde(with = "reknit_supervise::duration")]
    pub floor: Duration,
    #[serde(default, skip_serializing_if = "Doubt::is_nothing")]
    pub doubt: Doubt,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RosterCopy(pub RosterFile);

impl Stored for RosterFile {
    const FILE: &str = "roster";
}

impl Stored for RosterCopy {
    const FILE: &str = "roster-copy";
}

impl RosterFile {
    pub fn new(roster: Roster, doubt: Doubt) -> Self {
        Self { roster: roster.0, ballots: Ballots::default(), floor: DEFAULT_FLOOR, doubt }
    }

    /// Reads the file, and adds what only its copy has.
    pub fn read(folder: &Folder) -> Result<Self, Error> {
        let file: Self = folder.read()?;
        // A stamp is the checksum behind the file's name.
        let checksum = |stamp: Vec<u8>| stamp.rsplit(|byte| *byte == b' ').next().map(Vec::from);
        let own = checksum(folder.stamp::<Self>()?);
        if folder.stamp::<RosterCopy>().is_ok_and(|stamp| checksum(stamp) == own) {
            return Ok(file);
        }
        match folder.read_if_sound()? {
            Some(RosterCopy(copy)) if copy.group() != file.group() => Err(Error::Damaged {
                path: folder.path_of(Self::FILE),
                cause: "it is of another group than its copy".into(),
            }),
            Some(RosterCopy(copy)) => Ok(file.united(copy)),
            None => Ok(file),
        }
    }

    /// The copy goes first: of a change that a crash cuts short, it is then the newer one.
    pub fn write(&self, folder: &Folder) -> Result<(), Error> {
        folder.write(&RosterCopy(self.clone()))?;
        folder.write(self)
    }

    /// With all that `other`, of the same group, has too. The floor stays.
    pub fn united(self, other: Self) -> Self {
        let progress = |file: &Self| {
            let roster = file.roster();
            (roster.pinned(), roster.head().version, roster.sharing_rank())
        };
        let floor = self.floor;
        let (mut newer, older) =
            if progress(&other) > progress(&self) { (other, self) } else { (self, other) };
        // Each was checked when it was stored, and the newer stands if they don't add up.
        newer.merge(&older.roster().page(u64::MAX)).ok();
        newer.merge(&older.roster().bundle()).ok();
        newer.roster.remember(&older.roster());
        newer.ballots.unite(&older.ballots);
        Self { floor, doubt: newer.doubt.max(older.doubt), ..newer }
    }

    pub fn roster(&self) -> Roster {
        Roster(self.roster.clone())
    }

    pub fn merge(&mut self, bundle: &Bundle) -> Result<Roster, Error> {
        let roster = self.roster().merged(bundle)?;
        self.ballots.watch(&roster, bundle)?;
        self.roster = roster.0.clone();
        Ok(roster)
    }

    pub fn group(&self) -> Hash {
        self.roster.group
    }
}
