//! The order of an exchange's steps.
//!
//! With more than one folder, no file moves until every database is barred, and no bar is lifted
//! until every file has moved. So if any database is open to the client, all files are of one side.

use std::path::{Path, PathBuf};

use reknit_kv::CancellationToken;

use crate::bar::{bar, is_barred, unbar};
use crate::changes::ChangeSet;
use crate::database::DatabaseFiles;
use crate::disk::{self, refuse_link};
use crate::error::{Error, Result};
use crate::location::{Location, Side};
use crate::owner::Owner;
use crate::record::{Phase, Record};
use crate::staging::{REPAIRS, SCRATCH, next_number};
use crate::{prepare, scratch};

/// An empty file beside the record.
const CONFIRMED: &str = "confirmed";

/// One exchange of files. The caller holds the client's locks.
#[derive(Debug)]
pub struct Exchange {
    /// The first database.
    database: PathBuf,
    /// That database's staging directory, which holds the record.
    folder: PathBuf,
    phase: Phase,
    record: Record,
}

impl Exchange {
    /// Checks the free space, and writes and syncs the new files. The client's stay as they are.
    ///
    /// # Panics
    ///
    /// If `changes` has no database.
    pub fn prepare(changes: &ChangeSet, cancel: &CancellationToken) -> Result<Self, Error> {
        let database = changes.databases.first().expect("a change set has a database").folder();
        for files in &changes.databases {
            // Staging would create a folder that is missing.
            reknit_lsm::engine_files(files.folder())?;
        }
        scratch::clear(database)?;
        prepare::ensure_room(changes)?;
        let repairs = database.join(REPAIRS);
        let first = Location { live: database.to_owned(), staging: repairs.join(SCRATCH) };
        let record = prepare::stage(changes, &first, cancel).inspect_err(|_| {
            // A full disk gets its space back. The first error is the one to report.
            scratch::clear(database).ok();
        })?;

        let folder = repairs.join(next_number(database)?.to_string());
        disk::rename(&first.staging, &folder)?;
        Ok(Self { database: first.live, folder, phase: Phase::Swapping, record })
    }

    /// The newest exchange that has `database` as its first, unless it was undone or removed.
    pub fn last(database: &Path) -> Result<Option<Self>, Error> {
        Self::numbered(database, next_number(database)? - 1)
    }

    /// Every such exchange, the oldest first.
    pub fn all(database: &Path) -> Result<Vec<Self>, Error> {
        (1..next_number(database)?)
            .filter_map(|number| Self::numbered(database, number).transpose())
            .collect()
    }

    fn numbered(database: &Path, number: u32) -> Result<Option<Self>> {
        let folder = database.join(REPAIRS).join(number.to_string());
        refuse_link(&folder)?;
        for phase in [Phase::Swapping, Phase::Done, Phase::Undoing] {
            if let Some(record) = Record::read(&folder.join(phase.record_name()))? {
                return Ok(Some(Self { database: database.to_owned(), folder, phase, record }));
            }
        }
        Ok(None)
    }

    /// Deletes what is left of an exchange that never began, was undone or was removed.
    pub fn clear_scratch(database: &Path) -> Result<(), Error> {
        scratch::clear(database)
    }

    /// How far it has come.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The folder that holds the record, and the first database's old files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Every other folder that keeps old files.
    pub fn staging_dirs(&self) -> Vec<PathBuf> {
        self.record.staging_dirs().map(|dir| dir.locate(&self.database).staging).collect()
    }

    /// The note of its [`ChangeSet`].
    pub fn note(&self) -> &serde_json::Value {
        &self.record.note
    }

    /// Whether it gives the first database a new file of this name.
    pub fn brings(&self, name: &str) -> bool {
        self.record.first_database.has(Side::New, name)
    }

    /// Notes that the new files were read back, and that the client can start from them.
    pub fn confirm(&self) -> Result<(), Error> {
        if self.is_confirmed() {
            return Ok(());
        }
        Owner::of(&self.database)?.for_file().write_file(&self.folder.join(CONFIRMED), &[])
    }

