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
use tracing::{debug, warn};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;
use crate::setup::Setup;

/// Holds all that an unfinished check or repair has written.
const UNFINISHED: &str = "unfinished";
const CHECKPOINT: &str = "checkpoint";
const FAULT_LIST: &str = "faults.jsonl";
/// A folder with the last checkpoint of a check that has ended, and its list of faults. It lies in
/// `UNFINISHED` until it is known that the files stay as they are.
const FINDINGS: &str = "findings";

/// What a check leaves for later ones.
#[derive(Clone, Copy)]
pub(crate) enum Record {
    /// The client's proofs of data that never changes.
    Proofs,
    /// The findings of the last check, if it found the files sound.
    Proved,
    /// The files that the last quick check read, if it found damage. The next reads them too.
    Suspects,
}

impl Record {
    fn name(self) -> &'static str {
        match self {
            Self::Proofs => "proofs",
            Self::Proved => "proved",
            Self::Suspects => "suspects",
        }
    }
}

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
    pub(crate) fn open(setup: &Setup, database: &Path) -> Result<Self, Error> {
        let kept = setup.datadir.as_ref().and_then(|datadir| {
            let claimed = claim(datadir, setup, database);
            claimed.inspect_err(|reason| warn!("this check cannot be resumed: {reason}")).ok()
        });
        let folder = match kept {
            Some(part) => Folder::Kept(part),
            None => {
                // A rescue system or a container may have no /tmp.
                let parent = std::env::temp_dir();
                let temporary = fs::create_dir_all(&parent)
                    .and_then(|()| TempDir::with_prefix("reknit-check-"));
                Folder::Temporary(temporary.map_err(Error::io(parent))?)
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
        let checkpoint = load(&self.unfinished().join(CHECKPOINT))?;
        let sizes = self.lists().into_values().filter_map(|list| fs::metadata(list).ok());
        self.list_bytes.store(sizes.map(|list| list.len()).sum(), Ordering::Relaxed);
        Some(checkpoint)
    }

    pub(crate) fn save_checkpoint(&self, checkpoint: &impl Serialize) -> Result<(), Error> {
        Ok(file::replace(&self.unfinished().join(CHECKPOINT), &with_digest(checkpoint))?)
    }

    /// Saves the findings of a check that has ended, for [`Self::keep_findings`]. A failure costs
    /// only the time of another check.
    pub(crate) fn set_findings_aside(&self, findings: &impl Serialize) {
        let folder = self.unfinished().join(FINDINGS);
        let save = || {
            fs::create_dir(&folder)?;
            if let Some(list) = self.join_lists()? {
                fs::hard_link(list, folder.join(FAULT_LIST))?;
            }
            fs::write(folder.join(CHECKPOINT), with_digest(findings))
        };
        if self.is_kept()
            && let Err(error) = save()
        {
            debug!(%error, "a repair will have to check again");
        }
    }

    /// Offers the findings that were set aside to the next repair.
    pub(crate) fn keep_findings(&self) {
        fs::rename(self.unfinished().join(FINDINGS), self.path().join(FINDINGS)).ok();
    }

    pub(crate) fn load_findings<T: DeserializeOwned>(&self) -> Option<T> {
        load(&self.path().join(FINDINGS).join(CHECKPOINT))
    }

    /// None if there is none, if it is damaged, or if another version of reknit has made it.
    pub(crate) fn load_record<T: DeserializeOwned>(&self, record: Record) -> Option<T> {
        let (version, value): (String, T) = load(&self.path().join(record.name()))?;
        if version == env!("CARGO_PKG_VERSION") { Some(value) } else { None }
    }

    pub(crate) fn save_record(&self, record: Record, value: &impl Serialize) {
        let path = self.path().join(record.name());
        if let Err(error) = fs::write(path, with_digest(&(env!("CARGO_PKG_VERSION"), value))) {
            debug!(%error, "the next check will have to do without this one");
        }
    }

    pub(crate) fn forget_record(&self, record: Record) {
        fs::remove_file(self.path().join(record.name())).ok();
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
        self.empty_unfinished()?;
        self.forget_findings()
    }

    /// As [`Self::restart`], but the list of the kept findings becomes this run's. They serve once,
    /// so that a repair that fails is followed by a new check.
    pub(crate) fn restart_with_findings(&self) -> Result<(), Error> {
        self.empty_unfinished()?;
        let list = self.path().join(FINDINGS).join(FAULT_LIST);
        unless_absent(fs::rename(&list, self.list(0))).map_err(Error::io(list))?;
        self.forget_findings()
    }

    fn empty_unfinished(&self) -> Result<(), Error> {
        let unfinished = self.unfinished();
        unless_absent(fs::remove_dir_all(&unfinished)).map_err(Error::io(&unfinished))?;
        let list = self.path().join(FAULT_LIST);
        unless_absent(fs::remove_file(&list)).map_err(Error::io(&list))?;
        self.list_bytes.store(0, Ordering::Relaxed);
        fs::create_dir(&unfinished).map_err(Error::io(&unfinished))
    }

    fn forget_findings(&self) -> Result<(), Error> {
        let findings = self.path().join(FINDINGS);
        unless_absent(fs::remove_dir_all(&findings)).map_err(Error::io(findings))
    }

    /// An empty folder for a repair's staged tables, which a further check does not clear as it
    /// does the scratch files. It replaces any that a killed repair has left.
    pub fn patch_folder(&self) -> Result<TempDir, Error> {
        let parent = self.path().join("patches");
        fs::remove_dir_all(&parent).ok();
        fs::create_dir_all(&parent)
            .and_then(|()| TempDir::new_in(&parent))
            .map_err(Error::io(&parent))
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
        let list = self.keep_list().unwrap_or_else(|error| {
            warn!(%error, "the list of faults cannot be kept");
            None
        });
        let unfinished = self.unfinished();
        if let Err(error) = fs::remove_dir_all(&unfinished) {
            warn!(%error, "cannot remove {unfinished:?}");
        }
        list
    }

    fn keep_list(&self) -> io::Result<Option<PathBuf>> {
        if !self.is_kept() {
            return Ok(None);
        }
        let Some(joined) = self.join_lists()? else { return Ok(None) };
        let path = self.path().join(FAULT_LIST);
        fs::rename(joined, &path)?;
        Ok(Some(path))
    }

    /// Appends all lists to the first, and gives that.
    fn join_lists(&self) -> io::Result<Option<PathBuf>> {
        let mut lists = self.lists().into_values();
        let Some(first) = lists.next() else { return Ok(None) };
        let mut joined = File::options().append(true).open(&first)?;
        for list in lists {
            io::copy(&mut File::open(&list)?, &mut joined)?;
            fs::remove_file(list)?;
        }
        Ok(Some(first))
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

fn with_digest(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("a checkpoint has only plain fields");
    [&xxh3_64(&json).to_be_bytes()[..], &json].concat()
}

/// None if the file is absent or damaged.
fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let stored = file::read(path).ok()??;
    let (digest, json) = stored.split_first_chunk()?;
    if u64::from_be_bytes(*digest) != xxh3_64(json) {
        return None;
    }
    serde_json::from_slice(json).ok()
}

fn claim(datadir: &Path, setup: &Setup, database: &Path) -> Result<PartLock, String> {
    let database = resolve(database);
    if [&resolve(&setup.dir), &database].iter().any(|folder| resolve(datadir).starts_with(folder)) {
        return Err(format!("reknit's data directory {datadir:?} is in the folder being checked"));
    }
    // A quick check must not cost an interrupted full one its progress, nor wait for a running one.
    let kind = if setup.quick { "quick" } else { "check" };
    let part = format!("{kind}-{:016x}", xxh3_64(database.as_os_str().as_bytes()));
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
