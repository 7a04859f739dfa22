//! A client's files, as a check reads them.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use reknit_chain::{Ancient, HistoryKind, KeyKind, Profile};
use reknit_disk::Disk;
use reknit_lsm::{Damage, Database, Engine, Layer, Replay};
use reknit_sweep::{Cursor, Entry, KeyRange, Store, StoreError};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;
use crate::locate;
use crate::note::{LostKeys, Note};
use crate::surroundings::{JOURNAL_FOLDER, Surroundings};

/// How many kinds of unknown key are named.
const MAX_UNKNOWN_KEYS: usize = 20;

/// The keys and values, and the files that hold them.
pub trait Files: Store + Send + Sync + 'static {
    fn folder(&self) -> &Path;

    fn engine(&self) -> Engine;

    /// The bytes that a range takes on disk.
    fn size(&self, range: &KeyRange) -> u64;

    /// Verifies the checksums of all that holds no keys. It may return early once `is_cancelled`.
    fn verify_metadata(&self, is_cancelled: &dyn Fn() -> bool) -> Result<(), Error>;

    /// Verifies the checksums of a range, likewise.
    fn verify(&self, range: &KeyRange, is_cancelled: &dyn Fn() -> bool) -> Result<(), Error>;

    /// What reads have found wrong with the files so far.
    fn damage(&self) -> Vec<Damage>;

    /// The shapes of the keys that cursors have met so far, and that no known client writes.
    fn unknown_keys(&self) -> BTreeSet<String> {
        BTreeSet::new()
    }

    /// Whether a damaged file may have held a newer value of `key`.
    fn may_be_stale(&self, _key: &[u8]) -> Result<bool, Error> {
        Ok(false)
    }

    fn ancient(&self) -> &Ancient;

    fn surroundings(&self) -> &Surroundings;

    /// Changes whenever the database is written to.
    fn fingerprint(&self) -> u64;

    /// Which writes of a damaged log count. None unless this process holds the client's locks.
    fn replay(&self) -> Option<Replay> {
        None
    }
}

/// How to open a database.
#[derive(Clone, Default)]
pub struct Options {
    pub disk: Disk,
    /// What geth's `--datadir.ancient` names.
    pub ancient: Option<PathBuf>,
    pub pruned_before: u64,
}

#[derive(Clone)]
pub struct GethFiles {
    folder: PathBuf,
    pub database: Database,
    ancient: Arc<Ancient>,
    surroundings: Arc<Surroundings>,
    unknown_keys: Arc<Mutex<BTreeSet<String>>>,
    replay: Option<Replay>,
    /// Whether this shows the files as a repair will leave them, with no damage to the engine's.
    is_preview: bool,
}

impl GethFiles {
    /// Finds the database that `dir` leads to, and opens it unless it is in use.
    pub fn open(dir: &Path, options: &Options) -> Result<Self, Error> {
        let folder = locate::find_database(dir)?;
        refuse_rocksdb(&folder)?;
        locate::ensure_stopped(&folder)?;
        if locate::has_unfinished_repair(&folder)? {
            return Err(Error::RepairUnfinished);
        }
        Self::new(folder, options, None)
    }

    /// Opens a database whose locks the caller holds.
    pub fn open_held(folder: &Path, options: &Options, replay: Replay) -> Result<Self, Error> {
        refuse_rocksdb(folder)?;
        Self::new(folder.to_owned(), options, Some(replay))
    }

    fn new(folder: PathBuf, options: &Options, replay: Option<Replay>) -> Result<Self, Error> {
        let disk = &options.disk;
        let database = Database::open_with(disk, &folder, replay.unwrap_or(Replay::AsTheEngine))?;
        let ancient_folder = locate::find_ancient(&folder, options.ancient.as_deref())?;
        let ancient = Ancient::open(disk, &ancient_folder, Some(&EngineStore(&database)))?;
        let note = Note::of_last_repair(&folder)?;
        let surroundings = Surroundings {
            has_last_run_written: database.has_unflushed_writes() || note.has_last_run_written,
            is_config_doubted: note.lost.contains(&LostKeys::ChainConfig),
            is_ancient_named: options.ancient.is_some() || note.uses_own_ancient,
            pruned_before: options.pruned_before,
            ..Surroundings::inspect(disk, &folder, &ancient)?
        };
        Ok(Self {
            folder,
            database,
            ancient: Arc::new(ancient),
            surroundings: Arc::new(surroundings),
            unknown_keys: Arc::default(),
            replay,
            is_preview: false,
        })
    }

    pub fn with(&self, layer: &Layer) -> Self {
        Self { database: self.database.with(layer), ..self.clone() }
    }

    /// These files, once the engine's damaged ones are replaced.
    pub fn into_preview(self) -> Self {
        Self { is_preview: true, ..self }
    }

    /// For a repair to put previews in place of tables.
    pub fn ancient_mut(&mut self) -> &mut Ancient {
        Arc::make_mut(&mut self.ancient)
    }

    pub fn surroundings_mut(&mut self) -> &mut Surroundings {
        Arc::make_mut(&mut self.surroundings)
    }
}

