//! Reorders a long run of writes to a hashed column into the order of its index.
//!
//! In random order, each key dirties an index page of its own, and parity-db writes out a page for
//! every key. So values wait in bins, one for each range of the index, and the bins are flushed
//! in turn, several to an [`ingest`](crate::ingest). One pass over all bins is a *flush cycle*,
//! which writes each page once.
//!
//! The records of the ordered columns say which values are stored, so they must not reach the disk
//! first. The records from before a cycle began are committed together when it ends.
//!
//! Bins and records do not outlive the process, so each commit is also appended to a [`Log`], from
//! which the next opening recovers them. The database's [`Progress`] says where that starts. A
//! crash therefore keeps the records of a prefix of the commits, all their values, and perhaps some
//! later values. After a kill, that prefix is all that was logged.

mod bin;
mod cycle;
mod flush;
mod frame;
mod load;
mod log;
mod pace;
mod progress;
mod records;
mod recovery;
#[cfg(test)]
mod tests;
mod waiting;

use std::fmt;
use std::ops::Range;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use self::bin::Bin;
use self::cycle::FlushCycle;
use self::load::LogLoad;
use self::log::Log;
use self::pace::{BINS, Limits, Pace};
use self::progress::Progress;
use self::records::Records;
use self::waiting::{Waiting, bin_of};
use crate::database::{Change, Database, Record};
use crate::error::Error;

/// A [`Database`] whose hashed columns hold values that do no harm if they are stored early.
///
/// Commits are visible at once. Writes are held back only in a long run of them.
pub struct Spooled {
    /// The database, until it is closed.
    db: Option<Database>,
    column: u8,
    limits: Limits,
    waiting: RwLock<Option<Waiting>>,
    writer: Mutex<Writer>,
}

#[derive(Default)]
struct Writer {
    /// Values that went straight to the database since the last flush.
    unspooled: u64,
    /// The running flush cycle. None while no write is held back.
    cycle: Option<FlushCycle>,
    /// Whether a failed commit may have left values that can be read, and that the log lacks.
    has_unlogged_values: bool,
    load: LogLoad,
}

impl fmt::Debug for Spooled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.db.fmt(f)
    }
}

impl Spooled {
    /// Spools the hashed `column` of `db`, and takes over what a crash left held back.
    pub fn open(db: Database, column: u8) -> Result<Self, Error> {
        Self::with_limits(db, column, Limits::default())
    }

    fn with_limits(db: Database, column: u8, limits: Limits) -> Result<Self, Error> {
        let recovered = recovery::recover(&db, column, &limits)?;
        let (waiting, cycle) = recovered.map(|found| (found.waiting, found.cycle)).unzip();
        let writer = Mutex::new(Writer { cycle, ..Writer::default() });
        Ok(Self { db: Some(db), column, limits, waiting: RwLock::new(waiting), writer })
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
        // These records may count on such values, and must not be logged until those are stored.
        if writer.has_unlogged_values {
            self.drain(&mut writer)?;
        }
        if writer.cycle.is_none() {
            let values = changes.iter().filter(|(column, ..)| *column == self.column).count();
            writer.unspooled += values as u64;
            if writer.unspooled < self.limits.unspooled_values {
                return self.database().commit(changes);
            }
            self.begin(&mut writer)?;
        }
        let Writer { cycle: Some(cycle), has_unlogged_values, load, .. } = &mut *writer else {
            return Ok(());
        };
        self.hold(cycle, load, changes).inspect_err(|_| *has_unlogged_values = true)?;
        let now = Instant::now();
        if cycle.pace.is_due(BINS, now) {
            self.empty_all(cycle, cycle.progress.next_bin..BINS, load)?;
            return self.end_cycle(cycle, load);
        }
        let due_end = (0..BINS).take_while(|bin| cycle.pace.is_due(*bin, now)).count();
        while let Some(bins) = self.worth_a_flush(cycle.progress.next_bin..due_end) {
            self.empty_bins(cycle, bins, load)?;
        }
        Ok(())
    }

    fn begin(&self, writer: &mut Writer) -> Result<(), Error> {
        let db = self.database();
        let waiting = Waiting::new(db.folder()).map_err(self.io_error())?;
        let progress = Progress::of_new_log();
        let log = Log::create(&db.spool_folder(), progress.stored).map_err(self.io_error())?;
        db.commit_with_spool_progress(Vec::new(), Some(progress.encode()))?;
        *self.waiting.write() = Some(waiting);
        writer.cycle = Some(FlushCycle { log, progress, pace: self.new_pace() });
        // parity-db's WAL still holds the unordered writes in memory, and reopening frees it.
        db.reopen()
    }

    fn new_pace(&self) -> Pace {
        Pace::new(&self.limits, self.database().index_bits(self.column), Instant::now())
    }

