//! Reorders the writes to a large hashed column into the order of its index.
//!
//! In random order, each key dirties an index page of its own, and parity-db writes out a page for
//! every key. So values wait in [`Bin`]s, one for each range of the index, and the bins are flushed
//! in turn. One pass over all bins is a *flush cycle*, which writes each page once.
//!
//! The records of the ordered columns say which values are stored, so they must not reach the disk
//! first. The records from before a cycle began are committed together when it ends. A crash
//! therefore keeps the records of a prefix of the commits, all their values, and some later values.

mod bin;
mod pace;
mod records;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use self::bin::Bin;
use self::pace::{BINS, Limits, LogLoad, Pace};
use self::records::Records;
use crate::database::{Change, Database, Record};
use crate::error::Error;

/// Values in one commit of the database.
const COMMIT_LEN: usize = 8192;

/// A [`Database`] whose hashed columns hold values that do no harm if they are stored early.
///
/// Commits are visible at once. Writes are held back only in a long run of them to a large index.
pub struct Spooled {
    /// The database, until it is closed.
    db: Option<Database>,
    column: u8,
    limits: Limits,
    waiting: RwLock<Option<Waiting>>,
    writer: Mutex<Writer>,
}

struct Waiting {
    bins: Vec<Bin>,
    records: Records,
}

#[derive(Default)]
struct Writer {
    /// Values that went straight to the database since the last flush.
    unspooled: u64,
    /// The running flush cycle. None while no write is held back.
    cycle: Option<FlushCycle>,
    load: LogLoad,
    buffer: Vec<u8>,
}

struct FlushCycle {
    pace: Pace,
    next_bin: usize,
}

impl fmt::Debug for Spooled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.db.fmt(f)
    }
}

impl Spooled {
    /// Spools the hashed `column` of `db`.
    pub fn new(db: Database, column: u8) -> Self {
        Self::with_limits(db, column, Limits::default())
    }

    fn with_limits(db: Database, column: u8, limits: Limits) -> Self {
        Self { db: Some(db), column, limits, waiting: RwLock::default(), writer: Mutex::default() }
    }

    /// The underlying database, without the writes that are still held back.
    pub fn database(&self) -> &Database {
        self.db.as_ref().expect("only closing takes it")
    }

    /// The value of `key` in a hashed column.
    pub fn get(&self, column: u8, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if let Some(waiting) = &*self.waiting.read()
            && let Some(value) = self.find(waiting, column, key)?
        {
            return Ok(Some(value));
        }
        self.database().get(column, key)
    }

    /// As [`Database::get_each`], for hashed columns.
    pub fn get_each<'a>(
        &self,
        keys: impl IntoIterator<Item = (u8, &'a [u8])>,
        mut found: impl FnMut(Option<&[u8]>),
    ) -> Result<(), Error> {
        let guard = self.waiting.read();
        let Some(waiting) = &*guard else {
            drop(guard);
            return self.database().get_each(keys, found);
        };
        let keys: Vec<_> = keys.into_iter().collect();
        let spooled = keys.iter().map(|(column, key)| self.find(waiting, *column, key));
        let spooled: Vec<_> = spooled.collect::<Result<_, _>>()?;
        drop(guard);
        let mut spooled = spooled.into_iter();
        self.database()
            .get_each(keys, |stored| found(spooled.next().flatten().as_deref().or(stored)))
    }

    fn find(&self, waiting: &Waiting, column: u8, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if column != self.column {
            return Ok(None);
        }
        let position = self.database().position(key);
        waiting.bins[bin_of(position)].get(position, key).map_err(self.io_error())
    }

    /// As [`Database::scan`].
    pub fn scan(&self, column: u8, from: &[u8], limit: usize) -> Result<Vec<Record>, Error> {
        match &*self.waiting.read() {
            Some(waiting) => waiting.records.scan(self.database(), column, from, limit),
            None => self.database().scan(column, from, limit),
        }
    }

    /// Applies `changes` in order. A crash keeps all of their records or none.
    pub fn commit(&self, changes: impl IntoIterator<Item = Change>) -> Result<(), Error> {
        let changes: Vec<Change> = changes.into_iter().collect();
        let mut writer = self.writer.lock();
        let deletes_values = changes
            .iter()
            .any(|(column, _, value)| value.is_none() && self.database().is_hashed(*column));
        if deletes_values {
            self.drain(&mut writer)?;
            return self.database().commit(changes);
        }
        if writer.cycle.is_none() {
            let values = changes.iter().filter(|(column, ..)| *column == self.column).count();
            writer.unspooled += values as u64;
            if !self.is_worth_spooling(&mut writer) {
                return self.database().commit(changes);
            }
            self.begin(&mut writer)?;
        }
        self.hold(&mut writer, changes)?;
        while writer
            .cycle
            .as_ref()
            .is_some_and(|cycle| cycle.pace.is_due(cycle.next_bin, Instant::now()))
        {
            self.advance(&mut writer)?;
        }
        Ok(())
    }

    fn is_worth_spooling(&self, writer: &mut Writer) -> bool {
        if writer.unspooled < self.limits.unspooled_values {
            return false;
        }
        writer.unspooled = 0;
        self.database().index_bits(self.column) >= self.limits.index_bits
    }

