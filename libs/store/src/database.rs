//! One parity-db database per part.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;
use std::{fmt, fs};

use parity_db::{ColumnOptions, Db, Options};
use parking_lot::RwLock;
use siphasher::sip128::SipHasher13;
use tokio_util::sync::CancellationToken;

use crate::audit::{self, Contents, Depth, HashEach, Watch};
use crate::datadir::{DataDir, PartLock};
use crate::error::Error;
use crate::ingest::{self, Ingest};
use crate::parity_files::index::MIN_BITS;
use crate::parity_files::key::{self, SaltedKey};
use crate::parity_files::listing::{Listing, Name};
use crate::reserve::Reserve;
use crate::{exchange, file};

/// Column 0 is ours. The caller's columns come after it.
const OWN_COLUMN: u8 = 0;
/// The value by which `close` learns that its commits arrived.
const SEAL_KEY: &[u8] = b"seal";
/// How much of the spool's log the database has. Absent while nothing is spooled.
const SPOOL_KEY: &[u8] = b"spool";

/// How a column is indexed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Column {
    /// Keys are 32-byte hashes. Fast, with no order. Values can be overwritten.
    Hashed,
    /// Any keys, in byte order, with [`Database::scan`]. Slow per record, so keep records large.
    Ordered,
}

/// A column's index, a key, and its new value, or none to delete it.
pub type Change = (u8, Vec<u8>, Option<Vec<u8>>);

/// A key and its value.
pub type Record = (Vec<u8>, Vec<u8>);

/// A part's database, with the lock on its folder.
///
/// A commit is atomic and visible at once, but reaches the disk later: a crash keeps a prefix of
/// the commits. What must be durable before it is sent belongs in a [`file`].
pub struct Database {
    /// Written only to reopen it. None if that failed.
    db: RwLock<Option<Db>>,
    options: Options,
    /// What parity-db puts a hashed column's keys through.
    hasher: SipHasher13,
    lock: Arc<PartLock>,
    reserve: Reserve,
    watch: Arc<Watch>,
    /// After its first failure, parity-db may block for ever on the next commit.
    failure: OnceLock<String>,
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.options.path).finish()
    }
}

impl Database {
    /// Opens or creates the database of `part`.
    pub fn open(datadir: &DataDir, part: &str, columns: &[Column]) -> Result<Self, Error> {
        let lock = datadir.lock(part)?;
        exchange::settle(lock.path())?;
        let database = Self::open_locked(Arc::new(lock), exchange::CURRENT, columns)?;
        datadir.add_watch(part, &database.watch);
        Ok(database)
    }

    pub(crate) fn open_locked(
        lock: Arc<PartLock>,
        name: &str,
        columns: &[Column],
    ) -> Result<Self, Error> {
        let options = options(&lock.path().join(name), columns);
        Reserve::default().admit(lock.path(), std::iter::empty())?;
        if !options.path.exists() {
            create(&options)?;
        }
        let watch = Arc::new(audit::admit(&options)?);
        let db = Db::open(&options).map_err(failure(&options.path))?;
        Ok(Self {
            db: RwLock::new(Some(db)),
            hasher: hasher_of(&options.path)?,
            options,
            lock,
            reserve: Reserve::default(),
            watch,
            failure: OnceLock::new(),
        })
    }

