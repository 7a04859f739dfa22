//! What lies around geth's key-value store and freezers: its journal, and files that hold no chain
//! data.

use std::fs;
use std::path::{Path, PathBuf};

use alloy_primitives::hex;
use reknit_chain::{Ancient, HistoryKind};
use reknit_disk::Disk;
use reknit_driver::Error;
use reknit_lsm::{Database, Replay, is_database, is_engine_file};
use serde::{Serialize, Serializer};

use crate::journal::stored::{Journal, JournalCache};

pub const JOURNAL_FOLDER: &str = "triedb";
pub const JOURNAL_FILE: &str = "merkle.journal";
const REPAIRS: &str = "reknit-repair";

/// What geth keeps beside `chaindata`. Any one of them shows that a folder is geth's own.
const INSTANCE_FILES: [&str; 7] =
    ["LOCK", "nodekey", "nodes", "jwtsecret", "blobpool", JOURNAL_FOLDER, "transactions.rlp"];
/// What older versions and forks keep there, and a start does not depend on.
const HARMLESS_FILES: [&str; 7] = [
    "lightchaindata",
    "ethash",
    "triecache",
    "static-nodes.json",
    "trusted-nodes.json",
    "wasm",
    REPAIRS,
];

/// A file of the blob pool starts with these, a version of 0, and the size of its slots.
const SHELF_MAGIC: &[u8] = b"billy\0\0";
const SHELF_HEADER_BYTES: u64 = 11;
const MAX_SECRET_BYTES: u64 = 4096;

/// Where geth will find its journal.
#[derive(Clone, Default)]
pub enum JournalFile {
    /// Here, or in the key-value store if there is no such file.
    At(PathBuf),
    /// In a file with these contents, once a repair has written it.
    Planned(Journal),
    /// In the key-value store, if anywhere.
    #[default]
    None,
}

/// The facts about a database that are not in its keys or its freezers.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub disk: Disk,
    pub journal: JournalFile,
    /// Spares each inspection of a repair another pass over the journal.
    pub journal_cache: JournalCache,
    /// Whether the folder above the database is recognisably geth's.
    pub has_instance_folder: bool,
    pub side_files: Vec<SideFile>,
    /// The filter that an interrupted `geth snapshot prune-state` has left.
    pub state_bloom: Option<PathBuf>,
    /// Files and folders that no known client has.
    pub unknown_files: Vec<PathBuf>,
    /// Whether geth wrote anything when it last ran, and so got through its start.
    pub has_last_run_written: bool,
    /// Whether geth is known to keep a history of trie nodes, however far behind that is.
    pub keeps_trie_nodes: bool,
    /// Whether an earlier repair could not rule out that the configuration is an older one.
    pub is_config_doubted: bool,
    /// Whether the operator has said where the freezers are.
    pub is_ancient_named: bool,
    /// The operator has given up the bodies and receipts before this block.
    pub pruned_before: u64,
    /// Whether the operator wants a quick check, which cannot prove the indexes or the flat state.
    pub is_quick: bool,
}

/// A damaged file that holds no chain data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SideFile {
    /// The file or folder.
    #[serde(serialize_with = "as_text")]
    pub path: PathBuf,
    /// What it holds.
    pub kind: SideFileKind,
}

/// serde refuses a path that is not UTF-8, and a result must not fail for that.
fn as_text<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

/// What a [`SideFile`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SideFileKind {
    /// Pending blob transactions, which peers send again.
    BlobPool,
    /// The peers that geth knew, which it finds again.
    Nodes,
    /// The secret that geth shares with its consensus client. Only the operator can replace it.
    Secret,
}

impl Surroundings {
    /// Looks at the folder above `database`, and lists what is unknown there and in the freezers.
    pub fn inspect(disk: &Disk, database: &Path, ancient: &Ancient) -> Result<Self, Error> {
        let instance = database.parent().unwrap_or(database);
        let mut found = Self {
            disk: disk.clone(),
            journal: JournalFile::At(instance.join(JOURNAL_FOLDER).join(JOURNAL_FILE)),
            has_instance_folder: INSTANCE_FILES.iter().any(|name| instance.join(name).exists()),
            ..Self::default()
        };
        if found.has_instance_folder {
            found.find_side_files(instance)?;
            let is_known = |name: &str| {
                INSTANCE_FILES.contains(&name)
                    || HARMLESS_FILES.contains(&name)
                    || [database, &ancient.folder].contains(&&*instance.join(name))
            };
            found.list_unknown(instance, is_known);
            found.list_unknown(&instance.join(JOURNAL_FOLDER), |name| {
                name.starts_with(JOURNAL_FILE)
            });
        }
        found.list_unknown(database, |name| is_engine_file(name) || name == "ancient");
        found.list_unknown_in_freezers(ancient);
        found.state_bloom = found.unknown_files.iter().find(|path| is_state_bloom(path)).cloned();
        Ok(found)
    }