    fn begin(&self, writer: &mut Writer) -> Result<(), Error> {
        let bins = (0..BINS).map(|_| Bin::new(self.database().folder()));
        let bins = bins.collect::<Result<_, _>>().map_err(self.io_error())?;
        *self.waiting.write() = Some(Waiting { bins, records: Records::default() });
        self.begin_cycle(writer);
        // parity-db's WAL still holds the unordered writes in memory, and reopening frees it.
        self.database().reopen()
    }

    fn begin_cycle(&self, writer: &mut Writer) {
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.records.seal();
        }
        let pace = Pace::new(&self.limits, self.database().index_bits(self.column), Instant::now());
        writer.cycle = Some(FlushCycle { pace, next_bin: 0 });
    }

    /// Holds `changes` back. Records are added last, so that a failure leaves none without its values.
    fn hold(&self, writer: &mut Writer, changes: Vec<Change>) -> Result<(), Error> {
        let db = self.database();
        let (values, records): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|(column, ..)| db.is_hashed(*column));
        let (values, others): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|(column, ..)| *column == self.column);
        if !others.is_empty() {
            db.commit(others)?;
        }
        let mut guard = self.waiting.write();
        let (Some(waiting), Some(cycle)) = (&mut *guard, &mut writer.cycle) else { return Ok(()) };
        for (_, key, value) in values {
            let value = value.unwrap_or_default();
            let position = db.position(&key);
            waiting.bins[bin_of(position)].put(position, &key, &value).map_err(self.io_error())?;
            cycle.pace.add_value(value.len());
        }
        waiting.records.apply(records);
        cycle.pace.set_record_bytes(waiting.records.unsealed_bytes());
        Ok(())
    }

    /// Empties the next bin, and after the last one commits the cycle's records.
    fn advance(&self, writer: &mut Writer) -> Result<(), Error> {
        let Some(bin) = writer.cycle.as_ref().map(|cycle| cycle.next_bin) else { return Ok(()) };
        if bin < BINS {
            self.empty_bin(writer, bin)?;
            if let Some(cycle) = &mut writer.cycle {
                cycle.next_bin += 1;
            }
            return Ok(());
        }
        // If this fails, the next cycle takes the same records again.
        let committed = self.commit_records(&mut writer.load);
        self.begin_cycle(writer);
        committed
    }

    fn commit_records(&self, load: &mut LogLoad) -> Result<(), Error> {
        let bytes =
            self.waiting.read().as_ref().map_or(0, |waiting| waiting.records.sealed_bytes());
        // The records are in memory twice: in the commit and in the WAL.
        if load.add(0, 2 * bytes) {
            self.database().reopen()?;
        }
        let records = self.waiting.read().as_ref().map(|waiting| waiting.records.sealed());
        self.database().commit(records.unwrap_or_default())?;
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.records.forget_sealed();
        }
        Ok(())
    }

    fn empty_bin(&self, writer: &mut Writer, bin: usize) -> Result<(), Error> {
        let db = self.database();
        let Writer { buffer, load, .. } = writer;
        if let Some(waiting) = &*self.waiting.read() {
            waiting.bins[bin].read_all(buffer).map_err(self.io_error())?;
        }
        let entries = bin::entries(buffer).map(|(key, value)| (db.position(key), key, value));
        let mut entries: Vec<_> = entries.collect();
        // The sort is stable, so the newest value of a key is still written last.
        entries.sort_by_key(|(position, ..)| *position);
        let page_shift = u64::BITS - db.index_bits(self.column);
        for part in entries.chunks(COMMIT_LEN) {
            let pages = part.chunk_by(|a, b| a.0 >> page_shift == b.0 >> page_shift).count();
            let bytes = part.iter().map(|(_, key, value)| key.len() + value.len()).sum();
            if load.add(pages, bytes) {
                db.reopen()?;
            }
            db.commit(
                part.iter()
                    .map(|(_, key, value)| (self.column, key.to_vec(), Some(value.to_vec()))),
            )?;
        }
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.bins[bin].clear().map_err(self.io_error())?;
        }
        Ok(())
    }

    /// Writes all that is held back to the database.
    pub fn flush(&self) -> Result<(), Error> {
        self.drain(&mut self.writer.lock())
    }

    fn drain(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.unspooled = 0;
        if writer.cycle.is_none() {
            return Ok(());
        }
        self.begin_cycle(writer);
        for _ in 0..=BINS {
            self.advance(writer)?;
        }
        *self.waiting.write() = None;
        *writer = Writer::default();
        Ok(())
    }

    /// As [`Database::close`].
    pub fn close(mut self) -> Result<(), Error> {
        let flushed = self.flush();
        let db = self.db.take();
        flushed?;
        db.map_or(Ok(()), Database::close)
    }

    fn io_error(&self) -> impl Fn(std::io::Error) -> Error + use<'_> {
        Error::io(self.database().folder())
    }
}

impl Drop for Spooled {
    fn drop(&mut self) {
        if self.db.is_some() {
            // As with the database itself, only `close` reports a failure.
            self.flush().ok();
        }
    }
}

fn bin_of(position: u64) -> usize {
    (position >> (u64::BITS - BINS.ilog2())) as usize
}
