//! Makes a damaged data directory whole again. It deletes nothing, and never gives up a share.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reknit_store::{DataDir, file};
use serde::Serialize;

use crate::duty::Duty;
use crate::error::Error;
use crate::folder::{Folder, Stored};
use crate::keys::PublicKey;
use crate::private_key::Key;
use crate::roster::ballot::Doubt;
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::roster_file::{RosterCopy, RosterFile};
use crate::schedule::progress::Progress;
use crate::spare_key::{displaced_key, spare_keys};
use crate::store::{FOLDER, GuardianStore, Passes};
use crate::threshold::salvage::read_or_salvage;
use crate::threshold::shares::Shares;

/// No roster may have a shorter pause between passes.
const SHORTEST_PASS: Duration = Duration::from_millis(100);

/// What a rebuild or a restore has left.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rebuilt {
    /// The files that were written anew.
    pub written: Vec<PathBuf>,
    /// The directory's key, if it has one.
    pub key: Option<PublicKey>,
    /// Whether that key holds a share by the roster as known here, and the share is missing.
    pub lacks_share: bool,
    /// Whether its votes are forgotten, so that it sits out the next one.
    pub may_have_voted: bool,
}

impl GuardianStore {
    /// Mends the guardian's files in the data directory at `path`. Its node must be stopped.
    ///
    /// `key_file` is where its key belongs. `roster` is a file from another node, which is needed
    /// only if both copies of the roster are lost. The node catches up with its peers when it starts.
    pub fn rebuild(
        path: &Path,
        key_file: &Path,
        roster: Option<&Bundle>,
    ) -> Result<Rebuilt, Error> {
        if !path.join(FOLDER).is_dir() && roster.is_none() {
            return Err(Error::NotJoined(path.into()));
        }
        let folder = Folder::locked(DataDir::reclaim(path)?.lock(FOLDER)?)?;
        let given = roster.map(Roster::from_bundle).transpose()?;
        let given = given.map(|roster| RosterFile::new(roster, Doubt::Anything));
        rebuild(&folder, key_file, given)
    }
}

/// `given` is from outside, so its doubt counts only where the directory has lost its own ballots.
pub(crate) fn rebuild(
    folder: &Folder,
    key_file: &Path,
    given: Option<RosterFile>,
) -> Result<Rebuilt, Error> {
    let _lock = folder.lock_for_edit()?;
    let mut written = Vec::new();
    let mut key = Key::load(key_file).ok().as_ref().map(Key::public);
    let stored = mend_roster(folder, key, given, &mut written)?;
    let roster = stored.roster();

    if let Some(displaced) = displaced_key(folder, &roster, key.as_ref())? {
        if key_file.exists() {
            file::set_aside(key_file, "replaced")?;
        }
        displaced.save(key_file)?;
        written.push(key_file.into());
        key = Some(displaced.public());
    }
    mend::<Duty>(folder, &mut written)?;
    mend::<Passes>(folder, &mut written)?;
    if key == Some(roster.head().coordinator) {
        skip_used_passes(folder, &roster)?;
    }

    let mut lacks_share = false;
    if let Some(key) = &key {
        let had_share = Shares::read(folder).is_ok_and(|shares| shares.has_current(&roster, key));
        let has_share = read_or_salvage(folder, &roster, key)?.has_current(&roster, key);
        if has_share && !had_share {
            written.push(folder.path_of(Shares::FILE));
        }
        lacks_share = !has_share && roster.is_holder(key);
    }
    Ok(Rebuilt { written, key, lacks_share, may_have_voted: stored.doubt.covers(roster.head()) })
}

fn mend_roster(
    folder: &Folder,
    key: Option<PublicKey>,
    given: Option<RosterFile>,
    written: &mut Vec<PathBuf>,
) -> Result<RosterFile, Error> {
    let first: Option<RosterFile> = folder.read_if_sound()?;
    let second = folder.read_if_sound()?.map(|RosterCopy(copy)| copy);
    let own = match (first.clone(), second.clone()) {
        (Some(first), Some(second)) if first.group() == second.group() => {
            Some(first.united(second))
        }
        (Some(first), Some(second)) => Some(choose_group(folder, key, [second, first])?),
        (first, second) => first.or(second),
    };
    let mended = match (own, given) {
        (Some(own), Some(given)) if own.group() != given.group() => {
            return Err(Error::OtherGroup { expected: own.group(), found: given.group() });
        }
        (Some(own), Some(given)) => own.united(RosterFile { doubt: Doubt::Nothing, ..given }),
        (own, given) => own.or(given).ok_or_else(|| Error::RosterLost(folder.datadir().into()))?,
    };

    let is_usable = |file: &Option<RosterFile>| {
        file.as_ref().is_some_and(|file| file.group() == mended.group())
    };
    if !is_usable(&first) {
        keep_aside::<RosterFile>(folder)?;
    }
    if !is_usable(&second) {
        keep_aside::<RosterCopy>(folder)?;
    }
    for (name, before) in [(RosterFile::FILE, first), (RosterCopy::FILE, second)] {
        if before.as_ref() != Some(&mended) {
            written.push(folder.path_of(name));
        }
    }
    mended.write(folder)?;
    Ok(mended)
}

/// One of the two has been copied from another group's directory.
fn choose_group(
    folder: &Folder,
    key: Option<PublicKey>,
    [second, first]: [RosterFile; 2],
) -> Result<RosterFile, Error> {
    let shares = Shares::read(folder).unwrap_or_default();
    let keys: Vec<PublicKey> = spare_keys(folder)?.iter().map(Key::public).chain(key).collect();
    let fit = |file: &RosterFile| {
        let roster = file.roster();
        keys.iter().map(|key| (shares.has_current(&roster, key), roster.involves(key))).max()
    };
    Ok(if fit(&second) > fit(&first) { second } else { first })
}

/// Starts a file afresh that is missing or damaged.
fn mend<T: Stored + Default>(folder: &Folder, written: &mut Vec<PathBuf>) -> Result<(), Error> {
    if folder.read_if_sound::<T>()?.is_none() {
        keep_aside::<T>(folder)?;
        folder.write(&T::default())?;
        written.push(folder.path_of(T::FILE));
    }
    Ok(())
}

fn keep_aside<T: Stored>(folder: &Folder) -> Result<(), Error> {
    if folder.has::<T>()? {
        folder.set_aside::<T>()?;
    }
    Ok(())
}

/// Guardians refuse a pass id that they have seen, and the file may be lost or from an older day. No
/// coordinator can have counted faster than the clock.
fn skip_used_passes(folder: &Folder, roster: &Roster) -> Result<(), Error> {
    let mut passes: Passes = folder.read()?;
    let fresh = || Progress::after(None, roster.terms(None, roster.is_frozen()), false);
    let last = passes.entry(roster.head().coordinator).or_insert_with(fresh);
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    last.pass = last.pass.max(elapsed.div_duration_f64(SHORTEST_PASS) as u64);
    folder.write(&passes)
}
