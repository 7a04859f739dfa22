//! What a check keeps on disk: its checkpoint, the healer's queue and the list of faults.
//!
//! Nothing here is needed for a verdict in the path scheme, so a full disk costs only the list and
//! the means to resume.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use reknit_lsm::Damage;
use reknit_store::{DataDir, PartLock, file};
use reknit_sweep::Fault;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::chain::ChainFound;
use crate::error::Error;
use crate::places::Places;
use crate::tally::Tally;

/// Holds all that an unfinished check has written.
const UNFINISHED: &str = "unfinished";
const CHECKPOINT: &str = "checkpoint";
const FAULT_LIST: &str = "faults.jsonl";
/// About five million faults. The disk may be the one that geth needs.
const MAX_LIST_BYTES: u64 = 1 << 30;

/// What the finished parts of a check have found.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// A digest of the files and of the plan. With any other, all this is void.
    pub subject: u64,
    /// The numbers of the finished parts.
    pub done: BTreeSet<usize>,
    pub tally: Tally,
    pub places: Places,
    pub damage: Vec<Damage>,
    #[serde(default)]
    pub chain: ChainFound,
    #[serde(default)]
    pub unknown_keys: BTreeSet<String>,
}

enum Folder {
    Kept(PartLock),
    Temporary(TempDir),
}

pub struct Workspace {
    folder: Folder,
    list_bytes: AtomicU64,
}

impl Workspace {
    /// A folder for this database in `datadir` if that can be had, and otherwise a temporary one.
    pub fn open(datadir: Option<&Path>, dir: &Path, database: &Path) -> Result<Self, Error> {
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

    pub fn is_kept(&self) -> bool {
        matches!(self.folder, Folder::Kept(_))
    }

    /// The checkpoint of an unfinished check of `subject`, unless there is none or it is damaged.
    pub fn resume(&self, subject: u64) -> Option<Checkpoint> {
        let stored = file::read(&self.unfinished().join(CHECKPOINT)).ok()??;
        let (digest, json) = stored.split_first_chunk()?;
        if u64::from_be_bytes(*digest) != xxh3_64(json) {
            return None;
        }
        let checkpoint: Checkpoint = serde_json::from_slice(json).ok()?;
        if checkpoint.subject != subject {
            return None;
        }
        let sizes = checkpoint.done.iter().filter_map(|part| fs::metadata(self.list(*part)).ok());
        self.list_bytes.store(sizes.map(|list| list.len()).sum(), Ordering::Relaxed);
        Some(checkpoint)
    }

    /// Forgets every earlier check of this database.
    pub fn restart(&self, subject: u64) -> Result<Checkpoint, Error> {
        let unfinished = self.unfinished();
        unless_absent(fs::remove_dir_all(&unfinished)).map_err(Error::io(&unfinished))?;
        let list = self.path().join(FAULT_LIST);
        unless_absent(fs::remove_file(&list)).map_err(Error::io(&list))?;
        fs::create_dir(&unfinished).map_err(Error::io(&unfinished))?;
        Ok(Checkpoint { subject, ..Checkpoint::default() })
    }

    pub fn save(&self, checkpoint: &Checkpoint) -> Result<(), reknit_store::Error> {
        let json = serde_json::to_vec(checkpoint).expect("a checkpoint has only plain fields");
        let stored = [&xxh3_64(&json).to_be_bytes()[..], &json].concat();
        file::replace(&self.unfinished().join(CHECKPOINT), &stored)
    }

    /// Has the next check start afresh, whatever becomes of this one.
    #[cfg(feature = "rocksdb")]
    pub fn forget_checkpoint(&self) -> Result<(), Error> {
        Ok(file::replace(&self.unfinished().join(CHECKPOINT), &[])?)
    }

    /// Where the healer keeps its queue.
    pub fn healer_datadir(&self) -> Result<DataDir, Error> {
        Ok(DataDir::open(self.unfinished().join("walk"))?)
    }

    /// Takes the faults of one part, in place of any that an earlier attempt at it found.
    pub fn recorder(&self, part: usize) -> Recorder<'_> {
        let is_stopped = unless_absent(fs::remove_file(self.list(part))).is_err();
        Recorder {
            workspace: self,
            part,
            tally: Tally::default(),
            list: None,
            listed: 0,
            is_stopped,
        }
    }

