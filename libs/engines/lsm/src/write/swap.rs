//! Exchanges a database's files for those of a rewrite, and back, by renames alone.
//!
//! Each swap has a numbered folder in the database's `reknit-repair`, which the engines ignore:
//!
//! - `new/` has the new files until they move in, and `old/` the old ones once they have moved out;
//! - a record lists both, and its name is the [`Phase`].
//!
//! Files move in before any moves out, and the pointer to the manifest changes in between. So the
//! engine finds a whole database at every moment, and every step can be repeated after a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::annex::{Annex, Shelf, bar, unbar};
use super::disk::{NEW, OLD, REPAIRS, move_all, next_number, refuse_link, sync, unless_absent};
use super::owner::Owner;
use super::rewrite::Rewrite;
use crate::directory::{CURRENT, Listing, MANIFEST_MARKER};
use crate::error::{At, Error, Result};

/// A swap's folder before it is complete and after it is undone. Nothing in it is ever needed.
const SCRATCH: &str = "scratch";
/// Lists the shelves before they are made, so that they go when the scratch folder goes.
const SHELVES: &str = "shelves.json";

/// How far a swap has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The new files are on disk, and some may have moved in.
    Swapping,
    /// The database is the new one.
    Done,
    /// Some old files may have moved back.
    Undoing,
}

impl Phase {
    fn record_name(self) -> &'static str {
        match self {
            Self::Swapping => "swapping.json",
            Self::Done => "done.json",
            Self::Undoing => "undoing.json",
        }
    }
}

/// Files by name, with their sizes.
type Sizes = BTreeMap<String, u64>;

#[derive(Debug, Serialize, Deserialize)]
struct Record {
    new: Sizes,
    old: Sizes,
    /// A digest of the engine's other files. An engine adds files whenever it opens to write.
    others: u64,
    note: serde_json::Value,
    #[serde(default)]
    shelves: Vec<Shelf>,
}

impl Record {
    fn digest_of_others(&self, files: &Sizes) -> u64 {
        let is_other = |(name, size): &(&String, &u64)| {
            ![&self.new, &self.old].iter().any(|listed| listed.get(*name) == Some(size))
        };
        let others = files.iter().filter(is_other).map(|(name, size)| format!("{name} {size}\n"));
        xxh3_64(others.collect::<String>().as_bytes())
    }
}

/// One exchange of files. The caller holds the client's locks.
#[derive(Debug)]
pub struct Swap {
    database: PathBuf,
    folder: PathBuf,
    phase: Phase,
    record: Record,
}

impl Swap {
    /// The newest swap of a database that has not been undone.
    pub fn last(database: &Path) -> Result<Option<Self>, Error> {
        Self::numbered(database, next_number(database)? - 1)
    }

    /// Every swap of a database that has not been undone or removed, the oldest first.
    pub fn all(database: &Path) -> Result<Vec<Self>, Error> {
        (1..next_number(database)?)
            .filter_map(|number| Self::numbered(database, number).transpose())
            .collect()
    }

    fn numbered(database: &Path, number: u32) -> Result<Option<Self>> {
        let folder = database.join(REPAIRS).join(number.to_string());
        refuse_link(&folder)?;
        for phase in [Phase::Swapping, Phase::Done, Phase::Undoing] {
            let path = folder.join(phase.record_name());
            let Some(json) = unless_absent(fs::read(&path)).at(&path)? else { continue };
            let record: Record = serde_json::from_slice(&json).at(&path)?;
            let shelved = record.shelves.iter().flat_map(Shelf::names);
            let names = record.new.keys().chain(record.old.keys());
            if names.chain(shelved).any(|name| name.contains('/')) {
                return Err(io::Error::other("it names a file outside the database")).at(&path);
            }
            return Ok(Some(Self { database: database.to_owned(), folder, phase, record }));
        }
        Ok(None)
    }

