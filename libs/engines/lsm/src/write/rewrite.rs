//! A sound set of files with the keys and values that a database shows, and a patch over them.
//!
//! Sound tables stay as they are. What survives of a damaged one goes to a new table in its place,
//! the logs go to level 0, and the patch above them. One new manifest lists it all, so the engine
//! sees either the old database or the new one.
//!
//! A damaged blob file goes too. Each table that refers to it is written anew, with the values in it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use reknit_kv::{CancellationToken, KeyRange};

use super::layer::Layer;
use super::manifest::NewManifest;
use super::table::TableWriter;
use crate::blob::Reference;
use crate::damage::{Damage, DamageKind};
use crate::database::Database;
use crate::directory::{self, CURRENT, FORMAT_MARKER, Listing, MANIFEST_MARKER};
use crate::engine::Engine;
use crate::error::{At, Error, Result};
use crate::identity::LEGACY_FORMAT;
use crate::key::{COMPARER, Trailer, kind};
use crate::source::Source;
use crate::table::meta::{BlobMeta, TableMeta};
use crate::view::{Run, View};

/// Pebble's deepest. LevelDB takes any.
const BOTTOM_LEVEL: u8 = 6;
const MERGED_TABLE_BYTES: u64 = 32 << 20;
/// Keys to merge between two looks at the cancellation token, each of which takes a mutex.
const KEYS_PER_POLL: u64 = 4096;
/// A generous size for a table's entry in the manifest, and for all the small files together.
const MANIFEST_ENTRY_BYTES: u64 = 512;
const SMALL_FILES_BYTES: u64 = 1 << 20;
/// What an entry takes in a table beyond its size in a WAL: its trailer, longer lengths, and its
/// share of the restart points and the Bloom filter.
const ROW_OVERHEAD_BYTES: u64 = 16;

/// The plan for the new files. Making it writes nothing.
pub struct Rewrite {
    database: Database,
    listing: Listing,
    patch: Layer,
    /// The tables that stay.
    sound: Vec<TableMeta>,
    /// The tables that are written anew.
    replaced: Vec<Arc<TableMeta>>,
    /// The blob files that stay, by number.
    sound_blob_files: BTreeSet<u64>,
    damage: Vec<Damage>,
}

impl Rewrite {
    /// `damage` must have all that is wrong with each file that it names.
    pub fn plan(database: &Database, patch: &Layer, damage: &[Damage]) -> Result<Self, Error> {
        let damaged: BTreeSet<&str> = damage.iter().map(|damage| damage.file.as_str()).collect();
        let (sound_blob_files, damaged_blob_files): (Vec<&BlobMeta>, Vec<&BlobMeta>) = database
            .view
            .blob_files
            .values()
            .partition(|own| !damaged.contains(own.file.name().as_str()));
        let needs_damaged_blobs = |table: &TableMeta| -> Result<bool> {
            let mut numbers = damaged_blob_files.iter().map(|blobs| &blobs.file);
            let oldest = table.oldest_blob_file.unwrap_or(u64::MAX);
            if !numbers.clone().any(|file| file.prefix == table.prefix && file.number >= oldest) {
                return Ok(false);
            }
            let needed = database.store.blob_files_of(table)?;
            Ok(numbers.any(|file| needed.contains(&file.number)))
        };
        let mut tables: Vec<_> = database.view.tables().cloned().collect();
        // Taken in this order, the most tables fit side by side in the bottom level.
        tables.sort_by(|a, b| a.largest.cmp(&b.largest));
        let mut sound: Vec<TableMeta> = Vec::new();
        let mut replaced = Vec::new();
        for table in tables {
            let fits_bottom =
                sound.last().is_none_or(|last| last.ends_before(&table.smallest.user));
            let is_damaged =
                damaged.contains(table.name().as_str()) || needs_damaged_blobs(&table)?;
            match (is_damaged, database.view.has_lost_levels) {
                (false, false) => sound.push((*table).clone()),
                (false, true) if fits_bottom => {
                    sound.push(TableMeta { level: BOTTOM_LEVEL, ..(*table).clone() });
                }
                _ => replaced.push(table),
            }
        }
        let rewrite = Self {
            listing: Listing::read(&database.store.dir)?,
            database: database.clone(),
            patch: patch.clone(),
            sound,
            replaced,
            sound_blob_files: sound_blob_files.iter().map(|blobs| blobs.file.number).collect(),
            damage: damage.to_vec(),
        };
        rewrite.ensure_no_more_damage()?;
        Ok(rewrite)
    }

