//! A running client's files at one moment, as a tree of links that any check can read.
//!
//! Each file is taken no earlier than those that refer to it: the manifests, then the logs, and then
//! the client's own files. Whatever such a file names is pinned both before and after it is copied.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use reknit_kv::CancellationToken;
use reknit_lsm::FileRole;

use super::held_files::{HeldFiles, Original};
use crate::error::Error;
use crate::location::Location;
use crate::moving_parts::{MovingParts, Treatment};
use crate::session::{Locks, Session};
use crate::workspace::unless_absent;

/// The tree's folder in the workspace. A killed check leaves only links there, which take no space.
const TREE: &str = "moment";
/// A try fails if an engine replaces a log or a manifest during it, which it does only so often.
const MAX_TRIES: usize = 100;
/// Clients keep their settings and other files in the folders so far above a database.
const LINKED_LEVELS: usize = 2;

/// Its methods block.
pub struct Moment {
    /// Each path in the tree is this, and then the real one.
    root: PathBuf,
    databases: Vec<HeldFiles>,
    others: Vec<GrowingFiles>,
    left_out: Vec<PathBuf>,
    ancient: Option<PathBuf>,
}

/// A folder of the client's own, and how its pinned files ended at the moment.
struct GrowingFiles {
    files: HeldFiles,
    sizes: Vec<u64>,
    digest: u64,
}

impl Moment {
    pub fn take(
        location: &Location,
        parts: &MovingParts,
        workspace: &Path,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let root = std::path::absolute(workspace.join(TREE)).map_err(Error::io(workspace))?;
        unless_absent(fs::remove_dir_all(&root)).map_err(Error::io(&root))?;
        for _ in 0..MAX_TRIES {
            if cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            let mut databases: Vec<_> =
                location.databases().map(|own| HeldFiles::new(own)).collect();
            let mut others: Vec<_> = parts.folders.iter().map(|own| HeldFiles::new(own)).collect();
            let is_pinned = |name: &str| (parts.treatment)(name) == Treatment::Pin;
            others.iter_mut().try_for_each(|files| files.pin(is_pinned))?;
            if !hold_databases(&mut databases, workspace)?
                || !hold_others(&mut others, parts, workspace)?
            {
                continue;
            }
            let others = others.into_iter().map(GrowingFiles::of).collect::<Result<_, _>>()?;
            let (left_out, ancient) = (parts.left_out.clone(), parts.ancient.clone());
            let moment = Self { root, databases, others, left_out, ancient };
            moment.make_tree().map_err(Error::io(&moment.root))?;
            return Ok(moment);
        }
        Err(Error::Overwritten(location.client_name))
    }

    /// `session`, for the files in the tree.
    pub fn session(&self, session: &Session) -> Session {
        let mut own = session.clone();
        own.locks = Locks::Live;
        own.location.database = self.in_tree(&session.location.database);
        for folder in &mut own.location.other_databases {
            *folder = self.in_tree(folder);
        }
        own.setup.ancient = self.ancient.as_ref().map(|folder| self.in_tree(folder));
        own
    }

    pub fn leaves_files_out(&self) -> bool {
        self.left_out.iter().any(|path| path.exists())
    }

    /// Whether the client has cut back a file that it otherwise only appends to.
    pub fn was_overwritten(&self) -> bool {
        self.others.iter().any(|own| own.files.digest_of_ends(&own.sizes) != own.digest)
    }

    /// Fails once the files that the client has deleted take more of a disk than is still free.
    pub fn ensure_room(&self) -> Result<(), Error> {
        let withheld: u64 = self.folders().map(HeldFiles::withheld_bytes).sum();
        for files in self.folders().filter(|files| files.withheld_bytes() > 0) {
            let free = reknit_disk::free_bytes(&files.folder).map_err(Error::io(&files.folder))?;
            if withheld > free {
                return Err(Error::WithholdsSpace { withheld: withheld / 1_000_000 });
            }
        }
        Ok(())
    }

