//! A database that geth cannot start on for now, and the repairs that it has had.

use std::fs::File;
use std::path::{Path, PathBuf};

use reknit_lsm::{Lock, Owner, Phase, Swap};

use super::losses::LostKeys;
use crate::error::Error;
use crate::locate;

/// Holds geth's locks on a database until it is dropped. All its methods but `plan` block.
#[derive(Debug)]
pub struct Held {
    folder: PathBuf,
    locks: [Option<Lock>; 2],
}

impl Held {
    /// Finds the database that `dir` leads to, and takes the lock files that exist.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let folder = locate::find_database(dir)?;
        let mut held = Self { folder, locks: Default::default() };
        held.lock()?;
        Ok(held)
    }

    /// The folder of the engine's files.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether a repair, or its undoing, was stopped while it exchanged files.
    pub fn is_unfinished(&self) -> Result<bool, Error> {
        locate::has_unfinished_repair(&self.folder)
    }

    /// Finishes what [`Self::is_unfinished`] tells of.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.lock_for_writing()?;
        let Some(mut swap) = self.current_swap()? else { return Ok(()) };
        match swap.phase() {
            Phase::Swapping => swap.finish().map_err(Error::write)?,
            Phase::Undoing => swap.undo().map_err(Error::write)?,
            Phase::Done => {}
        }
        // The engine's lock file may have been out of its place until now.
        self.lock()
    }

    /// The folder with the files of before the last repair. It fails unless they can be put back.
    pub fn undoable(&self) -> Result<PathBuf, Error> {
        Ok(self.undoable_swap()?.folder().to_owned())
    }

    /// Puts back the files of before the last repair, byte for byte.
    pub fn undo(&mut self) -> Result<(), Error> {
        // A repair that was killed before it exchanged anything has left only this.
        Swap::clear_scratch(&self.folder).map_err(Error::write)?;
        let swap = self.undoable_swap()?;
        self.lock_for_writing()?;
        swap.undo().map_err(Error::write)
    }

    /// What the last repair could not bring back. The files no longer show it, so it is kept with
    /// that repair until geth has run.
    pub(super) fn earlier_losses(&self) -> Result<Vec<LostKeys>, Error> {
        let note = self.current_swap()?.map(|swap| swap.note().clone());
        Ok(note.and_then(|note| serde_json::from_value(note).ok()).unwrap_or_default())
    }

    /// A copy of a database may lack the engine's lock file.
    pub(crate) fn lock_for_writing(&mut self) -> Result<(), Error> {
        let [path, _] = locate::lock_files(&self.folder);
        if !path.exists() {
            File::create(&path).map_err(Error::io(&path))?;
            Owner::of(&self.folder)?.for_file().adopt(&path).map_err(Error::write)?;
        }
        self.lock()
    }

    fn lock(&mut self) -> Result<(), Error> {
        for (lock, path) in self.locks.iter_mut().zip(locate::lock_files(&self.folder)) {
            if lock.is_none() && path.is_file() {
                let taken = Lock::take(&path).map_err(Error::io(&path))?;
                *lock = Some(taken.ok_or(Error::Running(path))?);
            }
        }
        Ok(())
    }

    /// The last swap, unless geth has written since.
    fn current_swap(&self) -> Result<Option<Swap>, Error> {
        match Swap::last(&self.folder)? {
            Some(swap) if !swap.is_outdated()? => Ok(Some(swap)),
            _ => Ok(None),
        }
    }

    fn undoable_swap(&self) -> Result<Swap, Error> {
        let swap = Swap::last(&self.folder)?;
        let swap = swap.ok_or_else(|| Error::NothingToUndo(self.folder.clone()))?;
        if swap.is_outdated()? {
            return Err(Error::WrittenSince(swap.folder().to_owned()));
        }
        Ok(swap)
    }
}