    /// The database's directory.
    pub fn folder(&self) -> &Path {
        &self.database.store.dir
    }

    /// About how much space the new files take, and rather more than less.
    pub fn bytes(&self) -> u64 {
        if self.is_idle() {
            return 0;
        }
        let present =
            self.replaced.iter().filter_map(|table| self.listing.tables.get(&table.number));
        let replaced_blobs = self
            .listing
            .blob_files
            .iter()
            .filter(|(number, _)| !self.sound_blob_files.contains(number));
        let tables: u64 =
            present.map(|file| file.size).chain(replaced_blobs.map(|(_, size)| *size)).sum();
        let unflushed = &self.database.view.unflushed;
        let mut logs = 0;
        for segment in &unflushed.segments {
            logs += segment.approximate_size(&[], &[]) + segment.entry_count() * ROW_OVERHEAD_BYTES;
        }
        for tombstone in unflushed.tombstones.fragments() {
            logs += (tombstone.start.len() + tombstone.end.len()) as u64 + ROW_OVERHEAD_BYTES;
        }
        let manifest = (self.sound.len() + self.replaced.len()) as u64 * MANIFEST_ENTRY_BYTES;
        // The extra quarter covers the index, and a filter for a table that had none.
        (tables + logs) / 4 * 5 + self.patch.bytes() + manifest + SMALL_FILES_BYTES
    }

    /// Whether the files have changed since the database was opened.
    pub fn is_outdated(&self) -> bool {
        self.database.fingerprint() != self.database.opened_fingerprint
    }

    /// Whether the engine's files can stay as they are.
    fn is_idle(&self) -> bool {
        self.damage.is_empty() && self.patch.tables.is_empty()
    }

    /// The files of the database that have no place in the new one.
    pub fn replaced_files(&self) -> BTreeSet<String> {
        if self.is_idle() {
            return BTreeSet::new();
        }
        let blob_files = self.blob_files().map(|blobs| &blobs.file);
        let tables: BTreeSet<String> =
            self.sound.iter().chain(blob_files).map(TableMeta::name).collect();
        let has_decoy_current = self.database.identity.format != LEGACY_FORMAT;
        let stays = |name: &String| {
            tables.contains(name)
                || name.starts_with(FORMAT_MARKER)
                || name.starts_with("OPTIONS") && !self.has_bad_options()
                || name == CURRENT && has_decoy_current
        };
        self.listing.sizes.keys().filter(|name| !stays(name)).cloned().collect()
    }

    /// Writes the new files to an empty `folder`, and syncs none.
    pub fn write(&self, folder: &Path, cancel: &CancellationToken) -> Result<(), Error> {
        if self.is_idle() {
            return Ok(());
        }
        let mut tables = self.sound.clone();
        let mut newest = View::default();
        if self.database.view.has_lost_levels {
            tables.extend(self.merge_upper_levels(folder, cancel)?);
        } else {
            for table in self.replaced.iter().take_while(|_| !cancel.is_cancelled()) {
                tables.extend(self.copy_table(table, folder)?);
            }
            newest.unflushed = self.database.view.unflushed.clone();
        }
        if self.database.engine() == Engine::RocksDb {
            // It stalls all writes while a family has a few dozen tables in level 0.
            newest.runs = Run::pack(self.patch.tables.clone());
        } else {
            tables.extend(self.copy_patch(folder, cancel)?);
        }
        for range in self.database.families().ranges() {
            tables.extend(self.flush(&newest, &range, folder)?);
        }
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        self.ensure_no_more_damage()?;
        self.write_manifest(folder, &tables)
    }

