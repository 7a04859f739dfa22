//! Indexes the unflushed logs, and decides which of their writes count.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use reknit_kv::KeyRange;

use super::batch::{self, Header, Operation};
use super::file::LogFile;
use super::records::{Event, Records};
use super::segment::{Segment, SegmentBuilder};
use super::spill::Spill;
use crate::damage::{DamageKind, DamageList};
use crate::directory::{self, Listing};
use crate::engine::Engine;
use crate::error::Result;
use crate::family::{Families, prefixed};
use crate::table::store::Store;
use crate::tombstones::{Tombstone, Tombstones};

/// Logs up to this size in all are kept in memory. Larger ones are scanned through a [`Spill`].
const HELD_BYTES: u64 = 64 << 20;

/// Which writes count, where a log has lost some.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// Those that the engine would replay.
    AsTheEngine,
    /// All that can be read. The caller must prove the result, and mend what the lost ones leave.
    Everything,
    /// Those before the first loss, which leaves the database of an earlier moment.
    UpToFirstLoss,
}

/// What the engine does with readable writes that follow lost ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogGap {
    /// It drops them, or refuses to open. Pebble and RocksDB do so at damage inside a log.
    EngineStops,
    /// It replays them.
    EngineGoesOn,
}

/// Batches of one log with no fault between them.
struct Stretch {
    log: u64,
    segments: Vec<Segment>,
    tombstones: Vec<Tombstone>,
    /// The first sequence number, and the one after the last.
    sequences: Option<(u64, u64)>,
    /// The sequence number of the last write to each column family, by its prefix.
    newest_writes: BTreeMap<u8, u64>,
    /// Where the fault that ends it lies.
    broken_at: Option<u64>,
    /// Nothing sound follows that fault in its log.
    is_torn: bool,
}

impl Stretch {
    fn new(log: u64) -> Self {
        Self {
            log,
            segments: Vec::new(),
            tombstones: Vec::new(),
            sequences: None,
            newest_writes: BTreeMap::new(),
            broken_at: None,
            is_torn: false,
        }
    }
}

/// The logs as they were read, oldest first.
pub(crate) struct Logs {
    engine: Engine,
    files: Vec<Arc<LogFile>>,
    stretches: Vec<Stretch>,
    spill: Spill,
    /// Whether a log skips sequence numbers within itself, as RocksDB's do at unlogged writes.
    skips_sequences: bool,
    /// Whether the writes before the first of these logs are lost.
    pub has_lost_start: bool,
    /// Whether they have writes to a column family that is newer than all that are known.
    pub has_unknown_family: bool,
}

/// The writes that the engine would replay.
#[derive(Default)]
pub(crate) struct Unflushed {
    pub segments: Vec<Segment>,
    pub spill: Spill,
    pub tombstones: Arc<Tombstones>,
    /// Set if readable writes follow lost ones, whether or not they count here.
    pub gap: Option<LogGap>,
}

impl Logs {
    pub fn read(store: &Store, listing: &Listing, first_log: u64) -> Result<Self> {
        let Store { disk, dir, .. } = store;
        let engine = store.engine;
        let sizes = listing.logs.range(first_log..).map(|(_, size)| *size);
        let hold = sizes.fold(0, u64::saturating_add) <= HELD_BYTES;
        let spill =
            if hold { Spill::default() } else { Spill::outside(&[dir, &listing.log_folder]) };
        let mut logs = Self {
            engine,
            files: Vec::new(),
            stretches: Vec::new(),
            spill,
            skips_sequences: false,
            has_lost_start: false,
            has_unknown_family: false,
        };
        // A log is complete before the next one begins, so only the last can be torn. But LevelDB
        // creates the next, still empty, before it has finished recovering from a crash.
        let is_begun = |size: u64| size > 0 || engine != Engine::LevelDb;
        let last = listing.logs.iter().rfind(|(_, size)| is_begun(**size));
        let last = last.map(|(number, _)| number);
        for (number, _) in listing.logs.range(first_log..) {
            let path = listing.log_path(*number);
            match LogFile::open(disk, &path, engine, *number, hold)? {
                Some(file) => {
                    logs.index(Arc::new(file), &path, store.families(), Some(number) == last)?
                }
                None => {
                    logs.stretches.push(Stretch { broken_at: Some(0), ..Stretch::new(*number) })
                }
            }
        }
        Ok(logs)
    }

