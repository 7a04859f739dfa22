//! A guardian's mark on disk, and whether it can be trusted.
//!
//! No file can show that it is the newest, so every start leaves the mark unconfirmed. A copy can
//! be told, though. It is another inode than the one that it names, or else it was written over that, and
//! has a later change time than it states: no tool can set either. Copies then don't vouch for each other. A snapshot of a whole disk keeps
//! the change time, and is caught only by the other guardians' testimony.

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use super::testimony::{Testimonies, Testimony};
use crate::error::{Error, Rule};
use crate::folder::{Folder, Stored};
use crate::keys::{Hash, PublicKey};
use crate::private_key::Key;
use crate::roster::chain::Roster;

/// The time from reading the clock to the write. No restore is that quick.
const WRITE_SLACK: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
struct MarkFile {
    mark: Mark,
    #[serde(with = "humantime_serde")]
    written: SystemTime,
    inode: u64,
}

impl Stored for MarkFile {
    const FILE: &str = "mark";
}

impl MarkFile {
    fn is_untouched(&self, folder: &Folder) -> Result<bool, Error> {
        let path = folder.path_of(Self::FILE);
        let found = path.metadata().map_err(reknit_store::Error::io(&path))?;
        let changed = Duration::new(found.ctime() as u64, found.ctime_nsec() as u32);
        let written = self.written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Ok(found.ino() == self.inode && changed <= written + WRITE_SLACK)
    }
}

/// Every method that takes `&mut self` may block.
pub(crate) struct MarkKeeper {
    folder: Folder,
    /// As on disk. The file is written only with a mark that is remembered.
    mark: Mark,
    remembers: bool,
    /// The sharing whose holders have confirmed it since the start.
    confirmed_by: Option<Hash>,
    challenge: Hash,
    /// Changes with each testimony. A nonce from before that is void.
    fence: Hash,
}

impl MarkKeeper {
    pub fn open(folder: Folder) -> Result<Self, Error> {
        let (mark, remembers) = match folder.read_if_sound::<MarkFile>()? {
            Some(file) => (file.mark.clone(), file.is_untouched(&folder)?),
            None => (Mark::default(), false),
        };
        let (challenge, fence) = (Hash(rand::random()), Hash(rand::random()));
        Ok(Self { folder, mark, remembers, confirmed_by: None, challenge, fence })
    }

    pub fn mark(&self) -> &Mark {
        &self.mark
    }

    pub fn remembers(&self) -> bool {
        self.remembers
    }

    pub fn fence(&self) -> Hash {
        self.fence
    }

    /// What the others must testify to, unless they have confirmed the mark.
    pub fn challenge(&self, roster: &Roster) -> Option<Hash> {
        let is_confirmed =
            self.confirmed_by.is_some() && self.confirmed_by == roster.sharing_hash();
        if is_confirmed { None } else { Some(self.challenge) }
    }

    pub fn testify(&mut self, key: &Key, roster: &Roster, challenge: Hash) -> Testimony {
        self.fence = Hash(rand::random());
        Testimony::new(key, roster, challenge, self.mark.clone(), self.remembers)
    }

    /// Takes the highest of the other holders' marks, if they are enough.
    pub fn confirm(
        &mut self,
        own: &PublicKey,
        roster: &Roster,
        testimonies: &Testimonies,
    ) -> Result<(), Error> {
        let sharing = roster.sharing().ok_or(Rule::NoThresholdKey)?;
        let Some(challenge) = self.challenge(roster) else { return Ok(()) };
        sharing.place(own).ok_or(Rule::NoShare)?;
        for (witness, testimony) in testimonies {
            if witness == own || sharing.place(witness).is_none() {
                return Err(Rule::NotMember(*witness).into());
            }
            testimony.verify(roster, witness, challenge)?;
        }
        let others = testimonies.values().filter(|testimony| testimony.remembers).count();
        // Fewer would not do, even if all the rest were heard: the only signer among them might lie.
        if others + usize::from(self.remembers) >= sharing.threshold {
            self.raise(testimonies.values().map(|testimony| &testimony.mark))?;
            self.confirmed_by = roster.sharing_hash();
        }
        Ok(())
    }

    /// Joins `marks` to the mark. With it they must cover every share that this guardian has given.
    pub fn raise<'a>(&mut self, marks: impl IntoIterator<Item = &'a Mark>) -> Result<(), Error> {
        self.replace(marks.into_iter().fold(self.mark.clone(), Mark::join))
    }

    /// Stores `mark`, though it be lower.
    pub fn replace(&mut self, mark: Mark) -> Result<(), Error> {
        let path = self.folder.path_of(MarkFile::FILE);
        // A write that made the file, or was held up, would look like a copy after the next start.
        for _ in 0..4 {
            let inode = path.metadata().map_or(0, |found| found.ino());
            let file = MarkFile { mark: mark.clone(), written: SystemTime::now(), inode };
            let opened = self.folder.overwrite(&file)?;
            opened.sync_data().map_err(reknit_store::Error::io(&path))?;
            if file.is_untouched(&self.folder)? {
                break;
            }
        }
        self.mark = mark;
        self.remembers = true;
        Ok(())
    }

    /// Stops vouching for the mark, also after the next start.
    pub fn forget(&mut self) -> Result<(), Error> {
        if self.folder.has::<MarkFile>()? {
            self.folder.set_aside::<MarkFile>()?;
        }
        self.remembers = false;
        self.confirmed_by = None;
        Ok(())
    }
}
