//! geth's files, as a check reads them: the key-value store, the freezers, and what lies around.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_chain::{Ancient, GethState, HistoryKind};
use reknit_disk::{Disk, ScratchFolder};
use reknit_driver::{Error, Location, Setup};
use reknit_kv::{CancellationToken, Cursor, KeyRange, Snapshot, StoreError};
use reknit_lsm::{Damage, Database, Engine, Layer, Replay};
use reknit_sweep::Scheme;
use xxhash_rust::xxh3::xxh3_64;

use crate::locate;
use crate::note::{LostKeys, Note};
use crate::surroundings::{JOURNAL_FOLDER, Surroundings};
use crate::unknown_keys::UnknownKeys;

/// The keys and values, and the files that hold them. Tests have an implementation in memory.
pub trait Files: Snapshot + Send + Sync + 'static {
    fn folder(&self) -> &Path;

    fn engine(&self) -> Engine;

    /// The engine's files, unless the keys are in memory.
    fn database(&self) -> Option<&Database> {
        None
    }

    /// The bytes that a range takes on disk.
    fn size(&self, range: &KeyRange) -> u64;

    /// Verifies the checksums of all that holds no keys. It may return early once cancelled.
    fn verify_metadata(&self, cancel: &CancellationToken) -> Result<(), Error>;

    /// Verifies the checksums of a range, likewise.
    fn verify(&self, range: &KeyRange, cancel: &CancellationToken) -> Result<(), Error>;

    /// What reads have found wrong with the files so far.
    fn damage(&self) -> Vec<Damage>;

    /// Takes what an earlier reader has found wrong with them.
    fn recall(&self, _damage: &[Damage]) {}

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

    /// Which of the writes count that follow lost ones in a WAL. None if there are none.
    fn replay(&self) -> Option<Replay> {
        None
    }
}

/// A reader for contract code alone, which has the same keys in both schemes.
pub fn code_of(snapshot: &dyn Snapshot) -> GethState<'_> {
    GethState { snapshot, scheme: Scheme::Hash }
}

/// A place for temporary files, away from the database.
pub fn scratch_for(files: &dyn Files) -> ScratchFolder {
    ScratchFolder::outside(&[files.folder()])
}

/// How to open a database.
#[derive(Clone, Default)]
pub struct Options {
    pub disk: Disk,
    /// What geth's `--datadir.ancient` names.
    pub ancient: Option<PathBuf>,
    pub pruned_before: u64,
    pub is_quick: bool,
}

impl Options {
    pub fn of(setup: &Setup) -> Self {
        Self {
            disk: setup.disk(),
            ancient: setup.ancient.clone(),
            pruned_before: setup.pruned_before,
            is_quick: setup.quick,
        }
    }
}

#[derive(Clone)]
pub struct GethFiles {
    folder: PathBuf,
    pub database: Database,
    ancient: Arc<Ancient>,
    surroundings: Arc<Surroundings>,
    unknown_keys: Arc<UnknownKeys>,
    replay: Replay,
    /// Whether this shows the files as a repair will leave them, with no damage to the engine's.
    is_preview: bool,
}

impl GethFiles {
    pub fn open(location: &Location, options: &Options, replay: Replay) -> Result<Self, Error> {
        let (folder, disk) = (location.database.clone(), &options.disk);
        let database = Database::open_with(disk, &folder, replay)?;
        let ancient_folder = locate::find_ancient(&folder, options.ancient.as_deref())?;
        let ancient = Ancient::open(disk, &ancient_folder, Some(&database))?;
        let note = Note::of_last_repair(location)?;
        let surroundings = Surroundings {
            has_last_run_written: database.has_unflushed_writes() || note.has_last_run_written,
            is_config_doubted: note.lost.contains(&LostKeys::ChainConfig),
            is_ancient_named: options.ancient.is_some() || note.uses_own_ancient,
            pruned_before: options.pruned_before,
            is_quick: options.is_quick,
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

impl Snapshot for GethFiles {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.database.get(key)?)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        self.unknown_keys.watch(self.database.cursor(&range.from, &range.to), self.ancient.profile)
    }
}

impl Files for GethFiles {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn engine(&self) -> Engine {
        self.database.engine()
    }

    fn database(&self) -> Option<&Database> {
        Some(&self.database)
    }

    fn size(&self, range: &KeyRange) -> u64 {
        self.database.approximate_size(&range.from, &range.to)
    }

    fn verify_metadata(&self, cancel: &CancellationToken) -> Result<(), Error> {
        Ok(self.database.verify_metadata(cancel)?)
    }

    fn verify(&self, range: &KeyRange, cancel: &CancellationToken) -> Result<(), Error> {
        Ok(self.database.verify(&range.from, &range.to, cancel)?)
    }

    fn damage(&self) -> Vec<Damage> {
        if self.is_preview { Vec::new() } else { self.database.damage() }
    }

    fn recall(&self, damage: &[Damage]) {
        self.database.recall(damage);
    }

    fn unknown_keys(&self) -> BTreeSet<String> {
        self.unknown_keys.shapes()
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
            // Unlike the time of modification, that of the last change cannot be set back.
            let changed = (file.ctime(), file.ctime_nsec());
            let stamp = format!("{:?} {} {changed:?}", entry.file_name(), file.len());
            Some(xxh3_64(stamp.as_bytes()))
        };
        entries.filter_map(stamp).fold(self.database.fingerprint(), u64::wrapping_add)
    }

    fn replay(&self) -> Option<Replay> {
        self.database.log_gap().map(|_| self.replay)
    }
}
