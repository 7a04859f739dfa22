//! Decides which tables and logs make up the database: by the manifest if the files agree with it,
//! and otherwise by the files themselves.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use reknit_kv::KeyRange;

use crate::damage::DamageKind;
use crate::directory::{self, Listing, TableFile};
use crate::engine::Engine;
use crate::error::Result;
use crate::identity::Identity;
use crate::key::MAX_SEQUENCE;
use crate::log::replay::{Logs, Replay};
use crate::manifest::Manifest;
use crate::source::{Scope, Source};
use crate::table::footer::BadFooter;
use crate::table::meta::{Bounds, TableMeta};
use crate::table::open;
use crate::table::store::Store;
use crate::table::window::LARGEST_READ;
use crate::view::{Run, View};

/// Pebble numbers its first write 10.
const FIRST_SEQUENCE: u64 = 10;

/// The manifest with which Pebble creates a database.
const FIRST_MANIFEST: u64 = 1;

/// How many entries of a table without a footer are compared with the rest of the database.
const SAMPLED_ENTRIES: usize = 1000;

pub(crate) fn recover(
    store: &Store,
    listing: &Listing,
    identity: &Identity,
    replay: Replay,
) -> Result<View> {
    let recovery = Recovery::begin(store, listing, identity)?;
    let logs =
        Logs::read(&store.disk, &store.dir, listing, store.engine, recovery.manifest.first_log)?;
    if recovery.manifest.broken_at.is_some() || recovery.is_manifest_behind(&logs)? {
        recovery.rebuild(logs, replay)
    } else {
        recovery.follow_manifest(logs, replay)
    }
}

struct Recovery<'a> {
    store: &'a Store,
    listing: &'a Listing,
    manifest: Manifest,
    manifest_name: String,
    /// The manifest is a stand-in for a lost one, so it may be any number of edits behind.
    is_stand_in: bool,
    /// The database names another manifest, which is lost. So the stand-in is an older one.
    is_outdated: bool,
}

impl<'a> Recovery<'a> {
    fn begin(store: &'a Store, listing: &'a Listing, identity: &Identity) -> Result<Self> {
        let read = |number| Manifest::read(store, number, listing);
        let mut found = identity.manifest.map(read).transpose()?.flatten();
        let is_stand_in = found.is_none();
        let newest = listing.manifests.keys().next_back().copied();
        let manifest_name =
            identity.manifest.or(newest).map_or("MANIFEST".into(), directory::manifest_name);
        let is_outdated = is_stand_in && identity.manifest.is_some();
        if is_outdated {
            store.damage.note(&manifest_name, DamageKind::BadManifest, 0, None);
        }
        for number in listing.manifests.keys().rev() {
            if found.is_none() {
                found = read(*number)?;
            }
        }
        let mut manifest = found.unwrap_or(Manifest { broken_at: Some(0), ..Manifest::default() });
        // Pebble points at a new manifest only once an edit follows its snapshot.
        if store.engine == Engine::Pebble && manifest.number > FIRST_MANIFEST && manifest.edits < 2
        {
            manifest.broken_at = manifest.broken_at.or(Some(0));
        }
        for table in manifest.tables.values_mut() {
            let file = listing.tables.get(&table.number);
            table.suffix = file.map_or(identity.table_suffix(), |file| file.suffix);
        }
        if manifest.broken_at.is_none() {
            find_misplaced_tables(store, listing, &mut manifest)?;
        }
        Ok(Self { store, listing, manifest, manifest_name, is_stand_in, is_outdated })
    }

    /// Whether the engine went on beyond the manifest's last edit.
    ///
    /// Unlisted tables alone are usual after a crash, and absent files alone are lost files. Even
    /// together they may be just that: a lost table, and the outputs of a killed compaction. But a
    /// compaction that was finished has replaced several tables with others of the same keys.
    fn is_manifest_behind(&self, logs: &Logs) -> Result<bool> {
        let misses_writes = self.misses_writes(logs);
        let absent: Vec<&TableMeta> = self.absent().collect();
        if !misses_writes && absent.is_empty() {
            return Ok(false);
        }
        // The tables that a lost part of the manifest named may be cut or lost too, so they need not
        // be whole to count.
        let may_lack_edits = self.is_stand_in || self.manifest.is_torn;
        if self.is_outdated || may_lack_edits && self.unlisted().next().is_some() {
            return Ok(true);
        }
        let finished = self.finished_unlisted()?;
        if finished.is_empty() {
            return Ok(false);
        }
        if misses_writes {
            return Ok(true);
        }
        if absent.len() < 2 {
            return Ok(false);
        }
        let successors = Run::pack(survey_all(&self.store.scratch(), &finished)?);
        Ok(absent.iter().filter(|table| has_successor(table, &successors)).count() >= 2)
    }