    /// Takes the freezers and the instance folder for geth's own from now on. A repair calls this
    /// once its check has raised no doubt, since its own writes can blur the signs.
    pub fn settle_folders(&mut self) {
        self.is_ancient_named = true;
        self.has_instance_folder = true;
    }

    fn list_unknown_in_freezers(&mut self, ancient: &Ancient) {
        let is_freezers = |name: &str| {
            let is_table = ancient.tables().any(|table| table.layout().has_file(name));
            is_table || ["FLOCK", "chain", "era", "state", "trienode"].contains(&name)
        };
        let histories = HistoryKind::ALL.map(|kind| ancient.history_folder(kind));
        for folder in [&ancient.folder, &ancient.folder.join("chain")].into_iter().chain(&histories)
        {
            self.list_unknown(folder, is_freezers);
        }
    }

    fn list_unknown(&mut self, folder: &Path, is_known: impl Fn(&str) -> bool) {
        let is_unknown = |path: &PathBuf| {
            let name = path.file_name().and_then(|name| name.to_str());
            !name.is_some_and(|name| is_known(name) || name == REPAIRS)
        };
        self.unknown_files.extend(entries(folder).into_iter().filter(is_unknown));
    }

    fn find_side_files(&mut self, instance: &Path) -> Result<(), Error> {
        let pool = instance.join("blobpool");
        for folder in [pool.join("queue"), pool.join("limbo"), pool.clone()] {
            for path in entries(&folder) {
                // geth cuts a torn slot off, but not in the file that holds the pool's version.
                if !self.is_sound_shelf(&path, folder == pool)? {
                    self.side_files.push(SideFile { path, kind: SideFileKind::BlobPool });
                }
            }
        }
        let path = instance.join("nodes");
        if !self.is_sound_leveldb(&path)? {
            self.side_files.push(SideFile { path, kind: SideFileKind::Nodes });
        }
        let path = instance.join("jwtsecret");
        // geth writes a new secret if it cannot read the file at all.
        if let Ok(Some(secret)) = self.disk.read_start(&path, MAX_SECRET_BYTES)
            && !hex::decode(secret.trim_ascii()).is_ok_and(|secret| secret.len() == 32)
        {
            self.side_files.push(SideFile { path, kind: SideFileKind::Secret });
        }
        Ok(())
    }

    fn is_sound_shelf(&self, path: &Path, needs_whole_slots: bool) -> Result<bool, Error> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let slot_bytes = name.strip_prefix("bkt_").and_then(|rest| rest.strip_suffix(".bag"));
        let Some(slot_bytes @ 1..) = slot_bytes.and_then(|size| size.parse::<u32>().ok()) else {
            return Ok(true);
        };
        let Some(file) = self.disk.open(path).map_err(Error::io(path))? else { return Ok(true) };
        if file.size() == 0 {
            return Ok(true);
        }
        let mut header = [0; SHELF_HEADER_BYTES as usize];
        file.read(0, &mut header).map_err(Error::io(path))?;
        if header[..] != [SHELF_MAGIC, &slot_bytes.to_be_bytes()].concat() {
            return Ok(false);
        }
        // geth reads every slot when it starts. Each begins with the length of what it holds.
        let mut slot = vec![0; u64::from(slot_bytes).min(file.size()) as usize];
        for offset in (SHELF_HEADER_BYTES..file.size()).step_by(slot_bytes as usize) {
            let is_torn = offset + u64::from(slot_bytes) > file.size();
            if is_torn {
                return Ok(!needs_whole_slots);
            }
            let is_readable = file.read(offset, &mut slot).map_err(Error::io(path))?;
            let overflows =
                |length: &[u8; 4]| u32::from_be_bytes(*length) > slot_bytes.saturating_sub(4);
            if !is_readable || needs_whole_slots && slot.first_chunk().is_none_or(overflows) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_sound_leveldb(&self, folder: &Path) -> Result<bool, Error> {
        if !is_database(folder) {
            let is_leftover = |path: &PathBuf| {
                path.ends_with("CURRENT") || path.extension().is_some_and(|own| own == "log")
            };
            return Ok(!entries(folder).iter().any(is_leftover));
        }
        let database = match Database::open_with(&self.disk, folder, Replay::AsTheEngine) {
            Err(reknit_lsm::Error::Unsupported(_)) => return Ok(true),
            other => other?,
        };
        database.verify_tables(|_| true)?;
        Ok(database.damage().is_empty())
    }
}

/// In the order of their names. A folder that cannot be listed has none.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn is_state_bloom(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str());
    name.is_some_and(|name| name.starts_with("statebloom.") && name.ends_with(".bf.gz"))
}
