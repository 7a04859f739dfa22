//! A database that geth cannot start on for now, and the repairs that it has had.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use reknit_lsm::{Lock, Owner, Phase, Swap};

use crate::error::Error;
use crate::locate;

/// Holds geth's locks on a database until it is dropped. All its methods but `plan` block.
#[derive(Debug)]
pub struct Held {
    folder: PathBuf,
    locks: [Option<Lock>; 2],
}

impl Held {
    /// Finds the database that `dir` leads to, and takes no lock. That is enough for [`Self::kept`]
    /// and [`Self::clean`], which touch no file that the client uses.
    pub fn find(dir: &Path) -> Result<Self, Error> {
        Ok(Self { folder: locate::find_database(dir)?, locks: Default::default() })
    }

    /// Finds the database that `dir` leads to, and takes the lock files that exist.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let mut held = Self::find(dir)?;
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

    /// The folders in which repairs keep the files that they replaced, and the bytes in them.
    pub fn kept(&self) -> Result<(Vec<PathBuf>, u64), Error> {
        let mut folders = Vec::new();
        for swap in Swap::all(&self.folder)? {
            folders.push(swap.folder().to_owned());
            folders.extend(swap.shelves().into_iter().filter(|shelf| shelf.exists()));
        }
        let bytes = folders.iter().map(|folder| size_of_tree(folder)).sum();
        Ok((folders, bytes))
    }

    /// Deletes those folders. No repair can be undone afterwards.
    pub fn clean(&self) -> Result<(), Error> {
        if self.is_unfinished()? {
            return Err(Error::RepairUnfinished);
        }
        Swap::clear_scratch(&self.folder).map_err(Error::write)?;
        Swap::all(&self.folder)?.into_iter().try_for_each(Swap::remove).map_err(Error::write)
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

/// Links are not followed.
fn size_of_tree(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_tree(&entry.path()),
        other => other.map_or(0, |metadata| metadata.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
