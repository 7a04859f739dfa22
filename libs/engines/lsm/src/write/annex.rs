//! Files outside the engine that a swap exchanges along with it, such as a freezer's.
//!
//! They have no pointer that could switch them all at once. So while they move, a folder stands in
//! the place of the engine's lock file, and the client cannot open the database.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::{
    NEW, OLD, REPAIRS, exists, move_all, nearest, next_number, refuse_link, sync, unless_absent,
};
use super::owner::Owner;
use crate::error::{At, Result};

const LOCK: &str = "LOCK";

/// New files for one folder, which need not exist yet.
pub struct Annex<'a> {
    /// Where they go.
    pub folder: PathBuf,
    /// The files that they replace, whether those exist or not.
    pub outdated: BTreeSet<String>,
    /// Writes them to an empty folder.
    #[expect(clippy::type_complexity, reason = "a closure")]
    pub write: Box<dyn Fn(&Path) -> io::Result<()> + 'a>,
}

/// Where an annex's new and old files wait. It is in the annex's folder, to be on the same disk.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Shelf {
    /// From the database if it is near, so that a data directory can be copied.
    folder: PathBuf,
    number: u32,
    /// How many folders of that path did not exist.
    created: usize,
    new: BTreeSet<String>,
    old: BTreeSet<String>,
}

impl Shelf {
    /// Writes nothing.
    pub fn plan(database: &Path, annex: &Annex<'_>) -> Result<Self> {
        let beside = database.parent().and_then(|parent| annex.folder.strip_prefix(parent).ok());
        let folder = match (annex.folder.strip_prefix(database), beside) {
            (Ok(inside), _) => inside.to_owned(),
            (_, Some(beside)) => Path::new("..").join(beside),
            _ => annex.folder.clone(),
        };
        let old = annex.outdated.iter().filter(|name| exists(&annex.folder.join(name)));
        Ok(Self {
            folder,
            number: next_number(&annex.folder)?,
            created: annex.folder.ancestors().take_while(|folder| !folder.exists()).count(),
            new: BTreeSet::new(),
            old: old.cloned().collect(),
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.new.iter().chain(&self.old)
    }

    pub fn path(&self, database: &Path) -> PathBuf {
        self.home(database).join(REPAIRS).join(self.number.to_string())
    }

    /// Writes and syncs the new files.
    pub fn fill(&mut self, database: &Path, annex: &Annex<'_>) -> Result<()> {
        let (home, shelf) = (self.home(database), self.path(database));
        let existing = nearest(&home).to_owned();
        let folder_owner = Owner::of(&existing)?;
        let sample = self.old.iter().map(|name| home.join(name)).find(|path| path.is_file());
        let sample = sample.map(|path| Owner::of(&path)).transpose()?;
        let file_owner = sample.unwrap_or(folder_owner.for_file());
        let (new, old) = (shelf.join(NEW), shelf.join(OLD));
        let above = shelf.ancestors().take_while(|folder| *folder != existing);
        let folders: Vec<_> = [new.as_path(), &old].into_iter().chain(above).collect();
        for folder in &folders {
            fs::create_dir_all(folder).at(folder)?;
            folder_owner.adopt(folder)?;
        }

        (annex.write)(&new).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => crate::Error::Cancelled,
            _ => crate::Error::Io { path: home.clone(), source: error },
        })?;
        for entry in fs::read_dir(&new).at(&new)? {
            let entry = entry.at(&new)?;
            file_owner.adopt(&entry.path())?;
            self.new.insert(entry.file_name().to_string_lossy().into_owned());
        }
        self.old.extend(self.new.iter().filter(|name| exists(&home.join(name))).cloned());
        folders.into_iter().chain([existing.as_path()]).try_for_each(sync)
    }

    /// Fails if a file that is to move in is neither on the shelf nor, if `may_have_moved`, in place.
    pub fn ensure_present(&self, database: &Path, side: &str, may_have_moved: bool) -> Result<()> {
        for name in if side == NEW { &self.new } else { &self.old } {
            let path = self.path(database).join(side).join(name);
            if !may_have_moved || !exists(&self.home(database).join(name)) {
                path.symlink_metadata().at(&path)?;
            }
        }
        Ok(())
    }

    /// Brings in the files of one side. It can be repeated, or turned round, after a crash.
    pub fn bring(&self, database: &Path, side: &str) -> Result<()> {
        let (home, shelf) = (self.home(database), self.path(database));
        let (incoming, outgoing, other_side) =
            if side == NEW { (&self.new, &self.old, OLD) } else { (&self.old, &self.new, NEW) };
        // Once a file is on the shelf, what has its name in the folder is of the other side.
        let target = shelf.join(other_side);
        let leaving: Vec<_> = outgoing.iter().filter(|name| !exists(&target.join(name))).collect();
        move_all(&leaving, &home, &target)?;
        move_all(&incoming.iter().collect::<Vec<_>>(), &shelf.join(side), &home)
    }

    /// Removes the shelf of a finished swap. The folders that were made for it are in use.
    pub fn remove_kept(&self, database: &Path) -> Result<()> {
        Self { folder: self.folder.clone(), number: self.number, ..Self::default() }
            .remove(database)
    }

    /// Removes the shelf, and the folders that were made for it.
    pub fn remove(&self, database: &Path) -> Result<()> {
        let shelf = self.path(database);
        refuse_link(&self.home(database).join(REPAIRS))?;
        unless_absent(fs::remove_dir_all(&shelf)).at(&shelf)?;
        for folder in shelf.ancestors().skip(1).take(1 + self.created) {
            // It stays if it holds anything else.
            fs::remove_dir(folder).ok();
        }
        Ok(())
    }

    fn home(&self, database: &Path) -> PathBuf {
        match (self.folder.strip_prefix(".."), database.parent()) {
            // By name, as the client finds it, even if the database's folder is a link.
            (Ok(beside), Some(parent)) => parent.join(beside),
            _ => database.join(&self.folder),
        }
    }
}

/// Keeps the client out, even after this process has died. The lock file waits in `swap`.
pub(super) fn bar(database: &Path, swap: &Path) -> Result<()> {
    let lock = database.join(LOCK);
    if !lock.is_dir() {
        move_all(&[&LOCK.to_owned()], database, swap)?;
        fs::create_dir(&lock).at(&lock)?;
    }
    sync(database)
}

pub(super) fn unbar(database: &Path, swap: &Path) -> Result<()> {
    let lock = database.join(LOCK);
    fs::remove_dir(&lock).at(&lock)?;
    move_all(&[&LOCK.to_owned()], swap, database)
}