    /// Gives `fill` the database of `part` and an empty one, which replaces it once `fill` has
    /// closed both. A crash leaves one of the two, and if `fill` fails the old one stays.
    pub fn rewrite<T, E: From<Error>>(
        datadir: &DataDir,
        part: &str,
        columns: &[Column],
        fill: impl FnOnce(Self, Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let old = Self::open(datadir, part, columns)?;
        let lock = old.lock.clone();
        let write = || {
            let result = fill(old, Self::open_locked(lock.clone(), exchange::DRAFT, columns)?)?;
            exchange::commit(lock.path())?;
            Ok(result)
        };
        let result: Result<T, E> = write();
        let settled = exchange::settle(lock.path());
        let result = result?;
        settled?;
        Ok(result)
    }

    /// The part's folder, for files beside the database.
    pub fn folder(&self) -> &Path {
        self.lock.path()
    }

    /// The value of `key`.
    pub fn get(&self, column: u8, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.with_db(|db| db.get(column + 1, key))
    }

    /// Calls `found` with the value of each column and key, in order.
    pub fn get_each<'a>(
        &self,
        keys: impl IntoIterator<Item = (u8, &'a [u8])>,
        mut found: impl FnMut(Option<&[u8]>),
    ) -> Result<(), Error> {
        // `found` may read too, so it runs outside the lock.
        let values: Vec<Option<Vec<u8>>> = self.with_db(|db| {
            keys.into_iter().map(|(column, key)| db.get(column + 1, key)).collect()
        })?;
        for value in &values {
            found(value.as_deref());
        }
        Ok(())
    }

    /// Grows a hashed column's index at once to the size for `keys`, if it is smaller.
    ///
    /// Left alone, parity-db doubles it again and again, rewrites every entry each time, and
    /// looks each key up in all sizes until that is done.
    pub fn make_room(&self, column: u8, keys: u64) -> Result<(), Error> {
        let bits = ingest::bits_for(keys);
        if bits <= self.index_bits(column) {
            return Ok(());
        }
        let folder = &self.options.path;
        let resize = || ingest::resize_index(folder, column + 1, bits).map_err(Error::io(folder));
        self.while_closed(|| Ok(resize()))?.map(drop)
    }

    /// Has `fill` add values to a hashed column, all or none, and durably. Reads wait meanwhile.
    ///
    /// Their keys lie within `positions`. The index gets room for `coming` more keys.
    pub(crate) fn ingest(
        &self,
        column: u8,
        positions: RangeInclusive<u64>,
        coming: u64,
        fill: impl FnOnce(&mut Ingest) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let folder = &self.options.path;
        let opening = audit::opening(folder);
        let write = || {
            let mut ingest = Ingest::begin(folder, opening, column + 1, positions, coming)?;
            fill(&mut ingest)?;
            ingest.finish()
        };
        // After a failure, such as a full disk, the database opens again as it was.
        self.while_closed(|| {
            let written = write();
            if written.is_err() {
                let undone =
                    ingest::roll_back(folder, opening).and_then(|()| file::sync_directory(folder));
                undone.map_err(Error::io(folder))?;
            }
            Ok(written)
        })?
    }

    /// A hashed column's index has two to this power of pages.
    pub(crate) fn index_bits(&self, column: u8) -> u8 {
        let exists = |bits: &u8| {
            let name = Name::Index { column: column + 1, bits: *bits };
            self.options.path.join(name.to_string()).exists()
        };
        (MIN_BITS..2 * MIN_BITS).rfind(exists).unwrap_or(MIN_BITS)
    }

    /// `key` as a hashed column has it.
    pub(crate) fn salted(&self, key: &[u8; 32]) -> SaltedKey {
        SaltedKey::new(&self.hasher, key)
    }

    /// Where a hashed column's index has `key`: the first bits are its page.
    ///
    /// The spool's stored progress groups keys by this, so it is part of the stored format.
    pub(crate) fn position(&self, key: &[u8]) -> u64 {
        key::position(&self.hasher, key)
    }

    pub(crate) fn is_hashed(&self, column: u8) -> bool {
        self.options.columns[usize::from(column) + 1].uniform
    }

    /// Has parity-db write out its log, and free what it holds for it.
    pub(crate) fn reopen(&self) -> Result<(), Error> {
        self.while_closed(|| Ok(()))
    }

    /// Closing and opening again must lose no commit in silence, so this is a full `close`.
    fn while_closed<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.watch.look()?;
        self.check_not_failed()?;
        let mut db = self.db.write();
        let open = db.take().ok_or(parity_db::Error::DatabaseNotFound);
        let open = open.map_err(failure(&self.options.path))?;
        let (reopened, result) = seal(open, &self.options, || self.watch.pause(work))?;
        *db = Some(reopened);
        Ok(result)
    }

