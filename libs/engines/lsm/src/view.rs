//! The tables and logs that make up a database, arranged for reading.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::Result;
use crate::key::{self, MAX_SEQUENCE, Trailer, kind};
use crate::log::replay::Unflushed;
use crate::log::spill::GroupReader;
use crate::manifest::ManifestNotes;
use crate::merge::Merge;
use crate::source::{Scope, Source};
use crate::table::lookup;
use crate::table::meta::{BlobMeta, TableMeta};
use crate::table::store::Store;

/// The read buffers of one cursor, which its runs and the segments of large WALs share.
const CURSOR_BUFFERS: usize = 1 << 20;

/// Tables of one level, in key order, that do not overlap.
#[derive(Clone)]
pub(crate) struct Run {
    level: u8,
    tables: Vec<Arc<TableMeta>>,
}

impl Run {
    /// Packs each level into as few runs as its overlaps allow: one, except in level 0.
    pub fn pack(mut tables: Vec<Arc<TableMeta>>) -> Vec<Self> {
        tables.sort_by(|a, b| (a.level, &a.smallest).cmp(&(b.level, &b.smallest)));
        let mut runs: Vec<Self> = Vec::new();
        for table in tables {
            let has_room = |run: &&mut Self| {
                let is_clear = |last: &Arc<TableMeta>| last.ends_before(&table.smallest.user);
                run.level == table.level && run.tables.last().is_some_and(is_clear)
            };
            match runs.iter_mut().find(has_room) {
                Some(run) => run.tables.push(table),
                None => runs.push(Self { level: table.level, tables: vec![table] }),
            }
        }
        runs
    }

    pub fn overlapping(&self, from: &[u8], to: &[u8]) -> &[Arc<TableMeta>] {
        let rest = &self.tables[self.tables.partition_point(|table| table.ends_before(from))..];
        &rest[..rest.partition_point(|table| key::is_before(&table.smallest.user, to))]
    }

    fn containing(&self, key: &[u8]) -> Option<&TableMeta> {
        let table = self.tables.get(self.tables.partition_point(|table| table.ends_before(key)))?;
        if *table.smallest.user <= *key { Some(table) } else { None }
    }
}

/// A version of a key: a value, or a deletion of the key or of a range around it.
pub(crate) struct Version {
    pub trailer: Trailer,
    pub value: Vec<u8>,
    file: u64,
}

#[derive(Default)]
struct Newest(Option<Version>);

impl Newest {
    fn offer(&mut self, file: u64, found: Option<(Trailer, Vec<u8>)>) {
        let Some((trailer, value)) = found else { return };
        let is_older =
            |known: &Version| (known.trailer.sequence(), known.file) < (trailer.sequence(), file);
        if self.0.as_ref().is_none_or(is_older) {
            self.0 = Some(Version { trailer, value, file });
        }
    }

    /// A range deletion hides only what is strictly older, so it loses every tie.
    fn offer_range_deletion(&mut self, sequence: Option<u64>) {
        self.offer(0, sequence.map(|sequence| (Trailer::new(sequence, kind::DELETE), Vec::new())));
    }

    fn is_newer_than(&self, sequence: u64) -> bool {
        self.0.as_ref().is_some_and(|known| known.trailer.sequence() > sequence)
    }
}

#[derive(Clone, Default)]
pub(crate) struct View {
    /// By level.
    pub runs: Vec<Run>,
    pub unflushed: Arc<Unflushed>,
    /// No write has a higher sequence number.
    pub last_sequence: u64,
    /// No manifest says which level a table belongs to.
    pub has_lost_levels: bool,
    pub blob_files: Arc<BTreeMap<u64, BlobMeta>>,
    pub notes: ManifestNotes,
}

impl View {
    pub fn tables(&self) -> impl Iterator<Item = &Arc<TableMeta>> {
        self.runs.iter().flat_map(|run| &run.tables)
    }

    /// Whether `version` is newer than any version of its key that `table` can have held.
    pub fn is_newer(&self, version: &Version, table: &TableMeta) -> bool {
        if version.trailer.sequence() > table.largest_sequence {
            return true;
        }
        // A file that is no table is a log.
        let Some(own) = self.tables().find(|own| own.number == version.file) else {
            return version.file != 0;
        };
        // LevelDB records no sequence numbers, and orders level 0 by the numbers of its files.
        let is_later_flush = table.largest_sequence == MAX_SEQUENCE && own.number > table.number;
        own.number == table.number
            || own.folder.is_some()
            || own.level < table.level
            || own.level == table.level && is_later_flush && !self.has_lost_levels
    }

    pub fn sources<'a>(&'a self, store: &'a Store, from: &[u8], to: &[u8]) -> Vec<Source<'a>> {
        let runs = self.runs.iter().map(|run| run.overlapping(from, to));
        let runs: Vec<_> = runs.filter(|tables| !tables.is_empty()).collect();
        let Unflushed { segments, spill, .. } = &*self.unflushed;
        let buffers = runs.len() + if spill.is_enabled() { segments.len() } else { 0 };
        let largest_read = CURSOR_BUFFERS / buffers.max(1);
        let tables = runs.into_iter().map(|tables| Source::of_tables(store, tables, largest_read));
        let reader = |position| GroupReader::new(spill, segments, position, to, largest_read);
        tables.chain((0..segments.len()).map(reader).map(Source::of_log)).collect()
    }

    pub fn merge<'a>(&'a self, store: &'a Store, from: &[u8], to: &[u8]) -> Merge<'a> {
        let mut scope = Scope::until(to);
        scope.tombstones.add(&self.unflushed.tombstones);
        Merge::new(self.sources(store, from, to), scope)
    }

    pub fn newest(&self, store: &Store, key: &[u8]) -> Result<Option<Version>> {
        let mut newest = Newest::default();
        newest.offer_range_deletion(self.unflushed.tombstones.covering(key));
        for segment in &self.unflushed.segments {
            newest.offer(segment.file_number(), segment.find(key)?);
        }
        let mut level = 0;
        for run in &self.runs {
            if run.level != level && newest.0.is_some() {
                break;
            }
            level = run.level;
            let Some(meta) = run.containing(key) else { continue };
            if newest.is_newer_than(meta.largest_sequence) {
                continue;
            }
            let table = store.table(meta)?;
            newest.offer_range_deletion(table.tombstones.covering(key));
            // A lookup that reaches the deepest level usually ends there, so its filters are idle.
            let is_deepest = level > 0 && self.runs.last().is_some_and(|last| last.level == level);
            let filter = if is_deepest { None } else { store.filter(meta, &table)? };
            let filter = filter.as_deref().unwrap_or_default();
            newest.offer(meta.number, lookup::find(store, meta, table, filter, key)?);
        }
        Ok(newest.0)
    }
}
