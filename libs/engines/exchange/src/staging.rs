//! Names, numbers and removes the staging directories.
//!
//! Each folder that an exchange changes gets a numbered directory in its `reknit-repair`, which the
//! engines ignore. In the first database that directory is called `scratch` until it is complete.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk::{self, nearest_existing, refuse_link, unless_absent};
use crate::error::{At, Result};
use crate::location::Location;

pub const REPAIRS: &str = "reknit-repair";
/// An exchange's directory before it is complete and after it is undone. Nothing in it is needed.
pub const SCRATCH: &str = "scratch";
/// Lists the other staging directories before they are made, so that they go when `scratch` goes.
pub const STAGING_LIST: &str = "shelves.json";

/// The number of the next staging directory in `folder`, from 1.
pub fn next_number(folder: &Path) -> Result<u32> {
    let repairs = folder.join(REPAIRS);
    refuse_link(&repairs)?;
    let entries = unless_absent(fs::read_dir(&repairs)).at(&repairs)?.into_iter().flatten();
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    Ok(names.filter_map(|name| name.parse::<u16>().ok()).max().map_or(0, u32::from) + 1)
}

/// The staging directory of a plain folder, or of a database other than the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagingDir {
    /// The client's folder. It is relative to the first database if it lies in or beside that, so
    /// that a data directory can be copied.
    folder: PathBuf,
    number: u32,
    /// How many folders at the end of that path did not exist.
    created: usize,
}

impl StagingDir {
    /// Chooses a staging directory for `folder` that is none of the `earlier` ones. Writes nothing.
    pub fn plan(first_database: &Path, folder: &Path, earlier: &[Self]) -> Result<Self> {
        let beside = first_database.parent().and_then(|parent| folder.strip_prefix(parent).ok());
        let stored = match (folder.strip_prefix(first_database), beside) {
            (Ok(inside), _) => inside.to_owned(),
            (_, Some(beside)) => Path::new("..").join(beside),
            _ => std::path::absolute(folder).at(folder)?,
        };
        let taken = earlier.iter().filter(|other| other.folder == stored).count() as u32;
        Ok(Self {
            folder: stored,
            number: next_number(folder)? + taken,
            created: folder.ancestors().take_while(|ancestor| !ancestor.exists()).count(),
        })
    }

    pub fn locate(&self, first_database: &Path) -> Location {
        let live = match (self.folder.strip_prefix(".."), first_database.parent()) {
            // `..` is resolved by name, as the client does it, even if the database is a link.
            (Ok(beside), Some(parent)) => parent.join(beside),
            _ => first_database.join(&self.folder),
        };
        let staging = live.join(REPAIRS).join(self.number.to_string());
        Location { live, staging }
    }

    /// Leaves the folders that were created for it to the client, so that [`Self::remove`] keeps them.
    pub fn keep_created_folders(&mut self) {
        self.created = 0;
    }

    /// Removes the directory, and the folders that were created for it.
    pub fn remove(&self, first_database: &Path) -> Result<()> {
        let Location { live, staging } = self.locate(first_database);
        refuse_link(&live.join(REPAIRS))?;
        disk::remove_dir_all(&staging)?;
        for parent in staging.ancestors().skip(1).take(1 + self.created) {
            // A parent that holds anything else stays.
            disk::remove_dir(parent).ok();
        }
        disk::sync(nearest_existing(&staging))
    }
}
