//! A RocksDB database, opened to read through damage. It writes nothing in its folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reknit_driver::{Damage, DamageKind, Error};
use reknit_heal::rocks::rocksdb::{
    self, AsColumnFamilyRef, BlockBasedOptions, Cache, DB, DBRecoveryMode, ErrorKind, LiveFile,
    Options, ReadOptions,
};
use reknit_kv::KeyRange;
use reknit_supervise::text::printable;

// Fukuii's column families.
pub const NODES: &str = "n";
pub const CODE: &str = "c";
pub const APP_STATE: &str = "s";
pub const HEADERS: &str = "h";
pub const HEIGHTS: &str = "i";

/// It holds the tables' indexes too, which would otherwise grow with the database.
const CACHE_BYTES: usize = 128 << 20;
/// Half of what a process may usually open.
pub const MAX_OPEN_FILES: i32 = 512;
const SCAN_READ_BYTES: usize = 1 << 20;

pub struct Database {
    folder: PathBuf,
    db: DB,
    pub families: Vec<String>,
    tables: BTreeMap<String, LiveFile>,
    damage: Mutex<BTreeMap<String, DamageKind>>,
}

impl Database {
    /// The inner error is the damage that keeps RocksDB from opening it.
    pub fn open(folder: &Path) -> Result<Result<Self, Damage>, Error> {
        let open = |recovery, is_paranoid| Self::open_with(folder, recovery, is_paranoid);
        if let Ok(database) = open(DBRecoveryMode::TolerateCorruptedTailRecords, true) {
            return Ok(Ok(database));
        }
        // As Fukuii opens it, which drops all that follows a damaged part of a log in silence.
        let refused = match open(DBRecoveryMode::PointInTime, true) {
            Ok(database) => {
                database
                    .damage
                    .lock()
                    .extend(newest_log(folder).map(|log| (log, DamageKind::BadLog)));
                return Ok(Ok(database));
            }
            Err(error) => fatal_damage(folder, error)?,
        };
        // Now a damaged table fails only the reads that need it.
        let Ok(database) = open(DBRecoveryMode::PointInTime, false) else {
            return Ok(Err(refused));
        };
        database.damage.lock().insert(refused.file, refused.kind);
        Ok(Ok(database))
    }

    fn open_with(
        folder: &Path,
        recovery: DBRecoveryMode,
        is_paranoid: bool,
    ) -> Result<Self, rocksdb::Error> {
        let mut table_options = BlockBasedOptions::default();
        table_options.set_block_cache(&Cache::new_lru_cache(CACHE_BYTES));
        table_options.set_cache_index_and_filter_blocks(true);
        let mut options = Options::default();
        options.set_block_based_table_factory(&table_options);
        options.set_max_open_files(MAX_OPEN_FILES);
        options.set_wal_recovery_mode(recovery);
        options.set_paranoid_checks(is_paranoid);

        let families = DB::list_cf(&options, folder)?;
        let each = families.iter().map(|name| (name, options.clone()));
        let db = DB::open_cf_with_opts_for_read_only(&options, folder, each, false)?;
        let named = |table: LiveFile| (table.name.trim_start_matches('/').to_owned(), table);
        let tables = db.live_files()?.into_iter().map(named).collect();
        Ok(Self { folder: folder.to_owned(), db, families, tables, damage: Mutex::default() })
    }

    pub fn has(&self, family: &str) -> bool {
        self.families.iter().any(|name| name == family)
    }

    /// The bytes of a family's tables.
    pub fn size(&self, family: &str) -> u64 {
        let tables = self.tables.values().filter(|table| table.column_family_name == family);
        tables.fold(0, |size, table| size.saturating_add(table.size as u64))
    }

    /// None also if the family is absent, or the key is in a damaged table.
    pub fn get(&self, family: &str, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if !self.has(family) {
            return Ok(None);
        }
        self.unless_damaged(self.db.get_cf(&self.family(family)?, key))
    }