    /// How many values a hashed column has. It reads them all, and misses those still in the log.
    pub fn count(&self, column: u8) -> Result<u64, Error> {
        let mut count = 0;
        self.with_db(|db| {
            db.iter_column_while(column + 1, |_| {
                count += 1;
                true
            })
        })?;
        Ok(count)
    }

    /// Checks every value of the hashed columns, whose keys must be the hashes of their values.
    /// Reads wait meanwhile.
    pub fn check_hashes(
        &self,
        hash_each: HashEach,
        cancel: &CancellationToken,
    ) -> Result<Contents, Error> {
        let check = || {
            let contents = audit::check_hashes(&self.options, &self.hasher, hash_each, cancel)?;
            // The caller is going to read and mend, which parity-db must survive.
            if contents != Contents::Intact {
                audit::check(&self.options, Depth::Full)?;
            }
            Ok(contents)
        };
        self.while_closed(|| Ok(check()))?.inspect_err(|error| {
            if let Error::Damaged { cause, .. } = error {
                self.watch.note_damage(cause);
            }
        })
    }

    /// Brings the files into the page cache, as far as they fit. A failure only costs speed.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn read_ahead(&self, cancel: &CancellationToken) {
        #[cfg(target_os = "linux")]
        crate::read_ahead::read_ahead(&self.options.path, cancel).ok();
    }

    fn with_db<T>(&self, work: impl FnOnce(&Db) -> parity_db::Result<T>) -> Result<T, Error> {
        let db = self.db.read();
        let work = || db.as_ref().ok_or(parity_db::Error::DatabaseNotFound).and_then(work);
        self.watch.guard(work)?.map_err(failure(&self.options.path))
    }

    /// Up to `limit` keys and values of an ordered column, from the first key at or after `from`.
    pub fn scan(&self, column: u8, from: &[u8], limit: usize) -> Result<Vec<Record>, Error> {
        self.with_db(|db| {
            let mut cursor = db.iter(column + 1)?;
            cursor.seek(from)?;
            std::iter::from_fn(|| cursor.next().transpose()).take(limit).collect()
        })
    }

    /// Applies all of `changes`, in order, or none. Blocks while the write queue is full.
    pub fn commit(&self, changes: impl IntoIterator<Item = Change>) -> Result<(), Error> {
        let changes = changes.into_iter().map(|(column, key, value)| (column + 1, key, value));
        self.write(changes.collect())
    }

    /// Where the spool keeps its log. That is inside the database, so an exchange takes both away.
    pub(crate) fn spool_folder(&self) -> PathBuf {
        self.options.path.join("spool")
    }

    pub(crate) fn spool_progress(&self) -> Result<Option<Vec<u8>>, Error> {
        self.with_db(|db| db.get(OWN_COLUMN, SPOOL_KEY))
    }

    /// As [`Self::commit`], and sets or deletes the spool's progress in the same commit.
    pub(crate) fn commit_with_spool_progress(
        &self,
        changes: Vec<Change>,
        progress: Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let changes = changes.into_iter().map(|(column, key, value)| (column + 1, key, value));
        self.write(changes.chain([(OWN_COLUMN, SPOOL_KEY.to_vec(), progress)]).collect())
    }

    /// Fails unless the disk keeps its reserve if values of these lengths are written twice.
    pub(crate) fn admit(&self, lengths: impl IntoIterator<Item = usize>) -> Result<(), Error> {
        self.reserve.admit(self.folder(), lengths.into_iter())
    }

    /// Commits `changes`, whose columns are numbered as parity-db numbers them.
    fn write(&self, changes: Vec<Change>) -> Result<(), Error> {
        self.check_not_failed()?;
        let lengths = changes.iter().map(|(_, _, value)| value.as_ref().map_or(0, Vec::len));
        self.admit(lengths)?;
        let changes = changes.into_iter().map(|(column, key, value)| {
            let operation = match value {
                Some(value) => parity_db::Operation::Set(key, value),
                None => parity_db::Operation::Dereference(key),
            };
            (column, operation)
        });
        self.with_db(|db| {
            db.commit_changes(changes).inspect_err(|error| _ = self.failure.set(error.to_string()))
        })
    }

    fn check_not_failed(&self) -> Result<(), Error> {
        self.watch.look_if_due()?;
        let failed = |cause: &String| Error::Database {
            path: self.options.path.clone(),
            cause: cause.clone(),
        };
        self.failure.get().map(failed).map_or(Ok(()), Err)
    }

    /// Closes the database and confirms that every commit reached the disk.
    ///
    /// Dropping it writes the same data, but parity-db then keeps a failure, such as a full
    /// disk, to itself.
    pub fn close(mut self) -> Result<(), Error> {
        self.watch.look()?;
        self.check_not_failed()?;
        let db = self.db.get_mut().take();
        let db =
            db.ok_or(parity_db::Error::DatabaseNotFound).map_err(failure(&self.options.path))?;
        drop(seal(db, &self.options, || Ok(()))?);
        audit::note_closed(&self.options.path)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let db = self.db.get_mut().take();
        // Closing writes to the files, and a write to a cut one is a SIGBUS.
        if db.is_some() && self.watch.look().is_err() {
            std::mem::forget(db);
        }
    }
}