    fn finished_unlisted(&self) -> Result<Vec<TableMeta>> {
        let mut finished = Vec::new();
        for (number, file) in self.unlisted() {
            let meta = unlisted_meta(number, file);
            if has_footer(self.store, &meta)? {
                finished.push(meta);
            }
        }
        Ok(finished)
    }

    /// Tables that the manifest lists, but the folder lacks.
    fn absent(&self) -> impl Iterator<Item = &TableMeta> {
        self.manifest.tables.values().filter(|table| !self.is_present(table))
    }

    fn is_present(&self, table: &TableMeta) -> bool {
        table.stored_as.is_some() || self.listing.tables.contains_key(&table.number)
    }

    /// Tables in the folder that the manifest knows nothing of.
    fn unlisted(&self) -> impl Iterator<Item = (u64, TableFile)> {
        let Manifest { tables, obsolete, .. } = &self.manifest;
        let misplaced: BTreeSet<u64> =
            tables.values().filter_map(|table| table.stored_as).collect();
        let is_known = move |number: &u64| {
            tables.contains_key(number) || obsolete.contains(number) || misplaced.contains(number)
        };
        let unlisted = self.listing.tables.iter().filter(move |(number, _)| !is_known(number));
        unlisted.map(|(number, file)| (*number, *file))
    }

    fn misses_first_log(&self, logs: &Logs) -> bool {
        let first_log = self.manifest.first_log;
        let lacks = |numbers: Range<u64>| self.listing.logs.range(numbers).next().is_none();
        if self.store.engine == Engine::LevelDb {
            // A manual compaction replaces an empty log, and does not tell the manifest.
            let may_be_replaced = !lacks(first_log..u64::MAX) && !self.starts_late(logs);
            return first_log > 0 && lacks(first_log..first_log + 1) && !may_be_replaced;
        }
        // Pebble opens by numbering a log, then writing a manifest, a log and its options, in that
        // order. Version 2 gives that log a second, later number.
        let Some(&options) = self.listing.options.keys().next_back() else {
            return !self.listing.tables.is_empty() && lacks(first_log..u64::MAX);
        };
        if first_log < options {
            return lacks(first_log..options);
        }
        let was_opening = first_log < self.manifest.number;
        !was_opening && lacks(first_log..first_log + 1)
    }

    /// Whether some writes are neither in the manifest's tables nor in the logs.
    fn misses_writes(&self, logs: &Logs) -> bool {
        self.misses_first_log(logs) || self.starts_late(logs) || logs.has_gap()
    }

    fn starts_late(&self, logs: &Logs) -> bool {
        let expected = (self.manifest.last_sequence + 1).max(FIRST_SEQUENCE);
        match logs.first_sequence() {
            Some(first) => first > expected,
            None => self.manifest.first_log == 0,
        }
    }

    fn note_lost_log(&self) {
        let name = directory::log_name(self.manifest.first_log);
        self.store.damage.note(&name, DamageKind::LostLog, 0, Some(KeyRange::ALL));
    }

    fn follow_manifest(self, mut logs: Logs, replay: Replay) -> Result<View> {
        let last_sequence = self.manifest.last_sequence.max(logs.last_sequence());
        if self.misses_first_log(&logs) {
            self.note_lost_log();
            logs.has_lost_start = true;
        }
        let tables: Vec<_> = self.manifest.tables.into_values().map(Arc::new).collect();
        open_suspect_tables(self.store, self.listing, &tables)?;
        let unflushed = logs.replay(&self.store.damage, replay);
        Ok(View { runs: Run::pack(tables), unflushed, last_sequence, has_lost_levels: false })
    }

