//! A client's files, as a check reads them.

use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_chain::{Ancient, Part};
use reknit_freezer::Table;
use reknit_lsm::{Damage, Database, Engine, Layer};
use reknit_sweep::{Cursor, Entry, KeyRange, Store, StoreError};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Error;
use crate::locate;

/// The keys and values, and the files that hold them.
pub trait Files: Store + Send + Sync + 'static {
    fn folder(&self) -> &Path;

    fn engine(&self) -> Engine;

    /// The bytes that a range takes on disk.
    fn size(&self, range: &KeyRange) -> u64;

    /// Verifies the checksums of a range, or with none of all that holds no keys. It may return
    /// early once `is_cancelled`.
    fn verify(
        &self,
        range: Option<&KeyRange>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(), Error>;

    /// What reads have found wrong with the files so far.
    fn damage(&self) -> Vec<Damage>;

    fn ancient(&self) -> &Ancient;

    /// Whether the operator has said where the freezers are.
    fn is_ancient_named(&self) -> bool {
        false
    }

    /// Changes whenever the database is written to.
    fn fingerprint(&self) -> u64;

    /// Whether this process holds the client's locks, and reads the files for a repair.
    fn is_held(&self) -> bool {
        false
    }
}

#[derive(Clone)]
pub struct GethFiles {
    folder: PathBuf,
    pub database: Database,
    ancient: Arc<Ancient>,
    is_ancient_named: bool,
    is_held: bool,
}

impl GethFiles {
    /// Finds the database that `dir` leads to, and opens it unless it is in use.
    pub fn open(dir: &Path, ancient: Option<&Path>) -> Result<Self, Error> {
        let folder = locate::find_database(dir)?;
        refuse_rocksdb(&folder)?;
        locate::ensure_stopped(&folder)?;
        if locate::has_unfinished_repair(&folder)? {
            return Err(Error::RepairUnfinished);
        }
        Self::new(Database::open(&folder)?, folder, ancient, false)
    }

    /// Opens a database whose locks the caller holds.
    pub fn open_held(folder: &Path, ancient: Option<&Path>) -> Result<Self, Error> {
        refuse_rocksdb(folder)?;
        Self::new(Database::open_for_repair(folder)?, folder.to_owned(), ancient, true)
    }

    fn new(
        database: Database,
        folder: PathBuf,
        named: Option<&Path>,
        is_held: bool,
    ) -> Result<Self, Error> {
        let ancient = Arc::new(Ancient::open(&locate::find_ancient(&folder, named)?)?);
        Ok(Self { folder, database, ancient, is_ancient_named: named.is_some(), is_held })
    }

    pub fn with(&self, layer: &Layer) -> Self {
        Self { database: self.database.with(layer), ..self.clone() }
    }

    /// With these in place of the freezer's own.
    pub fn with_tables(mut self, tables: impl Iterator<Item = (Part, Table)>) -> Self {
        Arc::make_mut(&mut self.ancient).chain.extend(tables);
        self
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

impl Store for GethFiles {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.database.get(key)?)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        Box::new(GethCursor(self.database.cursor(&range.from, &range.to)))
    }
}

struct GethCursor<'a>(reknit_lsm::Cursor<'a>);

impl Cursor for GethCursor<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(self.0.next()?)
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

    fn verify(
        &self,
        range: Option<&KeyRange>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<(), Error> {
        match range {
            Some(range) => self.database.verify(&range.from, &range.to, is_cancelled)?,
            None => self.database.verify_metadata(is_cancelled)?,
        }
        Ok(())
    }

    fn damage(&self) -> Vec<Damage> {
        self.database.damage()
    }

    fn ancient(&self) -> &Ancient {
        &self.ancient
    }

    fn is_ancient_named(&self) -> bool {
        self.is_ancient_named
    }

    fn fingerprint(&self) -> u64 {
        let Ancient { chain_folder, history_folder, .. } = &*self.ancient;
        let folders = [chain_folder, history_folder, &locate::journal_folder(&self.folder)];
        let entries = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let stamp = |entry: DirEntry| {
            let file = fs::metadata(entry.path()).ok().filter(Metadata::is_file)?;
            let stamp = format!("{:?} {} {:?}", entry.file_name(), file.len(), file.modified());
            Some(xxh3_64(stamp.as_bytes()))
        };
        entries.filter_map(stamp).fold(self.database.fingerprint(), u64::wrapping_add)
    }

    fn is_held(&self) -> bool {
        self.is_held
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
            for opened in [GethFiles::open(home.path(), None), GethFiles::open_held(&folder, None)]
            {
                assert!(opened.err().unwrap().to_string().contains("--features rocksdb"));
            }
        }
    }
}