/// Closes `db`, does `work`, and opens it once more to see that its last commit is there.
fn seal<T>(
    db: Db,
    options: &Options,
    work: impl FnOnce() -> Result<T, Error>,
) -> Result<(Db, T), Error> {
    let failed = failure(&options.path);
    let seal = format!("{:?}", SystemTime::now()).into_bytes();
    db.commit([(OWN_COLUMN, SEAL_KEY, Some(seal.clone()))]).map_err(&failed)?;
    drop(db);
    // Closing may leave a part of the WAL, which must not be replayed over what `work` writes.
    if Listing::read(&options.path).map_err(Error::io(&options.path))?.has_logs {
        drop(Db::open_read_only(options).map_err(&failed)?);
    }
    let result = work()?;
    let db = Db::open(options).map_err(&failed)?;
    if db.get(OWN_COLUMN, SEAL_KEY).map_err(&failed)? == Some(seal) {
        return Ok((db, result));
    }
    let cause = "its last writes did not reach the disk, which may be full".into();
    Err(Error::Database { path: options.path.clone(), cause })
}

/// parity-db writes its metadata in place, so a crash then would leave a database that never opens.
fn create(options: &Options) -> Result<(), Error> {
    let mut draft = options.clone();
    draft.path.set_extension("new");
    if draft.path.exists() {
        fs::remove_dir_all(&draft.path).map_err(Error::io(&draft.path))?;
    }
    let created = Db::open_or_create(&draft).map_err(failure(&draft.path))?;
    drop(created);
    fs::File::open(draft.path.join("metadata"))
        .and_then(|metadata| metadata.sync_all())
        .and_then(|()| fs::rename(&draft.path, &options.path))
        .and_then(|()| file::sync_directory(file::directory_of(&options.path)))
        .map_err(Error::io(&options.path))
}

pub(crate) fn options(path: &Path, columns: &[Column]) -> Options {
    let mut options = Options::with_columns(path, 0);
    options.stats = false;
    options.columns = [Column::Ordered].iter().chain(columns).map(column_options).collect();
    options
}

/// What the database at `path` salts its keys with.
pub(crate) fn hasher_of(path: &Path) -> Result<SipHasher13, Error> {
    let metadata = Options::load_metadata(path).map_err(failure(path))?;
    let salt = metadata.map(|metadata| metadata.salt).unwrap_or_default();
    Ok(SipHasher13::new_with_key(&std::array::from_fn(|index| salt[index])))
}

fn column_options(column: &Column) -> ColumnOptions {
    // No `preimage`: it ignores a second write, so a corrupt value could never be repaired.
    ColumnOptions {
        uniform: *column == Column::Hashed,
        btree_index: *column == Column::Ordered,
        ..ColumnOptions::default()
    }
}

fn failure(path: &Path) -> impl Fn(parity_db::Error) -> Error + use<'_> {
    |error| match error {
        parity_db::Error::Locked(_) => Error::Locked(path.into()),
        other => Error::Database { path: path.into(), cause: other.to_string() },
    }
}