    fn blob_files(&self) -> impl Iterator<Item = &BlobMeta> {
        self.sound_blob_files.iter().map(|number| &self.database.view.blob_files[number])
    }

    fn copy_patch(&self, folder: &Path, cancel: &CancellationToken) -> Result<Vec<TableMeta>> {
        let mut tables = Vec::new();
        for table in self.patch.tables.iter().take_while(|_| !cancel.is_cancelled()) {
            let source = table.folder.as_deref().unwrap_or(folder).join(table.name());
            let target = folder.join(table.name());
            fs::copy(source, &target).at(&target)?;
            tables.push((**table).clone());
        }
        Ok(tables)
    }

    fn has_bad_options(&self) -> bool {
        self.damage.iter().any(|damage| damage.kind == DamageKind::BadOptions)
    }

    /// The patch makes up only for the losses that were known when it was made.
    fn ensure_no_more_damage(&self) -> Result<()> {
        let place = |damage: &Damage| (damage.file.clone(), damage.offset, damage.kind);
        let known: BTreeSet<_> = self.damage.iter().map(place).collect();
        let mut met = self.database.damage().into_iter();
        match met.find(|damage| damage.lost.is_some() && !known.contains(&place(damage))) {
            Some(damage) if !self.is_idle() => Err(Error::MoreDamage(damage.file)),
            _ => Ok(()),
        }
    }

    fn copy_table(&self, table: &Arc<TableMeta>, folder: &Path) -> Result<Option<TableMeta>> {
        let view = View { runs: Run::pack(vec![table.clone()]), ..View::default() };
        let mut writer = TableWriter::create(&self.database, folder, table.level)?;
        self.copy_entries(&view, &KeyRange::ALL, &mut writer)?;
        let copy = writer.finish(self.database.store.table(table)?.tombstones.fragments())?;
        // Pebble and RocksDB order level 0 by these.
        let TableMeta { smallest_sequence, largest_sequence, .. } = **table;
        Ok(copy.map(|copy| TableMeta { smallest_sequence, largest_sequence, ..copy }))
    }

    /// Writes all that `view` has in `range` as one table of level 0.
    fn flush(&self, view: &View, range: &KeyRange, folder: &Path) -> Result<Option<TableMeta>> {
        let mut writer = TableWriter::create(&self.database, folder, 0)?;
        self.copy_entries(view, range, &mut writer)?;
        let mut tombstones = view.unflushed.tombstones.fragments().to_vec();
        tombstones.retain(|tombstone| range.contains(&tombstone.start));
        writer.finish(&tombstones)
    }

    /// Deletions are copied too, since they hide what lies in lower levels.
    fn copy_entries(&self, view: &View, range: &KeyRange, writer: &mut TableWriter) -> Result<()> {
        let mut merge = view.merge(&self.database.store, &range.from, &range.to);
        merge.seek(&range.from)?;
        while let Some(newest) = merge.newest() {
            self.copy_entry(newest, newest.trailer(), writer)?;
            merge.next_key()?;
        }
        Ok(())
    }

    /// A value leaves a blob file that does not stay. If it is lost, a deletion keeps an older one
    /// hidden.
    fn copy_entry(
        &self,
        entry: &Source<'_>,
        trailer: Trailer,
        writer: &mut TableWriter,
    ) -> Result<()> {
        let (key, value) = (entry.key(), entry.value());
        if trailer.kind() != kind::BLOB
            || self.sound_blob_files.contains(&Reference::decode(value)?.file)
        {
            return writer.add(key, trailer, value);
        }
        let mut blob = Vec::new();
        if self.database.store.read_blob(key, value, &mut blob)? {
            writer.add(key, Trailer::new(trailer.sequence(), kind::SET), &blob)
        } else {
            writer.add(key, Trailer::new(trailer.sequence(), kind::DELETE), &[])
        }
    }