    fn index(
        &mut self,
        file: Arc<LogFile>,
        path: &Path,
        families: &Families,
        is_last: bool,
    ) -> Result<()> {
        let mut builder = SegmentBuilder::new(Arc::clone(&file), path.to_owned());
        let mut stretch = Stretch::new(file.number);
        let mut records = Records::new(&file, batch::PIECE);
        while let Some(event) = records.next()? {
            let offset = match event {
                Event::Break { offset } => offset,
                Event::Record(record) => {
                    let visit = |id: u32, operation: Operation<'_>| {
                        let mut prefix = None;
                        if self.engine == Engine::RocksDb {
                            self.has_unknown_family |= families.may_be_unknown(id);
                            // Each family is flushed on its own, and may have been dropped since.
                            match families.by_id(id) {
                                Some((own, family)) if family.first_log <= file.number => {
                                    prefix = Some(own)
                                }
                                _ => return,
                            }
                        }
                        let sequence = match operation {
                            Operation::Point { key, trailer, position, length } => {
                                builder.add(prefix, key, trailer, position, length);
                                trailer.sequence()
                            }
                            Operation::RangeDeletion { start, end, sequence } => {
                                let (start, end) = (prefixed(prefix, start), prefixed(prefix, end));
                                stretch.tombstones.push(Tombstone { start, end, sequence });
                                sequence
                            }
                        };
                        stretch.newest_writes.extend(prefix.map(|prefix| (prefix, sequence)));
                    };
                    if let Some(header) = Header::parse(records.payload()) {
                        let is_sound =
                            batch::for_each(&file, record, header, records.payload(), visit)?;
                        let (first, end) = stretch.sequences.unwrap_or((header.sequence, 0));
                        self.skips_sequences |=
                            stretch.sequences.is_some() && header.sequence > end;
                        stretch.sequences = Some((first, end.max(header.sequence + header.count)));
                        if is_sound {
                            continue;
                        }
                    }
                    record.offset
                }
            };
            stretch.segments = builder.take();
            stretch.broken_at = Some(offset);
            self.stretches.push(std::mem::replace(&mut stretch, Stretch::new(file.number)));
        }
        stretch.segments = builder.take();
        stretch.broken_at = if is_last { None } else { records.torn_at() };
        stretch.is_torn = stretch.broken_at.is_some();
        self.stretches.push(stretch);
        self.files.push(file);
        Ok(())
    }

    /// RocksDB does not mark the end of a log, and a recycled one goes on with what it held before.
    /// So a torn log has lost nothing if the next follows on it, or if no later write is known.
    /// `flushed` is the manifest's last sequence number, and `newest_log` the last that it names.
    pub fn excuse_torn_ends(&mut self, flushed: u64, newest_log: u64) {
        for position in 0..self.stretches.len() {
            let (stretch, later) = (&self.stretches[position], &self.stretches[position + 1..]);
            let is_last = || match stretch.sequences {
                Some((_, end)) => flushed < end,
                None => {
                    newest_log <= stretch.log && later.iter().all(|own| own.sequences.is_none())
                }
            };
            if self.stretches[position].is_torn
                && self.continues_at(position + 1).unwrap_or_else(is_last)
            {
                self.stretches[position].broken_at = None;
            }
        }
    }

    pub fn first_sequence(&self) -> Option<u64> {
        self.stretches.iter().find_map(|stretch| Some(stretch.sequences?.0))
    }

    pub fn last_sequence(&self) -> u64 {
        let ends = self.stretches.iter().filter_map(|stretch| Some(stretch.sequences?.1));
        ends.max().unwrap_or(0)
    }

    /// Whether writes are missing between two logs.
    pub fn has_gap(&self) -> bool {
        !self.has_unlogged_writes() && self.last_gap().is_some()
    }

    fn has_unlogged_writes(&self) -> bool {
        self.engine == Engine::RocksDb && self.skips_sequences
    }

    /// Without a manifest, flushed logs that wait to be recycled look like unflushed ones.
    /// Replaying them is harmless only if every later write is replayed too, so this drops the
    /// logs that do not lead without a gap to the tables' highest sequence number. `flushed` has
    /// that by the prefix of each column family, since RocksDB flushes them one by one.
    pub fn drop_stale(&mut self, flushed: &BTreeMap<Option<u8>, u64>) {
        let flushed_in = |prefix: Option<u8>| flushed.get(&prefix).copied().unwrap_or(0);
        let is_flushed = |stretch: &Stretch| {
            if self.engine == Engine::RocksDb {
                stretch.newest_writes.iter().all(|(prefix, own)| *own <= flushed_in(Some(*prefix)))
            } else {
                stretch.sequences.is_none_or(|(_, end)| end <= flushed_in(None))
            }
        };
        let is_intact = |stretch: &Stretch| stretch.broken_at.is_none();
        let last_written = self.stretches.iter().rposition(|stretch| stretch.sequences.is_some());
        let stale = match last_written {
            Some(last)
                if self.stretches.iter().all(is_flushed)
                    && self.stretches[last..].iter().all(is_intact) =>
            {
                last + 1
            }
            _ => self
                .last_gap()
                .filter(|gap| self.stretches[..*gap].iter().all(is_flushed))
                .unwrap_or(0),
        };
        self.stretches.drain(..stale);
        let first_log = self.stretches.first().map_or(u64::MAX, |stretch| stretch.log);
        self.files.retain(|file| file.number >= first_log);
    }

    /// The last stretch that does not begin where the one before it ends.
    fn last_gap(&self) -> Option<usize> {
        (1..self.stretches.len()).rfind(|next| self.continues_at(*next) == Some(false))
    }

    /// Whether the writes from stretch `next` on follow directly on those before. `None` if either
    /// side has none.
    fn continues_at(&self, next: usize) -> Option<bool> {
        let (before, after) = self.stretches.split_at(next);
        let (_, end) = before.iter().rev().find_map(|stretch| stretch.sequences)?;
        let (first, _) = after.iter().find_map(|stretch| stretch.sequences)?;
        Some(first <= end)
    }

    /// Pebble and RocksDB stop at a fault, so that what remains is the database of an earlier
    /// moment. LevelDB skips it and goes on.
    pub fn replay(self, damage: &DamageList, replay: Replay) -> Arc<Unflushed> {
        for file in &self.files {
            for flip in file.flips() {
                damage.note_flip(&directory::log_name(file.number), flip);
            }
        }
        let all = self.stretches.len();
        let mut before_first_loss = if self.has_lost_start { 0 } else { all };
        let mut engine_replays = all;
        for (position, stretch) in self.stretches.iter().enumerate() {
            let name = directory::log_name(stretch.log);
            let continues = self.continues_at(position + 1);
            match stretch.broken_at {
                Some(offset) if continues == Some(true) => {
                    damage.note(&name, DamageKind::BadLog, offset, None)
                }
                Some(offset) => {
                    damage.note(&name, DamageKind::BadLog, offset, Some(KeyRange::ALL));
                    before_first_loss = before_first_loss.min(position + 1);
                    if self.engine != Engine::LevelDb {
                        engine_replays = engine_replays.min(position + 1);
                    }
                }
                // LevelDB writes a large batch straight to a table, which leaves a gap.
                None if continues == Some(false)
                    && self.engine != Engine::LevelDb
                    && !self.has_unlogged_writes() =>
                {
                    damage.note(&name, DamageKind::LostLog, 0, Some(KeyRange::ALL));
                    before_first_loss = before_first_loss.min(position + 1);
                }
                None => {}
            }
        }

        let has_writes_before = |end: usize| {
            self.stretches[before_first_loss..end].iter().any(|own| own.sequences.is_some())
        };
        let gap = if has_writes_before(engine_replays) {
            Some(LogGap::EngineGoesOn)
        } else if has_writes_before(all) {
            Some(LogGap::EngineStops)
        } else {
            None
        };
        let counted = match replay {
            Replay::AsTheEngine => engine_replays,
            Replay::Everything => all,
            Replay::UpToFirstLoss => before_first_loss,
        };
        let (mut segments, mut tombstones) = (Vec::new(), Vec::new());
        for stretch in self.stretches.into_iter().take(counted) {
            segments.extend(stretch.segments);
            tombstones.extend(stretch.tombstones);
        }
        let tombstones = Arc::new(Tombstones::fragment(tombstones));
        Arc::new(Unflushed { segments, spill: self.spill, tombstones, gap })
    }
}