    pub fn with_real_paths(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), "")
    }

    /// `error`, unless it names a path in the tree.
    pub fn in_real_terms(&self, error: Error) -> Error {
        let text = error.to_string();
        let real = self.with_real_paths(&text);
        if real == text { error } else { Error::Client(real.into()) }
    }

    fn folders(&self) -> impl Iterator<Item = &HeldFiles> {
        self.databases.iter().chain(self.others.iter().map(|own| &own.files))
    }

    fn in_tree(&self, path: &Path) -> PathBuf {
        let names = path.components().filter_map(|component| match component {
            Component::Normal(name) => Some(name),
            // It must not lead out of the tree.
            Component::ParentDir => Some("...".as_ref()),
            _ => None,
        });
        self.root.iter().chain(names).collect()
    }

    /// Makes a folder for each that is held, and links all else in and around those to the real thing.
    fn make_tree(&self) -> io::Result<()> {
        let held: Vec<&HeldFiles> = self.folders().filter(|files| files.folder.is_dir()).collect();
        for files in &held {
            fs::create_dir_all(self.in_tree(&files.folder))?;
            files.link_in(&self.in_tree(&files.folder))?;
        }
        for own in &self.others {
            self.link_entries(&own.files.folder, Path::is_dir)?;
        }
        let mut around: BTreeSet<&Path> = BTreeSet::new();
        for files in &self.databases {
            let is_held = |path: &Path| FileRole::of_path(path).is_some();
            self.link_entries(&files.folder, |path| !is_held(path))?;
            around.extend(files.folder.ancestors().skip(1).take(LINKED_LEVELS));
        }
        around.retain(|folder| self.folders().all(|files| files.folder != *folder));
        around.into_iter().try_for_each(|folder| self.link_entries(folder, |_| true))
    }

    fn link_entries(&self, folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<()> {
        // The folders above a client's own may be closed to it.
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in paths.filter(|path| is_wanted(path) && !self.left_out.contains(path)) {
            match symlink(&path, self.in_tree(&path)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                other => other?,
            }
        }
        Ok(())
    }
}

impl Drop for Moment {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).ok();
    }
}

impl GrowingFiles {
    fn of(files: HeldFiles) -> Result<Self, Error> {
        let sizes = files.sizes().map_err(Error::io(&files.folder))?;
        Ok(Self { digest: files.digest_of_ends(&sizes), sizes, files })
    }
}

/// False if an engine has replaced a file meanwhile.
fn hold_databases(databases: &mut [HeldFiles], scratch: &Path) -> Result<bool, Error> {
    let has = |role: FileRole| move |name: &str| FileRole::of(name) == Some(role);
    databases.iter_mut().try_for_each(|files| files.pin(has(FileRole::Table)))?;
    let Some(notes) = open_all(databases, has(FileRole::Note))? else { return Ok(false) };
    let Some(logs) = open_all(databases, has(FileRole::Log))? else { return Ok(false) };
    databases.iter_mut().try_for_each(|files| files.pin(has(FileRole::Table)))?;
    copy_all(databases, &logs, scratch)?;
    copy_all(databases, &notes, scratch)?;
    let mut logs = databases.iter().zip(&logs);
    Ok(!logs.any(|(files, own)| own.iter().any(|log| files.is_recycled(log))))
}

fn hold_others(
    folders: &mut [HeldFiles],
    parts: &MovingParts,
    scratch: &Path,
) -> Result<bool, Error> {
    for treatment in [Treatment::CopyFirst, Treatment::Copy] {
        let originals = open_all(folders, |name| (parts.treatment)(name) == treatment)?;
        let Some(originals) = originals else { return Ok(false) };
        copy_all(folders, &originals, scratch)?;
    }
    let is_pinned = |name: &str| (parts.treatment)(name) == Treatment::Pin;
    folders.iter_mut().try_for_each(|files| files.pin(is_pinned))?;
    Ok(true)
}

/// Opens the wanted files of every folder, and then measures them all within microseconds.
fn open_all(
    folders: &[HeldFiles],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Option<Vec<Vec<Original>>>, Error> {
    let opened = folders.iter().map(|files| files.open(&is_wanted));
    let mut all: Option<Vec<Vec<Original>>> = opened.collect::<Result<_, _>>()?;
    all.iter_mut().flatten().flatten().try_for_each(Original::measure)?;
    Ok(all)
}

/// The newest log comes first, since one is complete before the next begins.
fn copy_all(folders: &mut [HeldFiles], all: &[Vec<Original>], scratch: &Path) -> Result<(), Error> {
    for (files, originals) in folders.iter_mut().zip(all) {
        originals.iter().rev().try_for_each(|original| files.copy(original, scratch))?;
    }
    Ok(())
}
