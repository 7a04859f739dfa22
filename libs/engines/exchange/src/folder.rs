//! Exchanges the files of a plain folder, such as a freezer's.
//!
//! No pointer switches such files all at once, so they move only while the client is barred.

use std::collections::BTreeSet;

use reknit_kv::CancellationToken;
use serde::{Deserialize, Serialize};

use crate::changes::NewFiles;
use crate::disk::exists;
use crate::error::{At, Result};
use crate::location::{Location, Side, Written};
use crate::owner::Owner;

/// The names of a plain folder's new files, and of the old ones that give way to them.
#[derive(Debug, Serialize, Deserialize)]
pub struct FolderFiles {
    new: BTreeSet<String>,
    old: BTreeSet<String>,
}

impl FolderFiles {
    /// Writes and syncs the new files, in a staging directory that exists.
    pub fn stage(at: &Location, files: &dyn NewFiles, cancel: &CancellationToken) -> Result<Self> {
        let Written { new, old } = at.write(files, cancel)?;
        let owner = match old.iter().map(|name| at.live.join(name)).find(|path| path.is_file()) {
            Some(old_file) => Owner::of(&old_file)?,
            None => Owner::of(&at.live)?.for_file(),
        };
        at.adopt(&new, owner)?;
        Ok(Self { new, old })
    }

    pub fn all_names(&self) -> impl Iterator<Item = &String> {
        self.new.iter().chain(&self.old)
    }

    fn names(&self, side: Side) -> impl Iterator<Item = &str> {
        let names = if side == Side::New { &self.new } else { &self.old };
        names.iter().map(String::as_str)
    }

    /// Fails if a file of `side` is neither waiting nor, if it `may_have_moved`, live.
    pub fn ensure_present(&self, at: &Location, side: Side, may_have_moved: bool) -> Result<()> {
        for name in self.names(side) {
            if !may_have_moved || !exists(&at.live.join(name)) {
                let path = at.waiting(side).join(name);
                path.symlink_metadata().at(&path)?;
            }
        }
        Ok(())
    }

    /// Makes the files of `side` live. After a crash it can be run again, for either side.
    pub fn switch_to(&self, at: &Location, side: Side) -> Result<()> {
        let outgoing = at.waiting(side.opposite());
        // If an outgoing file is waiting already, a live file of that name belongs to `side`.
        let leaving: Vec<_> =
            self.names(side.opposite()).filter(|name| !exists(&outgoing.join(name))).collect();
        at.move_out(&leaving, &outgoing)?;
        at.move_in(&self.names(side).collect::<Vec<_>>(), &at.waiting(side))
    }
}