    /// Holds `changes` back. The values come first, so that a failure leaves no record without them.
    fn hold(
        &self,
        cycle: &mut FlushCycle,
        load: &mut LogLoad,
        mut changes: Vec<Change>,
    ) -> Result<(), Error> {
        let db = self.database();
        // The log and the bins must not take the room that parity-db's pending writes need.
        db.admit([load::bytes_of(&changes)])?;
        let is_unspooled = |(column, ..): &&Change| *column != self.column && db.is_hashed(*column);
        let unspooled: Vec<Change> = changes.iter().filter(is_unspooled).cloned().collect();
        if !unspooled.is_empty() {
            load.commit(db, unspooled)?;
        }
        if let Some(waiting) = &mut *self.waiting.write() {
            for (_, key, value) in changes.iter().filter(|(column, ..)| *column == self.column) {
                let value = value.as_deref().unwrap_or_default();
                let position = db.position(key);
                waiting.bins[bin_of(position)]
                    .put(position, key, value)
                    .map_err(self.io_error())?;
                cycle.pace.add_value(value.len());
            }
        }
        cycle.log.append(&changes).map_err(self.io_error())?;
        cycle.pace.set_log_bytes(cycle.log.end().offset - cycle.progress.sealed.offset);
        changes.retain(|(column, ..)| !db.is_hashed(*column));
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.records.apply(changes);
            cycle.pace.set_record_bytes(waiting.records.unsealed_bytes());
        }
        Ok(())
    }

    /// Commits the records from before the cycle began, and begins the next cycle.
    fn end_cycle(&self, cycle: &mut FlushCycle, load: &mut LogLoad) -> Result<(), Error> {
        cycle.log.start_segment().map_err(self.io_error())?;
        let progress = Progress {
            stored: cycle.progress.sealed,
            sealed: cycle.log.end(),
            next_bin: 0,
            emptied: cycle.progress.emptied,
        };
        self.commit_records(load, Records::sealed, Some(&progress))?;
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.records.forget_sealed();
            waiting.records.seal();
        }
        cycle.progress = progress;
        cycle.pace = self.new_pace();
        // A segment may go only once the database has all of it on disk.
        self.database().reopen()?;
        *load = LogLoad::default();
        cycle.log.remove_before(cycle.progress.stored).map_err(self.io_error())
    }

    /// Commits the records that `select` gives, and with them the progress, or its deletion.
    fn commit_records(
        &self,
        load: &mut LogLoad,
        select: fn(&Records) -> Vec<Change>,
        progress: Option<&Progress>,
    ) -> Result<(), Error> {
        let bytes = self.waiting.read().as_ref().map_or(0, |waiting| waiting.records.bytes());
        // The records are in memory twice: in the commit and in the WAL.
        load.make_room(self.database(), 0, 2 * bytes)?;
        let records = self.waiting.read().as_ref().map(|waiting| select(&waiting.records));
        self.database()
            .commit_with_spool_progress(records.unwrap_or_default(), progress.map(Progress::encode))
    }

    /// The first of `bins` that are enough for one flush.
    fn worth_a_flush(&self, bins: Range<usize>) -> Option<Range<usize>> {
        self.waiting.read().as_ref()?.first_holding(bins, self.limits.flush_bytes)
    }

    /// Flushes `bins` in several steps, so that a kill loses only one.
    fn empty_all(
        &self,
        cycle: &mut FlushCycle,
        mut bins: Range<usize>,
        load: &mut LogLoad,
    ) -> Result<(), Error> {
        while !bins.is_empty() {
            let step = self.worth_a_flush(bins.clone()).unwrap_or(bins.clone());
            bins.start = step.end;
            self.empty_bins(cycle, step, load)?;
        }
        Ok(())
    }

    /// Stores the values in `bins`, and then commits the progress that says so.
    fn empty_bins(
        &self,
        cycle: &mut FlushCycle,
        bins: Range<usize>,
        load: &mut LogLoad,
    ) -> Result<(), Error> {
        let db = self.database();
        if let Some(waiting) = &*self.waiting.read() {
            flush::store_bins(db, self.column, waiting, bins.clone(), load)?;
        }
        let mut progress = cycle.progress.clone();
        progress.emptied[bins.clone()].fill(cycle.log.end().offset);
        if bins.contains(&progress.next_bin) {
            progress.next_bin = bins.end;
        }
        db.commit_with_spool_progress(Vec::new(), Some(progress.encode()))?;
        cycle.progress = progress;
        if let Some(waiting) = &mut *self.waiting.write() {
            waiting.bins[bins].iter_mut().try_for_each(Bin::clear).map_err(self.io_error())?;
        }
        Ok(())
    }

    /// Writes all that is held back to the database.
    pub fn flush(&self) -> Result<(), Error> {
        self.drain(&mut self.writer.lock())
    }

    fn drain(&self, writer: &mut Writer) -> Result<(), Error> {
        writer.unspooled = 0;
        let Writer { cycle: Some(cycle), load, .. } = writer else { return Ok(()) };
        self.empty_all(cycle, 0..BINS, load)?;
        self.commit_records(load, Records::all, None)?;
        *self.waiting.write() = None;
        *writer = Writer::default();
        // The log may go only once the database has all of it on disk.
        self.database().reopen()?;
        log::remove(&self.database().spool_folder()).map_err(self.io_error())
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
