//! Exchanges the files of one database.
//!
//! Files move in before any moves out, and the pointer to the manifest changes in between. So the
//! engine finds a whole database at every moment, and every step can be repeated after a crash.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use reknit_kv::CancellationToken;
use reknit_lsm::{engine_files, is_manifest_pointer};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::changes::NewFiles;
use crate::disk::{self, exists};
use crate::error::{At, Result};
use crate::location::{Location, Side, Written};
use crate::owner::Owner;

/// Files by name, with their sizes.
type Sizes = BTreeMap<String, u64>;

/// A database's new files, and the old ones that give way to them.
#[derive(Debug, Serialize, Deserialize)]
pub struct DatabaseFiles {
    new: Sizes,
    old: Sizes,
    /// A digest of the engine's other files. An engine adds files whenever it opens to write.
    others: u64,
}

/// The owner of the engine's files in `database`.
pub fn file_owner(database: &Path) -> Result<Owner> {
    let first_file = engine_files(database)?.into_keys().next().unwrap_or_default();
    Owner::of(&database.join(first_file))
}

impl DatabaseFiles {
    /// Writes and syncs the new files, in a staging directory that exists.
    pub fn stage(at: &Location, files: &dyn NewFiles, cancel: &CancellationToken) -> Result<Self> {
        let before = engine_files(&at.live)?;
        let Written { new, old } = at.write(files, cancel)?;
        at.adopt(&new, file_owner(&at.live)?)?;
        let (new, old) = (sizes(&at.waiting(Side::New), new)?, sizes(&at.live, old)?);
        // Copied now, so that a full disk fails the exchange before any file has moved.
        for name in old.keys().filter(|name| new.contains_key(*name)) {
            keep_copy(&at.live.join(name), &at.waiting(Side::Old).join(name))?;
        }
        let mut staged = Self { new, old, others: 0 };
        staged.others = staged.digest_of_others(&before);
        Ok(staged)
    }

    pub fn all_names(&self) -> impl Iterator<Item = &String> {
        self.new.keys().chain(self.old.keys())
    }

    pub fn has(&self, side: Side, name: &str) -> bool {
        self.sizes(side).contains_key(name)
    }

    fn sizes(&self, side: Side) -> &Sizes {
        if side == Side::New { &self.new } else { &self.old }
    }

    fn names(&self, side: Side) -> impl Iterator<Item = &str> {
        self.sizes(side).keys().map(String::as_str)
    }

    /// Whether the engine has written since the files were staged.
    pub fn is_outdated(&self, at: &Location) -> Result<bool> {
        Ok(self.digest_of_others(&engine_files(&at.live)?) != self.others)
    }

    fn digest_of_others(&self, files: &Sizes) -> u64 {
        let mut others = String::new();
        for (name, size) in files {
            if self.new.get(name) != Some(size) && self.old.get(name) != Some(size) {
                others += &format!("{name} {size}\n");
            }
        }
        xxh3_64(others.as_bytes())
    }

    /// Fails if a file of `side` is neither waiting nor live.
    ///
    /// A live `CURRENT` may be either side's. It is taken for that of `side` if the other one is
    /// waiting, or if `is_resumed_undo`: an earlier release's undo did not keep the other one.
    pub fn ensure_present(&self, at: &Location, side: Side, is_resumed_undo: bool) -> Result<()> {
        let other = side.opposite();
        for name in self.names(side) {
            let may_be_others = self.has(other, name) && !exists(&at.waiting(other).join(name));
            if !at.live.join(name).exists() || (may_be_others && !is_resumed_undo) {
                let path = at.waiting(side).join(name);
                path.symlink_metadata().at(&path)?;
            }
        }
        Ok(())
    }

    /// Makes the files of `side` live. After a crash it can be run again, for either side.
    pub fn switch_to(&self, at: &Location, side: Side) -> Result<()> {
        let (incoming, outgoing) = (at.waiting(side), at.waiting(side.opposite()));
        // `CURRENT` is overwritten and never moved out: without it, geth starts a new database.
        let (overwritten, leaving): (Vec<_>, Vec<_>) =
            self.names(side.opposite()).partition(|name| self.has(side, name));
        at.refuse_links(&outgoing)?;
        for name in overwritten {
            if exists(&incoming.join(name)) && !exists(&outgoing.join(name)) {
                keep_copy(&at.live.join(name), &outgoing.join(name))?;
            }
        }
        disk::sync(&outgoing)?;

        let (arriving_pointers, arriving_files): (Vec<_>, Vec<_>) =
            self.names(side).partition(|name| is_manifest_pointer(name));
        let (leaving_pointers, leaving_files): (Vec<_>, Vec<_>) =
            leaving.into_iter().partition(|name| is_manifest_pointer(name));
        at.move_in(&arriving_files, &incoming)?;
        at.move_in(&arriving_pointers, &incoming)?;
        at.move_out(&leaving_pointers, &outgoing)?;
        at.move_out(&leaving_files, &outgoing)
    }
}

fn sizes(directory: &Path, names: BTreeSet<String>) -> Result<Sizes> {
    let with_size = |name: String| {
        let path = directory.join(&name);
        // A symbolic link has the size of its target, as in the engine's listing, if it has one.
        let metadata = fs::metadata(&path).or_else(|_| path.symlink_metadata()).at(&path)?;
        Ok((name, metadata.len()))
    };
    names.into_iter().map(with_size).collect()
}

/// Prefers a hard link, which keeps even a file that cannot be read. Not every file system has them.
fn keep_copy(original: &Path, copy: &Path) -> Result<()> {
    if disk::hard_link(original, copy).is_ok() {
        return Ok(());
    }
    Owner::of(original)?.write_file(copy, &fs::read(original).at(original)?)
}