    /// Visits the entries of a range until `visit` returns false, and verifies their checksums.
    /// From a damaged table, it skips to that table's end.
    pub fn scan(
        &self,
        family: &str,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let mut from = range.from.clone();
        while range.to.is_empty() || from < range.to {
            let mut options = ReadOptions::default();
            options.fill_cache(false);
            options.set_auto_readahead_size(false);
            options.set_readahead_size(SCAN_READ_BYTES);
            if !range.to.is_empty() {
                options.set_iterate_upper_bound(range.to.clone());
            }
            let mut cursor = self.db.raw_iterator_cf_opt(&self.family(family)?, options);
            cursor.seek(&from);
            while cursor.item().is_some_and(|(key, value)| visit(key, value)) {
                cursor.next();
            }
            let Err(error) = cursor.status() else { break };
            let last = self.note(error)?.end_key.as_deref().unwrap_or_default();
            if *last < *from {
                break;
            }
            from = [last, &[0]].concat();
        }
        Ok(())
    }

    /// What reads have found wrong with the files so far.
    pub fn damage(&self) -> Vec<Damage> {
        self.damage.lock().iter().map(|(file, kind)| Damage::of_file(file, *kind)).collect()
    }

    fn family(&self, name: &str) -> Result<impl AsColumnFamilyRef + use<'_>, Error> {
        let absent = || Error::Read(format!("it has no column family {name:?}").into());
        self.db.cf_handle(name).ok_or_else(absent)
    }

    fn unless_damaged(
        &self,
        value: Result<Option<Vec<u8>>, rocksdb::Error>,
    ) -> Result<Option<Vec<u8>>, Error> {
        value.or_else(|error| self.note(error).map(|_| None))
    }

    /// Notes the damaged table that `error` tells of. Any other error is passed on.
    fn note(&self, error: rocksdb::Error) -> Result<&LiveFile, Error> {
        let table = named_table(&error).and_then(|name| self.tables.get_key_value(&name));
        let Some((name, table)) = table else { return Err(refusal(&error)) };
        let kind = match fs::metadata(self.folder.join(name)) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => DamageKind::LostTable,
            Ok(file) if file.len() < table.size as u64 => DamageKind::CutTable,
            _ if error.kind() == ErrorKind::Corruption => DamageKind::BadBlock,
            _ => return Err(refusal(&error)),
        };
        self.damage.lock().insert(name.clone(), kind);
        Ok(table)
    }
}

/// The damage behind a failure to open, unless the system refused or the format is unknown.
fn fatal_damage(folder: &Path, error: rocksdb::Error) -> Result<Damage, Error> {
    let current = folder.join("CURRENT");
    let manifest = match fs::read(&current) {
        Ok(text) => String::from_utf8_lossy(&text).strip_suffix('\n').map(String::from),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => None,
        Err(cause) => return Err(Error::io(current)(cause)),
    };
    let is_name = |name: &String| {
        let number = name.strip_prefix("MANIFEST-");
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let Some(manifest) = manifest.filter(is_name) else {
        return Ok(Damage::of_file("CURRENT", DamageKind::LostCurrent));
    };
    let is_lost = |name: &str| folder.join(name).try_exists().is_ok_and(|exists| !exists);
    let is_corrupt = error.kind() == ErrorKind::Corruption;
    let (file, kind) = match named_table(&error) {
        Some(table) if is_lost(&table) => (table, DamageKind::LostTable),
        Some(table) if is_corrupt => (table, DamageKind::BadTableIndex),
        None if is_corrupt || is_lost(&manifest) => (manifest, DamageKind::BadManifest),
        _ => return Err(refusal(&error)),
    };
    Ok(Damage::of_file(&file, kind))
}

/// RocksDB tells which file is at fault only in its message.
fn named_table(error: &rocksdb::Error) -> Option<String> {
    let (before, _) = error.as_ref().rsplit_once(".sst")?;
    let number = before.rsplit(|letter: char| !letter.is_ascii_digit()).next()?;
    if number.is_empty() { None } else { Some(format!("{number}.sst")) }
}

/// RocksDB does not say which log is damaged. As a rule there is one.
fn newest_log(folder: &Path) -> Option<String> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|name| name.ends_with(".log")).max_by_key(|name| (name.len(), name.clone()))
}

fn refusal(error: &rocksdb::Error) -> Error {
    Error::Read(format!("RocksDB says: {}", printable(error.as_ref().chars())).into())
}