    /// Joins the lists of `parts` into one, if they have any fault and it can be kept. The next
    /// check starts afresh.
    pub fn finish(&self, parts: &BTreeSet<usize>) -> Option<PathBuf> {
        let unfinished = self.unfinished();
        // First, so that no checkpoint outlives the lists that it counts on.
        fs::remove_file(unfinished.join(CHECKPOINT)).ok();
        let list = self.join_lists(parts).unwrap_or_else(|error| {
            warn!(%error, "the list of faults cannot be kept");
            None
        });
        if let Err(error) = fs::remove_dir_all(&unfinished) {
            warn!(%error, "cannot remove {unfinished:?}");
        }
        list
    }

    fn join_lists(&self, parts: &BTreeSet<usize>) -> io::Result<Option<PathBuf>> {
        let mut lists = parts.iter().map(|part| self.list(*part)).filter(|list| list.exists());
        let Some(first) = lists.next().filter(|_| self.is_kept()) else { return Ok(None) };
        let mut joined = File::options().append(true).open(&first)?;
        for list in lists {
            io::copy(&mut File::open(&list)?, &mut joined)?;
            fs::remove_file(list)?;
        }
        let path = self.path().join(FAULT_LIST);
        fs::rename(first, &path)?;
        Ok(Some(path))
    }

    pub fn path(&self) -> &Path {
        match &self.folder {
            Folder::Kept(part) => part.path(),
            Folder::Temporary(folder) => folder.path(),
        }
    }

    /// Forgets the lists of `parts`, so that others can take their place.
    pub fn drop_lists(&self, parts: &BTreeSet<usize>) {
        for part in parts {
            fs::remove_file(self.list(*part)).ok();
        }
        self.list_bytes.store(0, Ordering::Relaxed);
    }

    /// A folder that lasts until the check is finished or restarted.
    pub fn unfinished(&self) -> PathBuf {
        self.path().join(UNFINISHED)
    }

    fn list(&self, part: usize) -> PathBuf {
        self.unfinished().join(format!("{part}.jsonl"))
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

fn unless_absent(removal: io::Result<()>) -> io::Result<()> {
    removal
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Counts every fault of one part, and lists as many as there is room for.
pub struct Recorder<'a> {
    workspace: &'a Workspace,
    part: usize,
    pub tally: Tally,
    list: Option<BufWriter<File>>,
    listed: u64,
    is_stopped: bool,
}

impl Recorder<'_> {
    pub fn record(&mut self, fault: Fault) {
        self.tally.add(fault);
        let is_full = self.workspace.list_bytes.load(Ordering::Relaxed) >= MAX_LIST_BYTES;
        if self.is_stopped || is_full {
            self.tally.unlisted += 1;
            return;
        }
        self.listed += 1;
        if let Err(error) = self.write(fault) {
            self.drop_list(&error);
        }
    }

    /// The list is on disk before a checkpoint can count on it.
    pub fn close(mut self) -> Tally {
        if let Some(list) = &mut self.list
            && let Err(error) = list.flush().and_then(|()| list.get_ref().sync_data())
        {
            self.drop_list(&error);
        }
        self.tally
    }

    fn write(&mut self, fault: Fault) -> io::Result<()> {
        let list = match &mut self.list {
            Some(list) => list,
            none => none.insert(BufWriter::new(File::create(self.workspace.list(self.part))?)),
        };
        let mut line = serde_json::to_vec(&fault)?;
        line.push(b'\n');
        self.workspace.list_bytes.fetch_add(line.len() as u64, Ordering::Relaxed);
        list.write_all(&line)
    }

    /// A list that may end in half a line is removed whole.
    fn drop_list(&mut self, error: &io::Error) {
        if self.workspace.list_bytes.swap(MAX_LIST_BYTES, Ordering::Relaxed) < MAX_LIST_BYTES {
            warn!(%error, "further faults are counted, but not listed");
        }
        self.list = None;
        fs::remove_file(self.workspace.list(self.part)).ok();
        self.tally.unlisted += std::mem::take(&mut self.listed);
        self.is_stopped = true;
    }
}
