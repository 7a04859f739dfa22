//! A client's files, as a check reads them.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use reknit_lsm::{Damage, Database, Engine, Layer};
use reknit_sweep::{Cursor, Entry, KeyRange, Store, StoreError};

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

    /// Fills `bytes` from a file of the chain freezer. False if that is absent or too short.
    fn read_frozen(&self, file: &str, offset: u64, bytes: &mut [u8]) -> Result<bool, Error>;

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
    is_held: bool,
}

impl GethFiles {
    /// Finds the database that `dir` leads to, and opens it unless it is in use.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        let folder = locate::find_database(dir)?;
        locate::ensure_stopped(&folder)?;
        if locate::has_unfinished_repair(&folder)? {
            return Err(Error::RepairUnfinished);
        }
        Ok(Self { database: Database::open(&folder)?, folder, is_held: false })
    }

    /// Opens a database whose locks the caller holds.
    pub fn open_held(folder: &Path) -> Result<Self, Error> {
        let database = Database::open_for_repair(folder)?;
        Ok(Self { folder: folder.to_owned(), database, is_held: true })
    }

    pub fn with(&self, layer: &Layer) -> Self {
        Self { folder: self.folder.clone(), database: self.database.with(layer), ..*self }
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

    fn read_frozen(&self, file: &str, offset: u64, bytes: &mut [u8]) -> Result<bool, Error> {
        // Old databases have the chain's tables right in `ancient`.
        for freezer in ["ancient/chain", "ancient"] {
            let path = self.folder.join(freezer).join(file);
            match File::open(&path).and_then(|file| file.read_exact_at(bytes, offset)) {
                Ok(()) => return Ok(true),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(false),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io(path)(error)),
            }
        }
        Ok(false)
    }

    fn fingerprint(&self) -> u64 {
        self.database.fingerprint()
    }

    fn is_held(&self) -> bool {
        self.is_held
    }
}