    /// Takes every table in the folder that is not known to be obsolete, all as level 0, where
    /// sequence numbers alone decide. That is usually exact, but no key is certain: a lost table
    /// leaves no trace, and an obsolete one brings back what was deleted since.
    fn rebuild(self, mut logs: Logs, replay: Replay) -> Result<View> {
        let store = self.store;
        let offset = self.manifest.broken_at.unwrap_or(0);
        store.damage.note(
            &self.manifest_name,
            DamageKind::BadManifest,
            offset,
            Some(KeyRange::ALL),
        );

        let (mut finished, mut unfinished) = (Vec::new(), Vec::new());
        for (number, file) in self.unlisted() {
            let meta = unlisted_meta(number, file);
            if has_footer(store, &meta)? { &mut finished } else { &mut unfinished }.push(meta);
        }
        let mut tables = survey_all(store, &finished)?;
        self.note_lost_files(&tables, &logs);

        let present = self.manifest.tables.values().filter(|table| self.is_present(table));
        let listed: Vec<_> =
            present.map(|table| Arc::new(TableMeta { level: 0, ..table.clone() })).collect();
        open_suspect_tables(store, self.listing, &listed)?;
        tables.extend(listed);

        // LevelDB's manifest has no sequence numbers for a table, but its own covers them all.
        let sequences = tables.iter().map(|table| table.largest_sequence);
        let flushed = sequences.filter(|sequence| *sequence < MAX_SEQUENCE).max().unwrap_or(0);
        let last_sequence = flushed.max(self.manifest.last_sequence).max(logs.last_sequence());
        logs.drop_stale(flushed);
        let mut view = View {
            runs: Run::pack(tables.clone()),
            unflushed: logs.replay(&store.damage, replay),
            last_sequence,
            has_lost_levels: true,
        };

        for meta in unfinished {
            if is_redundant(store, &view, &meta)? {
                store.damage.forget(&meta.name());
            } else if let Some(table) = survey(store, &meta)? {
                view.last_sequence = view.last_sequence.max(table.largest_sequence);
                tables.push(Arc::new(table));
            }
        }
        view.runs = Run::pack(tables);
        Ok(view)
    }

    /// A file that the manifest expects may be lost, or may have given way to unlisted tables.
    /// Where the files leave that open, it is called lost.
    fn note_lost_files(&self, unlisted: &[Arc<TableMeta>], logs: &Logs) {
        let has_later_log = self.listing.logs.range(self.manifest.first_log..).next().is_some();
        if !has_later_log {
            self.note_lost_log();
        }
        let is_behind = self.is_stand_in
            || self.manifest.broken_at.is_some()
            || self.manifest.is_torn
            || (has_later_log && self.misses_writes(logs))
            || self.absent().nth(1).is_some();
        let successors = Run::pack(unlisted.to_vec());
        for table in self.absent() {
            if !is_behind || !has_successor(table, &successors) {
                self.store.note(table, DamageKind::LostTable, 0, Some(table.key_range()));
            }
        }
    }
}

fn has_successor(table: &TableMeta, successors: &[Run]) -> bool {
    let range = table.key_range();
    successors.iter().any(|run| !run.overlapping(&range.from, &range.to).is_empty())
}

/// Looks for each table whose file is absent or of the wrong size among the files that are not
/// what the manifest says. The size and the smallest key identify it.
fn find_misplaced_tables(store: &Store, listing: &Listing, manifest: &mut Manifest) -> Result<()> {
    let listed_size = |number: &u64| manifest.tables.get(number).map(|table| table.size);
    let strays =
        listing.tables.iter().filter(|(number, file)| listed_size(number) != Some(file.size));
    let strays: Vec<(u64, TableFile)> = strays.map(|(number, file)| (*number, *file)).collect();
    for table in manifest.tables.values_mut() {
        if listing.tables.get(&table.number).is_some_and(|file| file.size == table.size) {
            continue;
        }
        for (number, file) in strays.iter().filter(|(_, file)| file.size == table.size) {
            let found = survey(&store.scratch(), &unlisted_meta(*number, *file))?;
            if found.is_some_and(|found| found.smallest == table.smallest) {
                (table.stored_as, table.suffix) = (Some(*number), file.suffix);
                store.note(table, DamageKind::MisplacedTable, 0, None);
                break;
            }
        }
    }
    Ok(())
}

