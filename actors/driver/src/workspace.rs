//! reknit's own folder for one node: a check's checkpoint, the lists of faults, and whatever the
//! client's code stages there.
//!
//! No verdict depends on the checkpoint or the lists, so a full disk costs only those.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use reknit_store::{DataDir, PartLock, file};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;

/// Holds all that an unfinished check or repair has written.
const UNFINISHED: &str = "unfinished";
const CHECKPOINT: &str = "checkpoint";
const FAULT_LIST: &str = "faults.jsonl";

enum Folder {
    Kept(PartLock),
    Temporary(TempDir),
}

/// A folder in reknit's data directory, or a temporary one. Its methods block.
pub struct Workspace {
    folder: Folder,
    /// The size of all lists of faults together.
    pub(crate) list_bytes: AtomicU64,
}

impl Workspace {
    /// A folder for this database in `datadir` if that can be had, and otherwise a temporary one.
    pub(crate) fn open(datadir: Option<&Path>, dir: &Path, database: &Path) -> Result<Self, Error> {
        let kept = datadir.and_then(|datadir| {
            let claimed = claim(datadir, dir, database);
            claimed.inspect_err(|reason| warn!("this check cannot be resumed: {reason}")).ok()
        });
        let folder = match kept {
            Some(part) => Folder::Kept(part),
            None => {
                let temporary = TempDir::with_prefix("reknit-check-");
                Folder::Temporary(temporary.map_err(Error::io(std::env::temp_dir()))?)
            }
        };
        Ok(Self { folder, list_bytes: AtomicU64::new(0) })
    }

    /// Whether it outlasts this process.
    pub fn is_kept(&self) -> bool {
        matches!(self.folder, Folder::Kept(_))
    }

    /// The folder, for files that the operator will want afterwards.
    pub fn path(&self) -> &Path {
        match &self.folder {
            Folder::Kept(part) => part.path(),
            Folder::Temporary(folder) => folder.path(),
        }
    }

    /// A folder for scratch files. It lasts until the session closes, or a check starts afresh.
    pub fn unfinished(&self) -> PathBuf {
        self.path().join(UNFINISHED)
    }

    /// The saved checkpoint, unless there is none or it is damaged.
    pub(crate) fn load_checkpoint<T: DeserializeOwned>(&self) -> Option<T> {
        let stored = file::read(&self.unfinished().join(CHECKPOINT)).ok()??;
        let (digest, json) = stored.split_first_chunk()?;
        if u64::from_be_bytes(*digest) != xxh3_64(json) {
            return None;
        }
        let sizes = self.lists().into_values().filter_map(|list| fs::metadata(list).ok());
        self.list_bytes.store(sizes.map(|list| list.len()).sum(), Ordering::Relaxed);
        serde_json::from_slice(json).ok()
    }

    pub(crate) fn save_checkpoint(&self, checkpoint: &impl Serialize) -> Result<(), Error> {
        let json = serde_json::to_vec(checkpoint).expect("a checkpoint has only plain fields");
        let stored = [&xxh3_64(&json).to_be_bytes()[..], &json].concat();
        Ok(file::replace(&self.unfinished().join(CHECKPOINT), &stored)?)
    }

    /// Has the next check start afresh, even after a power cut.
    pub(crate) fn forget_checkpoint(&self) -> Result<(), Error> {
        let unfinished = self.unfinished();
        unless_absent(fs::remove_file(unfinished.join(CHECKPOINT)))
            .and_then(|()| File::open(&unfinished)?.sync_all())
            .map_err(Error::io(&unfinished))
    }

    /// Forgets every earlier check of this database.
    pub(crate) fn restart(&self) -> Result<(), Error> {
        let unfinished = self.unfinished();
        unless_absent(fs::remove_dir_all(&unfinished)).map_err(Error::io(&unfinished))?;
        let list = self.path().join(FAULT_LIST);
        unless_absent(fs::remove_file(&list)).map_err(Error::io(&list))?;
        self.list_bytes.store(0, Ordering::Relaxed);
        fs::create_dir(&unfinished).map_err(Error::io(&unfinished))
    }

    /// Forgets the faults that are listed so far, so that those of a newer sweep take their place.
    pub fn drop_lists(&self) {
        for list in self.lists().into_values() {
            fs::remove_file(list).ok();
        }
        self.list_bytes.store(0, Ordering::Relaxed);
    }

    /// Joins the lists of faults into one, and removes the scratch files.
    pub(crate) fn finish(&self) -> Option<PathBuf> {
        let list = self.join_lists().unwrap_or_else(|error| {
            warn!(%error, "the list of faults cannot be kept");
            None
        });
        let unfinished = self.unfinished();
        if let Err(error) = fs::remove_dir_all(&unfinished) {
            warn!(%error, "cannot remove {unfinished:?}");
        }
        list
    }

    fn join_lists(&self) -> io::Result<Option<PathBuf>> {
        if !self.is_kept() {
            return Ok(None);
        }
        let mut lists = self.lists().into_values();
        let Some(first) = lists.next() else { return Ok(None) };
        let mut joined = File::options().append(true).open(&first)?;
        for list in lists {
            io::copy(&mut File::open(&list)?, &mut joined)?;
            fs::remove_file(list)?;
        }
        let path = self.path().join(FAULT_LIST);
        fs::rename(first, &path)?;
        Ok(Some(path))
    }

    /// The list of one task's faults.
    pub(crate) fn list(&self, task: usize) -> PathBuf {
        self.unfinished().join(format!("{task}.jsonl"))
    }

    /// The lists that exist, by the numbers of their tasks.
    fn lists(&self) -> BTreeMap<usize, PathBuf> {
        let entries = fs::read_dir(self.unfinished()).into_iter().flatten().flatten();
        let numbered = |entry: fs::DirEntry| {
            let task = entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok()?;
            Some((task, entry.path()))
        };
        entries.filter_map(numbered).collect()
    }
}

fn claim(datadir: &Path, dir: &Path, database: &Path) -> Result<PartLock, String> {
    let database = resolve(database);
    if [&resolve(dir), &database].iter().any(|folder| resolve(datadir).starts_with(folder)) {
        return Err(format!("reknit's data directory {datadir:?} is in the folder being checked"));
    }
    let part = format!("check-{:016x}", xxh3_64(database.as_os_str().as_bytes()));
    DataDir::open(datadir)
        .and_then(|datadir| datadir.lock(&part))
        .map_err(|error| error.to_string())
}

/// `path` without links, even if its end does not exist yet.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or(path)
}

pub(crate) fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}