    /// Writes and syncs the new files, and keeps `note` with them. The database stays as it is.
    pub fn prepare(
        rewrite: &Rewrite,
        annexes: &[Annex<'_>],
        note: serde_json::Value,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        let write = |folder: &Path| {
            rewrite.write(folder, is_cancelled)?;
            let new = if rewrite.is_idle() { Sizes::new() } else { Listing::read(folder)?.sizes };
            Ok((new, rewrite.outdated()))
        };
        Self::begin(&rewrite.database.store.dir, &rewrite.listing.sizes, annexes, note, write)
    }

    /// As [`Self::prepare`], for files that an engine writes itself. `write` puts them in the
    /// empty folder that it is given, and names the files that they replace.
    pub fn prepare_with(
        database: &Path,
        write: impl FnOnce(&Path) -> io::Result<BTreeSet<String>>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Error> {
        let files = Listing::read(database)?.sizes;
        let write = |folder: &Path| {
            let replaced = write(folder).at(folder)?;
            if is_cancelled() {
                return Err(Error::Cancelled);
            }
            let mut old = files.clone();
            old.retain(|name, _| replaced.contains(name));
            Ok((Listing::read(folder)?.sizes, old))
        };
        Self::begin(database, &files, &[], serde_json::Value::Null, write)
    }

    fn begin(
        database: &Path,
        files: &Sizes,
        annexes: &[Annex<'_>],
        note: serde_json::Value,
        write: impl FnOnce(&Path) -> Result<(Sizes, Sizes)>,
    ) -> Result<Self> {
        let database = database.to_owned();
        Self::clear_scratch(&database)?;
        let staged = stage(&database, files, annexes, note, write);
        // A full disk gets its space back. The first error is the one to tell.
        let record = staged.inspect_err(|_| _ = Self::clear_scratch(&database))?;

        let repairs = database.join(REPAIRS);
        let folder = repairs.join(next_number(&database)?.to_string());
        fs::rename(repairs.join(SCRATCH), &folder).at(&folder)?;
        sync(&repairs)?;
        Ok(Self { database, folder, phase: Phase::Swapping, record })
    }

    /// Removes what a swap left that never began, or that was undone.
    pub fn clear_scratch(database: &Path) -> Result<(), Error> {
        let scratch = database.join(REPAIRS).join(SCRATCH);
        scratch.ancestors().take(2).try_for_each(refuse_link)?;
        let listed = unless_absent(fs::read(scratch.join(SHELVES))).at(&scratch)?;
        // A list that is not whole was being written, before any shelf was made.
        let shelves = listed.and_then(|json| serde_json::from_slice::<Vec<Shelf>>(&json).ok());
        shelves.iter().flatten().try_for_each(|shelf| shelf.remove(database))?;
        unless_absent(fs::remove_dir_all(&scratch)).at(&scratch)?;
        // It stays if it holds earlier swaps.
        fs::remove_dir(database.join(REPAIRS)).ok();
        Ok(())
    }

    /// How far it has come.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// The folder that holds it, and with it the old files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folders that hold the old files of its annexes.
    pub fn shelves(&self) -> Vec<PathBuf> {
        self.record.shelves.iter().map(|shelf| shelf.path(&self.database)).collect()
    }

    /// What [`Self::prepare`] was given.
    pub fn note(&self) -> &serde_json::Value {
        &self.record.note
    }

    /// Whether it brings the file of this name.
    pub fn brings(&self, name: &str) -> bool {
        self.record.new.contains_key(name)
    }

    /// Whether the engine has written since it was prepared. Then it can be neither finished nor
    /// undone.
    pub fn is_outdated(&self) -> Result<bool, Error> {
        let files = Listing::read(&self.database)?.sizes;
        Ok(self.record.digest_of_others(&files) != self.record.others)
    }

    /// Makes the database the new one.
    pub fn finish(&mut self) -> Result<(), Error> {
        let Record { new, old, .. } = &self.record;
        self.ensure_present(new, NEW)?;
        self.with_annexes(NEW, || self.exchange((new, NEW), (old, OLD)))?;
        self.enter(Phase::Done)
    }

    /// Makes the database the old one, and removes all trace of the swap.
    pub fn undo(mut self) -> Result<(), Error> {
        self.ensure_present(&self.record.old, OLD)?;
        self.enter(Phase::Undoing)?;
        let Record { new, old, .. } = &self.record;
        self.with_annexes(OLD, || self.exchange((old, OLD), (new, NEW)))?;
        Self::clear_scratch(&self.database)?;
        let repairs = self.database.join(REPAIRS);
        fs::rename(&self.folder, repairs.join(SCRATCH)).at(&self.folder)?;
        sync(&repairs)?;
        Self::clear_scratch(&self.database)
    }

    /// Deletes the old files of a finished swap, which can then no longer be undone.
    pub fn remove(self) -> Result<(), Error> {
        self.record.shelves.iter().try_for_each(|shelf| shelf.remove_kept(&self.database))?;
        Self::clear_scratch(&self.database)?;
        let scratch = self.database.join(REPAIRS).join(SCRATCH);
        // The list of shelves must not outlive them, or their numbers could be another swap's.
        let list = self.folder.join(SHELVES);
        unless_absent(fs::remove_file(&list)).at(&list)?;
        fs::rename(&self.folder, scratch).at(&self.folder)?;
        Self::clear_scratch(&self.database)
    }

    /// Fails before anything has moved if a file that is to move in has been removed.
    fn ensure_present(&self, files: &Sizes, shelf: &str) -> Result<()> {
        for name in files.keys().filter(|name| !self.database.join(name).exists()) {
            let path = self.folder.join(shelf).join(name);
            fs::metadata(&path).at(&path)?;
        }
        let may_have_moved = self.phase != Phase::Done;
        let mut shelves = self.record.shelves.iter();
        shelves.try_for_each(|own| own.ensure_present(&self.database, shelf, may_have_moved))
    }

    /// Brings in one side of the annexes and of the engine, with the client barred meanwhile.
    fn with_annexes(&self, side: &str, exchange: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.record.shelves.is_empty() {
            return exchange();
        }
        bar(&self.database, &self.folder)?;
        self.record.shelves.iter().try_for_each(|shelf| shelf.bring(&self.database, side))?;
        exchange()?;
        unbar(&self.database, &self.folder)
    }

    fn exchange(&self, incoming: (&Sizes, &str), outgoing: (&Sizes, &str)) -> Result<()> {
        let source = self.folder.join(incoming.1);
        let target = self.folder.join(outgoing.1);
        let is_pointer = |name: &&String| *name == CURRENT || name.starts_with(MANIFEST_MARKER);
        // `CURRENT` is replaced and never absent: without it, geth starts a new database.
        let leaving = outgoing.0.keys().filter(|name| !incoming.0.contains_key(*name));
        let (old_pointers, old_files): (Vec<_>, Vec<_>) = leaving.partition(is_pointer);
        let (new_pointers, new_files): (Vec<_>, Vec<_>) = incoming.0.keys().partition(is_pointer);
        move_all(&new_files, &source, &self.database)?;
        move_all(&new_pointers, &source, &self.database)?;
        move_all(&old_pointers, &self.database, &target)?;
        move_all(&old_files, &self.database, &target)
    }

    fn enter(&mut self, phase: Phase) -> Result<()> {
        let record = self.folder.join(self.phase.record_name());
        fs::rename(&record, self.folder.join(phase.record_name())).at(&record)?;
        self.phase = phase;
        sync(&self.folder)
    }
}

/// `write` gives the new files and the old.
fn stage(
    database: &Path,
    files: &Sizes,
    annexes: &[Annex<'_>],
    note: serde_json::Value,
    write: impl FnOnce(&Path) -> Result<(Sizes, Sizes)>,
) -> Result<Record> {
    let first_file = files.keys().next().ok_or_else(|| Error::NoDatabase(database.to_owned()))?;
    let file_owner = Owner::of(&database.join(first_file))?;
    let folder_owner = Owner::of(database)?;
    let scratch = database.join(REPAIRS).join(SCRATCH);
    let folders = [scratch.join(NEW), scratch.join(OLD), scratch.clone(), database.join(REPAIRS)];
    for folder in &folders {
        fs::create_dir_all(folder).at(folder)?;
        folder_owner.adopt(folder)?;
    }

    let (new, old) = write(&scratch.join(NEW))?;
    for name in new.keys() {
        file_owner.adopt(&scratch.join(NEW).join(name))?;
    }
    for name in old.keys().filter(|name| new.contains_key(*name)) {
        let (original, copy) = (database.join(name), scratch.join(OLD).join(name));
        // A link keeps even a file that cannot be read. Not every file system has links.
        if fs::hard_link(&original, &copy).is_err() {
            fs::copy(&original, &copy).at(&original)?;
            Owner::of(&original)?.adopt(&copy)?;
        }
    }

    let shelves = stage_annexes(database, annexes, file_owner)?;
    let mut record = Record { new, old, others: 0, note, shelves };
    record.others = record.digest_of_others(files);
    let path = scratch.join(Phase::Swapping.record_name());
    fs::write(&path, serde_json::to_vec(&record).at(&path)?).at(&path)?;
    file_owner.adopt(&path)?;
    folders.iter().map(PathBuf::as_path).chain([database]).try_for_each(sync)?;
    Ok(record)
}

fn stage_annexes(database: &Path, annexes: &[Annex<'_>], owner: Owner) -> Result<Vec<Shelf>> {
    let planned = annexes.iter().map(|annex| Shelf::plan(database, annex));
    let mut shelves = planned.collect::<Result<Vec<_>>>()?;
    if !shelves.is_empty() {
        let path = database.join(REPAIRS).join(SCRATCH).join(SHELVES);
        fs::write(&path, serde_json::to_vec(&shelves).at(&path)?).at(&path)?;
        owner.adopt(&path)?;
    }
    for (shelf, annex) in shelves.iter_mut().zip(annexes) {
        shelf.fill(database, annex)?;
    }
    Ok(shelves)
}
