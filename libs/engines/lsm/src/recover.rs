//! Decides which tables and logs make up the database: by the manifest if the files agree with it,
//! and otherwise by the files themselves.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::thread;

use reknit_kv::KeyRange;

use crate::blob::Reference;
use crate::damage::DamageKind;
use crate::directory::{self, Listing, TableFile};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::family_list;
use crate::identity::Identity;
use crate::key::{MAX_SEQUENCE, kind};
use crate::log::replay::{Logs, Replay};
use crate::manifest::Manifest;
use crate::rocks_options::RocksOptions;
use crate::source::scan_table;
use crate::table::footer::{BadFooter, read_footer};
use crate::table::meta::{BlobMeta, Bounds, TableMeta};
use crate::table::store::Store;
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
    options: &RocksOptions,
    replay: Replay,
) -> Result<View> {
    let recovery = Recovery::begin(store, listing, identity, options)?;
    let mut logs = Logs::read(store, listing, recovery.manifest.first_log)?;
    if store.engine == Engine::RocksDb {
        logs.excuse_torn_ends(recovery.manifest.last_sequence, recovery.newest_named_log());
    }
    if logs.has_unknown_family {
        return Err(Error::NamelessFamily);
    }
    if recovery.manifest.broken_at.is_some() || recovery.is_manifest_behind(&logs)? {
        if options.has_few_levels {
            return Err(Error::Unsupported("fewer than 7 levels, and a damaged manifest".into()));
        }
        recovery.rebuild(logs, replay)
    } else {
        recovery.follow_manifest(logs, replay)
    }
}