/// The finished tables in the folder that are no part of `view`, such as a killed compaction's.
pub(crate) fn leftover_tables(store: &Store, listing: &Listing, view: &View) -> Result<Vec<Run>> {
    let listed: BTreeSet<u64> = view.tables().map(|table| table.number).collect();
    let mut runs = Vec::new();
    for (number, file) in listing.tables.iter().filter(|(number, _)| !listed.contains(number)) {
        let meta = unlisted_meta(*number, *file);
        if has_footer(store, &meta)? {
            runs.extend(Run::pack(vec![Arc::new(meta)]));
        }
    }
    Ok(runs)
}

/// Notes at once the tables that are absent or have the wrong size, since Pebble would not open.
/// The newest table is opened too, so that a foreign format is refused before any reading.
fn open_suspect_tables(store: &Store, listing: &Listing, tables: &[Arc<TableMeta>]) -> Result<()> {
    let has_its_size = |table: &TableMeta| {
        listing.tables.get(&table.number).is_some_and(|file| file.size == table.size)
    };
    for table in tables.iter().filter(|table| !has_its_size(table)).chain(tables.last()) {
        store.table(table)?;
    }
    Ok(())
}

fn unlisted_meta(number: u64, file: TableFile) -> TableMeta {
    TableMeta {
        number,
        suffix: file.suffix,
        size: file.size,
        is_unbounded: true,
        ..TableMeta::default()
    }
}

fn has_footer(store: &Store, meta: &TableMeta) -> Result<bool> {
    let Some(file) = store.file(meta)? else { return Ok(false) };
    Ok(!matches!(open::read_footer(&file, meta.size)?, Err(BadFooter::Absent)))
}

/// Visits a table's entries for as long as `visit` returns true.
fn scan(
    store: &Store,
    meta: &TableMeta,
    mut visit: impl FnMut(&Source<'_>) -> Result<bool>,
) -> Result<()> {
    let tables = [Arc::new(meta.clone())];
    let mut scope = Scope::until(&[]);
    let mut source = Source::of_tables(store, &tables, LARGEST_READ);
    let mut has_entry = source.seek(&[], &mut scope)?;
    while has_entry && visit(&source)? {
        has_entry = source.next_version(&mut scope)?;
    }
    Ok(())
}

/// Whether a table without a footer only repeats what is elsewhere, as the output of an interrupted
/// flush or compaction does. If not, it is a live table that was cut.
fn is_redundant(store: &Store, view: &View, meta: &TableMeta) -> Result<bool> {
    let mut is_redundant = true;
    let mut sampled = 0;
    scan(store, meta, |entry| {
        let elsewhere = view.newest(store, entry.key())?;
        is_redundant = elsewhere
            .is_some_and(|version| version.trailer.sequence() >= entry.trailer().sequence());
        sampled += 1;
        Ok(is_redundant && sampled < SAMPLED_ENTRIES)
    })?;
    Ok(is_redundant)
}

/// Reads a whole table for what a manifest would say of it. `None` if nothing survives.
fn survey(store: &Store, meta: &TableMeta) -> Result<Option<TableMeta>> {
    let mut bounds = Bounds::default();
    scan(store, meta, |entry| {
        bounds.add(entry.key(), entry.trailer());
        Ok(true)
    })?;
    for tombstone in store.table(meta)?.tombstones.fragments() {
        bounds.add_tombstone(tombstone);
    }
    Ok(bounds.describe(meta.clone()))
}

/// With no manifest at all this reads the whole database, so it uses every core.
fn survey_all(store: &Store, tables: &[TableMeta]) -> Result<Vec<Arc<TableMeta>>> {
    let threads = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(tables.len());
    let survey_share = |share: usize| -> Result<Vec<Arc<TableMeta>>> {
        let own = tables.iter().skip(share).step_by(threads);
        own.filter_map(|meta| survey(store, meta).transpose())
            .map(|table| table.map(Arc::new))
            .collect()
    };
    thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads).map(|share| scope.spawn(move || survey_share(share))).collect();
        let mut surveyed = Vec::new();
        for worker in workers {
            surveyed
                .extend(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(surveyed)
    })
}
