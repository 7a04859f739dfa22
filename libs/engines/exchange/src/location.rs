//! One of the client's folders with its staging directory, and the moves between the two.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reknit_kv::CancellationToken;

use crate::changes::NewFiles;
use crate::disk::{self, exists, nearest_existing, refuse_link};
use crate::error::{At, Error, Result};
use crate::owner::Owner;

/// The files of before an exchange, or those of after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub fn opposite(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }
}

/// The names of the files that a [`NewFiles`] wrote, and of the existing ones that give way to them.
pub struct Written {
    pub new: BTreeSet<String>,
    pub old: BTreeSet<String>,
}

/// The paths between which one folder's files move.
#[derive(Debug)]
pub struct Location {
    /// The folder that the client reads.
    pub live: PathBuf,
    /// The directory in which the other files wait. It lies in `live`, to be on the same device.
    pub staging: PathBuf,
}

impl Location {
    /// The directory in which the files of `side` wait while they are not live.
    pub fn waiting(&self, side: Side) -> PathBuf {
        match side {
            Side::Old => self.staging.join("old"),
            Side::New => self.staging.join("new"),
        }
    }

    /// Creates and syncs the staging directory, and the live folder if that is missing.
    pub fn create(&self) -> Result<()> {
        let existing = nearest_existing(&self.live);
        let owner = Owner::of(existing)?;
        let (new, old) = (self.waiting(Side::New), self.waiting(Side::Old));
        disk::create_dir_all(&new)?;
        disk::create_dir_all(&old)?;
        let parents = self.staging.ancestors().take_while(|parent| *parent != existing);
        for directory in [new.as_path(), &old].into_iter().chain(parents) {
            owner.adopt(directory)?;
        }
        disk::sync(existing)
    }

    /// Has `files` write into the staging directory. Nothing is synced until [`Self::adopt`].
    pub fn write(&self, files: &dyn NewFiles, cancel: &CancellationToken) -> Result<Written> {
        let directory = self.waiting(Side::New);
        let result = files.write(&directory, cancel);
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let mut old = match result.map_err(|error| error.downcast::<reknit_lsm::Error>()) {
            Ok(replaced) => replaced,
            Err(Ok(engine_error)) => return Err(engine_error.into()),
            Err(Err(error)) if error.kind() == ErrorKind::Interrupted => {
                return Err(Error::Cancelled);
            }
            Err(Err(error)) => return Err(error).at(&self.live),
        };
        let mut new = BTreeSet::new();
        for entry in fs::read_dir(&directory).at(&directory)? {
            new.insert(entry.at(&directory)?.file_name().to_string_lossy().into_owned());
        }
        // A file that a new one would overwrite is kept, whether or not `files` named it.
        old.extend(new.iter().cloned());
        old.retain(|name| exists(&self.live.join(name)));
        Ok(Written { new, old })
    }

    /// Gives the new files to `owner`, and syncs them and their directory.
    pub fn adopt(&self, new: &BTreeSet<String>, owner: Owner) -> Result<()> {
        let directory = self.waiting(Side::New);
        for name in new {
            owner.adopt(&directory.join(name))?;
        }
        disk::sync(&directory)
    }

    /// Moves files from a directory of the staging area to the live folder.
    pub fn move_in(&self, names: &[&str], from: &Path) -> Result<()> {
        self.refuse_links(from)?;
        move_files(names, from, &self.live)
    }

    /// Moves files from the live folder to a directory of the staging area.
    pub fn move_out(&self, names: &[&str], to: &Path) -> Result<()> {
        self.refuse_links(to)?;
        move_files(names, &self.live, to)
    }

    /// Fails if a symbolic link lies on the way from the live folder down to `directory`.
    pub fn refuse_links(&self, directory: &Path) -> Result<()> {
        directory.ancestors().take_while(|parent| *parent != self.live).try_for_each(refuse_link)
    }
}

/// Skips a file that is absent, since an earlier run has moved it. It syncs even if it moves
/// nothing, since that run may have been killed before its sync.
fn move_files(names: &[&str], from: &Path, to: &Path) -> Result<()> {
    for name in names {
        if exists(&from.join(name)) {
            disk::rename(&from.join(name), &to.join(name))?;
        }
    }
    disk::sync(to)?;
    disk::sync(from)
}