/// Gives `store` its column families, and goes no further.
pub(crate) fn find_families(
    store: &Store,
    listing: &Listing,
    identity: &Identity,
    options: &RocksOptions,
) -> Result<()> {
    Recovery::begin(store, listing, identity, options).map(drop)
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
    fn begin(
        store: &'a Store,
        listing: &'a Listing,
        identity: &Identity,
        options: &RocksOptions,
    ) -> Result<Self> {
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
        if store.engine == Engine::RocksDb {
            let families = family_list::find(store, listing, &options.families, &mut manifest)?;
            manifest.apply_families(store.families.get_or_init(|| families));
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
            if let Some(meta) = unlisted_meta(self.store, number, file)?
                && has_footer(self.store, &meta)?
            {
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

    /// The first log of the column family that was flushed last.
    fn newest_named_log(&self) -> u64 {
        self.manifest.families.values().map(|family| family.first_log).max().unwrap_or(0)
    }

    fn misses_first_log(&self, logs: &Logs) -> bool {
        let first_log = self.manifest.first_log;
        let lacks = |numbers: Range<u64>| self.listing.logs.range(numbers).next().is_none();
        if self.store.engine == Engine::LevelDb {
            // A manual compaction replaces an empty log, and does not tell the manifest.
            let may_be_replaced = !lacks(first_log..u64::MAX) && !self.starts_late(logs);
            return first_log > 0 && lacks(first_log..first_log + 1) && !may_be_replaced;
        }
        if self.store.engine == Engine::RocksDb {
            let newest = self.newest_named_log();
            let notes_deletions = self.manifest.notes.oldest_kept_log > 0;
            let lacks_newest = lacks(newest..u64::MAX);
            if !notes_deletions || lacks_newest && newest > self.manifest.number {
                return lacks_newest;
            }
        }
        // Pebble opens by numbering a log, then writing a manifest, a log and its options, in that
        // order. Version 2 gives that log a second, later number, as RocksDB does.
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
        // RocksDB lets a client write past the log, so there a gap alone proves nothing.
        let gaps_count =
            self.store.engine != Engine::RocksDb || self.is_stand_in || self.manifest.is_torn;
        self.misses_first_log(logs) || gaps_count && (self.starts_late(logs) || logs.has_gap())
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
        let Manifest { blob_files, notes, .. } = self.manifest;
        for blobs in blob_files.values() {
            if !self.listing.blob_files.contains_key(&blobs.file.number) {
                self.store.file(&blobs.file)?;
            }
        }
        let (runs, blob_files) = (Run::pack(tables), Arc::new(blob_files));
        Ok(View { runs, unflushed, last_sequence, has_lost_levels: false, blob_files, notes })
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
            let bare = TableMeta::unlisted(number, file);
            match unlisted_meta(store, number, file)? {
                Some(meta) if has_footer(store, &meta)? => finished.push(meta),
                Some(meta) => unfinished.push(meta),
                // Its keys may be those of any column family.
                None if store.family_of(&bare)?.is_none() => {
                    store.note(&bare, DamageKind::CutTable, 0, Some(KeyRange::ALL));
                }
                None => {}
            }
        }
        let mut tables = Vec::new();
        for table in survey_all(store, &finished)? {
            // A compaction finishes its tables before the blob file that they refer to.
            if store.has_finished_blob_files(&table)? {
                tables.push(table);
            } else {
                unfinished.push((*table).clone());
            }
        }
        self.note_lost_files(&tables, &logs);

        let present = self.manifest.tables.values().filter(|table| self.is_present(table));
        let listed: Vec<_> =
            present.map(|table| Arc::new(TableMeta { level: 0, ..table.clone() })).collect();
        open_suspect_tables(store, self.listing, &listed)?;
        tables.extend(listed);

        // LevelDB's manifest has no sequence numbers for a table, but its own covers them all.
        let mut flushed: BTreeMap<Option<u8>, u64> = BTreeMap::new();
        for table in tables.iter().filter(|table| table.largest_sequence < MAX_SEQUENCE) {
            let highest = flushed.entry(table.prefix).or_default();
            *highest = table.largest_sequence.max(*highest);
        }
        let last_sequence = self.manifest.last_sequence.max(logs.last_sequence());
        let last_sequence = flushed.values().copied().fold(last_sequence, u64::max);
        logs.drop_stale(&flushed);
        let mut view = View {
            runs: Run::pack(tables.clone()),
            unflushed: logs.replay(&store.damage, replay),
            last_sequence,
            has_lost_levels: true,
            blob_files: Arc::default(),
            notes: self.manifest.notes.clone(),
        };

        for meta in unfinished {
            if is_redundant(store, &view, &meta)? {
                store.damage.forget(&meta.name());
            } else if let Some(table) = survey(store, &meta)? {
                view.last_sequence = view.last_sequence.max(table.largest_sequence);
                tables.push(Arc::new(table));
            }
        }
        view.blob_files = Arc::new(survey_blob_files(store, &tables)?);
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
            let Some(stray) = unlisted_meta(store, *number, *file)? else { continue };
            let found = survey(&store.scratch(), &stray)?;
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
        if let Some(meta) = unlisted_meta(store, *number, *file)?
            && has_footer(store, &meta)?
        {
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

/// `None` for a table of RocksDB's whose family is dropped, or cannot be read.
fn unlisted_meta(store: &Store, number: u64, file: TableFile) -> Result<Option<TableMeta>> {
    let mut meta = TableMeta::unlisted(number, file);
    if store.engine != Engine::RocksDb {
        return Ok(Some(meta));
    }
    let Some((id, _)) = store.family_of(&meta)? else { return Ok(None) };
    meta.family_id = id;
    Ok(if meta.enter_family(store.families()) { Some(meta) } else { None })
}

/// All that `tables` refer to. How much of each is garbage is not known, and none is assumed.
fn survey_blob_files(store: &Store, tables: &[Arc<TableMeta>]) -> Result<BTreeMap<u64, BlobMeta>> {
    let mut blob_files = BTreeMap::new();
    for table in tables {
        for number in store.blob_files_of(table)? {
            if let Entry::Vacant(place) = blob_files.entry(number) {
                place.insert(store.survey_blob_file(number, table)?);
            }
        }
    }
    Ok(blob_files)
}

fn has_footer(store: &Store, meta: &TableMeta) -> Result<bool> {
    let Some(file) = store.file(meta)? else { return Ok(false) };
    Ok(!matches!(read_footer(store.engine, &file, meta.size)?, Err(BadFooter::Absent)))
}

/// Whether a table without a footer only repeats what is elsewhere, as the output of an interrupted
/// flush or compaction does. If not, it is a live table that was cut.
fn is_redundant(store: &Store, view: &View, meta: &TableMeta) -> Result<bool> {
    let mut is_redundant = true;
    let mut sampled = 0;
    scan_table(store, meta, |entry| {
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
    scan_table(store, meta, |entry| {
        bounds.add(entry.key(), entry.trailer());
        if entry.trailer().kind() == kind::BLOB {
            bounds.add_blob_file(Reference::decode(entry.value())?.file);
        }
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