    /// Writes all that the bottom level alone would show wrongly, as one level above it.
    ///
    /// The engines trust a higher level to be newer. Sequence numbers cannot order whole tables
    /// that way, since each holds writes of many ages.
    fn merge_upper_levels(
        &self,
        folder: &Path,
        cancel: &CancellationToken,
    ) -> Result<Vec<TableMeta>> {
        let Database { store, view, .. } = &self.database;
        let bottom: BTreeSet<u64> = self.sound.iter().map(|table| table.number).collect();
        let runs = Run::pack(self.sound.iter().cloned().map(Arc::new).collect());
        let (bottom_view, sequence) = (View { runs, ..View::default() }, view.last_sequence + 1);
        let create = || TableWriter::create(&self.database, folder, BOTTOM_LEVEL - 1);
        let mut tables = Vec::new();
        let mut writer = create()?;
        let mut merge = view.merge(store, &[], &[]);
        merge.seek(&[])?;
        for keys in 0_u64.. {
            if keys.is_multiple_of(KEYS_PER_POLL) && cancel.is_cancelled() {
                return Err(Error::Cancelled);
            }
            let is_covered = merge.is_covered();
            let Some(newest) = merge.newest() else { break };
            if writer.size() >= MERGED_TABLE_BYTES || !writer.accepts(newest.key()) {
                tables.extend(std::mem::replace(&mut writer, create()?).finish(&[])?);
            }
            let is_blob = newest.trailer().kind() == kind::BLOB;
            // RocksDB counts a blob as garbage once for each reference that it drops, so there must
            // not be two.
            let is_in_bottom = bottom.contains(&newest.file())
                || is_blob
                    && bottom_view
                        .newest(store, newest.key())?
                        .is_some_and(|own| own.value == newest.value());
            if is_covered || !is_in_bottom && !newest.trailer().is_value()? {
                writer.add(newest.key(), Trailer::new(sequence, kind::DELETE), &[])?;
            } else if !is_in_bottom {
                let kind = if is_blob { kind::BLOB } else { kind::SET };
                self.copy_entry(newest, Trailer::new(sequence, kind), &mut writer)?;
            }
            merge.next_key()?;
        }
        tables.extend(writer.finish(&[])?);
        Ok(tables)
    }

    /// With an empty log, and the files by which the client finds the manifest and knows the engine.
    fn write_manifest(&self, folder: &Path, tables: &[TableMeta]) -> Result<()> {
        let write = |name: &str, contents: &[u8]| {
            let path = folder.join(name);
            fs::write(&path, contents).at(&path)
        };
        let identity = self.database.identity;
        let mut number = self.database.new_file_number();
        let mut first_log = self.database.new_file_number();
        if self.database.has_log_folder {
            // A log here would stop Pebble. None is expected if the manifest is numbered after it.
            std::mem::swap(&mut number, &mut first_log);
        } else {
            write(&directory::log_name(first_log), &[])?;
        }
        let name = directory::manifest_name(number);
        if self.has_bad_options() && identity.engine == Engine::Pebble {
            let options = format!("[Options]\n  comparer={COMPARER}\n  strict_wal_tail=true\n");
            write(&directory::options_name(self.database.new_file_number()), options.as_bytes())?;
        }

        let patch_sequences = self.patch.tables.iter().map(|table| table.largest_sequence);
        let mut notes = self.database.view.notes.clone();
        if notes.oldest_kept_log > 0 || self.database.has_log_folder {
            notes.oldest_kept_log = first_log;
        }
        let manifest = NewManifest {
            families: self.database.families(),
            blob_files: &self.blob_files().collect::<Vec<_>>(),
            notes,
            engine: identity.engine,
            tables,
            first_log,
            next_file_number: self.database.new_file_number(),
            last_sequence: patch_sequences.fold(self.database.view.last_sequence + 1, u64::max),
        };
        write(&name, &manifest.encode())?;

        if identity.format == LEGACY_FORMAT {
            return write(CURRENT, format!("{name}\n").as_bytes());
        }
        if self.listing.format_markers.is_empty() {
            write(&format!("{FORMAT_MARKER}.000001.{:03}", identity.format), &[])?;
        }
        let iteration = self.listing.manifest_markers.keys().next_back().unwrap_or(&0) + 1;
        write(&format!("{MANIFEST_MARKER}.{iteration:06}.{name}"), &[])
    }
}