    /// Whether [`Self::confirm`] was called.
    pub fn is_confirmed(&self) -> bool {
        disk::exists(&self.folder.join(CONFIRMED))
    }

    /// Whether the client has written to any of its databases since it was prepared. Then it can be
    /// neither finished nor undone.
    ///
    /// After a crash the client may open one database and then find the next one barred. Such an
    /// exchange does not count as outdated until [`Self::finish`] or [`Self::undo`] has lifted the
    /// remaining bars, and returned [`Error::Outdated`].
    pub fn is_outdated(&self) -> Result<bool, Error> {
        Ok(self.has_client_written()? && !self.is_partly_barred())
    }

    /// Makes the new files live. It also turns round an undo that was interrupted.
    pub fn finish(&mut self) -> Result<(), Error> {
        if self.phase == Phase::Done {
            return Ok(());
        }
        self.ensure_can_switch_to(Side::New)?;
        self.enter(Phase::Swapping)?;
        self.switch_to(Side::New)?;
        self.enter(Phase::Done)
    }

    /// Makes the old files live, byte for byte, and removes all trace of the exchange.
    pub fn undo(mut self) -> Result<(), Error> {
        self.ensure_can_switch_to(Side::Old)?;
        self.enter(Phase::Undoing)?;
        self.switch_to(Side::Old)?;
        self.remove()
    }

    /// Deletes the old files of a finished exchange, which can then no longer be undone.
    pub fn remove(self) -> Result<(), Error> {
        scratch::clear(&self.database)?;
        disk::rename(&self.folder, &self.folder.with_file_name(SCRATCH))?;
        scratch::clear(&self.database)
    }

    fn databases(&self) -> Vec<(Location, &DatabaseFiles)> {
        let first = Location { live: self.database.clone(), staging: self.folder.clone() };
        let mut databases = vec![(first, &self.record.first_database)];
        for other in &self.record.other_databases {
            databases.push((other.dir.locate(&self.database), &other.files));
        }
        databases
    }

    fn has_client_written(&self) -> Result<bool> {
        for (at, files) in self.databases() {
            if files.is_outdated(&at)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_partly_barred(&self) -> bool {
        let databases = self.databases();
        let barred = databases.iter().filter(|(at, _)| is_barred(at)).count();
        self.phase != Phase::Done && 0 < barred && barred < databases.len()
    }

    /// Fails before any file has moved if the client has written, or a file of `side` is gone.
    fn ensure_can_switch_to(&self, side: Side) -> Result<()> {
        if self.has_client_written()? {
            if self.is_partly_barred() {
                self.databases().iter().try_for_each(|(at, _)| unbar(at))?;
            }
            return Err(Error::Outdated(self.folder.clone()));
        }
        let is_resumed_undo = side == Side::Old && self.phase == Phase::Undoing;
        for (at, files) in self.databases() {
            files.ensure_present(&at, side, is_resumed_undo)?;
        }
        let may_have_moved = self.phase != Phase::Done;
        for folder in &self.record.folders {
            folder.files.ensure_present(
                &folder.dir.locate(&self.database),
                side,
                may_have_moved,
            )?;
        }
        Ok(())
    }

    fn switch_to(&self, side: Side) -> Result<()> {
        let databases = self.databases();
        let needs_bars = databases.len() > 1 || !self.record.folders.is_empty();
        if needs_bars {
            databases.iter().try_for_each(|(at, _)| bar(at))?;
        }
        for folder in &self.record.folders {
            folder.files.switch_to(&folder.dir.locate(&self.database), side)?;
        }
        for (at, files) in &databases {
            files.switch_to(at, side)?;
        }
        if needs_bars {
            databases.iter().try_for_each(|(at, _)| unbar(at))?;
        }
        Ok(())
    }

    fn enter(&mut self, phase: Phase) -> Result<()> {
        // The folder's number must be durable first: as `scratch`, it would be deleted.
        disk::sync(&self.database.join(REPAIRS))?;
        let record = self.folder.join(self.phase.record_name());
        disk::rename(&record, &self.folder.join(phase.record_name()))?;
        self.phase = phase;
        disk::sync(&self.folder)
    }
}