/// Its files would pass for Pebble's. With the feature, it never comes here.
fn refuse_rocksdb(folder: &Path) -> Result<(), Error> {
    if reknit_lsm::is_rocksdb(folder) {
        Err(Error::NeedsRocksDb(folder.to_owned()))
    } else {
        Ok(())
    }
}

/// The engine's keys and values alone.
pub struct EngineStore<'a>(pub &'a Database);

impl Store for EngineStore<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.get(key)?)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        Box::new(GethCursor { cursor: self.0.cursor(&range.from, &range.to), census: None })
    }
}

impl Store for GethFiles {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.database.get(key)?)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let census = Census { profile: self.ancient.profile, unknown: &self.unknown_keys };
        Box::new(GethCursor {
            cursor: self.database.cursor(&range.from, &range.to),
            census: Some(census),
        })
    }
}

/// A check's cursors pass every key between them, so they are what accounts for each.
struct Census<'a> {
    profile: &'a Profile,
    unknown: &'a Mutex<BTreeSet<String>>,
}

impl Census<'_> {
    #[cold]
    fn note(&self, key: &[u8]) {
        let mut unknown = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        if unknown.len() < MAX_UNKNOWN_KEYS {
            unknown.insert(shape_of(key));
        }
    }
}

/// A name stands for itself. Any other key is a prefix and then a hash or a number.
fn shape_of(key: &[u8]) -> String {
    const LONGEST_NAME: usize = 31;
    if key.len() <= LONGEST_NAME && key.iter().all(u8::is_ascii_graphic) {
        return format!("the key `{}`", key.escape_ascii());
    }
    let start = &key[..key.len().min(LONGEST_NAME)];
    let word = start.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let prefix = if start.get(word) == Some(&b'-') { word + 1 } else { 1 };
    format!("keys of {} bytes that start with `{}`", key.len(), key[..prefix].escape_ascii())
}

struct GethCursor<'a> {
    cursor: reknit_lsm::Cursor<'a>,
    census: Option<Census<'a>>,
}

impl Cursor for GethCursor<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        let entry = self.cursor.next()?;
        if let (Some((key, _)), Some(census)) = (entry, &self.census)
            && KeyKind::of(key, census.profile) == KeyKind::Unknown
        {
            census.note(key);
        }
        Ok(entry)
    }
}

impl Files for GethFiles {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn engine(&self) -> Engine {
        self.database.engine()
    }

    fn size(&self, range: &KeyRange) -> u64 {
        self.database.approximate_size(&range.from, &range.to)
    }

    fn verify_metadata(&self, is_cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
        Ok(self.database.verify_metadata(is_cancelled)?)
    }

    fn verify(&self, range: &KeyRange, is_cancelled: &dyn Fn() -> bool) -> Result<(), Error> {
        Ok(self.database.verify(&range.from, &range.to, is_cancelled)?)
    }

    fn damage(&self) -> Vec<Damage> {
        if self.is_preview { Vec::new() } else { self.database.damage() }
    }

    fn unknown_keys(&self) -> BTreeSet<String> {
        self.unknown_keys.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn may_be_stale(&self, key: &[u8]) -> Result<bool, Error> {
        Ok(!self.is_preview && self.database.may_be_stale(key)?)
    }

    fn ancient(&self) -> &Ancient {
        &self.ancient
    }

    fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    fn fingerprint(&self) -> u64 {
        let mut folders = HistoryKind::ALL.map(|kind| self.ancient.history_folder(kind)).to_vec();
        folders.extend([
            self.ancient.chain_folder.clone(),
            self.folder.with_file_name(JOURNAL_FOLDER),
        ]);
        let entries = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let stamp = |entry: DirEntry| {
            let file = fs::metadata(entry.path()).ok().filter(Metadata::is_file)?;
            let stamp = format!("{:?} {} {:?}", entry.file_name(), file.len(), file.modified());
            Some(xxh3_64(stamp.as_bytes()))
        };
        entries.filter_map(stamp).fold(self.database.fingerprint(), u64::wrapping_add)
    }

    fn replay(&self) -> Option<Replay> {
        self.replay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rocksdb_is_not_read_as_pebble_and_the_feature_is_named() {
        for (name, text) in [("IDENTITY", ""), ("OPTIONS-000007", "rocksdb_version=10.10.1")] {
            let home = tempfile::tempdir().unwrap();
            let folder = home.path().join("etc/rocksdb");
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join("MANIFEST-000005"), "").unwrap();
            std::fs::write(folder.join(name), text).unwrap();
            let options = Options::default();
            let held = GethFiles::open_held(&folder, &options, Replay::Everything);
            for opened in [GethFiles::open(home.path(), &options), held] {
                assert!(opened.err().unwrap().to_string().contains("--features rocksdb"));
            }
        }
    }

    #[test]
    fn unknown_keys_are_named_by_their_shape_as_plain_text() {
        assert_eq!(shape_of(b"LastSafe"), "the key `LastSafe`");
        let prefixed = [&b"sync-"[..], &[0x41; 32]].concat();
        assert_eq!(shape_of(&prefixed), "keys of 37 bytes that start with `sync-`");
        assert_eq!(shape_of(b"\x1b[2J"), "keys of 4 bytes that start with `\\x1b`");
    }
}
