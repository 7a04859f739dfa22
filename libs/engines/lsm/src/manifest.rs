//! The manifest: a log of edits to the set of live tables.

use std::collections::{BTreeMap, BTreeSet};

use crate::directory::{self, Listing};
use crate::edit::Edit;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::family::{Families, Family};
use crate::key::COMPARER;
use crate::log::file::LogFile;
use crate::log::records::{Event, Records};
use crate::table::meta::{BlobMeta, TableMeta};
use crate::table::store::Store;

/// The sum of a manifest's readable edits.
#[derive(Debug, Default)]
pub(crate) struct Manifest {
    pub number: u64,
    /// Logs with a lower number are flushed.
    pub first_log: u64,
    pub last_sequence: u64,
    pub tables: BTreeMap<u64, TableMeta>,
    /// Tables that an edit deleted, but whose files are still there.
    pub obsolete: BTreeSet<u64>,
    /// Where an edit is lost, other than in a torn tail.
    pub broken_at: Option<u64>,
    pub is_torn: bool,
    pub edits: u64,
    /// By id. To an engine without column families, all is of family 0.
    pub families: BTreeMap<u32, Family>,
    pub dropped_families: BTreeMap<u32, Vec<u8>>,
    pub highest_family: u32,
    pub blob_files: BTreeMap<u64, BlobMeta>,
    pub notes: ManifestNotes,
}

/// What a new manifest of RocksDB's takes over from the old one, besides files and families.
#[derive(Clone, Debug, Default)]
pub(crate) struct ManifestNotes {
    pub database_id: Option<Vec<u8>>,
    /// 0 before RocksDB 7, which deletes logs without noting it.
    pub oldest_kept_log: u64,
}

impl Manifest {
    /// `None` if the file is absent.
    pub fn read(store: &Store, number: u64, listing: &Listing) -> Result<Option<Self>> {
        let (name, engine) = (directory::manifest_name(number), store.engine);
        let Some(file) = LogFile::open(&store.disk, &store.dir.join(&name), engine, number, false)?
        else {
            return Ok(None);
        };
        let mut manifest = Self { number, ..Self::default() };
        // RocksDB's snapshot has several edits, and only the one after it numbers the next file.
        let (mut has_snapshot, mut is_usable) = (false, engine != Engine::RocksDb);
        let mut group: Vec<Edit> = Vec::new();
        let mut records = Records::new(&file, usize::MAX);
        while let Some(event) = records.next()? {
            let (offset, edit) = match event {
                Event::Record(record) => (record.offset, Edit::decode(engine, records.payload())),
                Event::Break { offset } => (offset, None),
            };
            let Some(edit) = edit else {
                manifest.broken_at = manifest.broken_at.or(Some(offset));
                continue;
            };
            has_snapshot |= edit.comparer.is_some();
            is_usable |= edit.has_next_file_number;
            let ends_group = edit.rest_of_group == 0;
            group.push(edit);
            if ends_group {
                group.drain(..).try_for_each(|edit| manifest.apply(edit, listing))?;
            }
        }
        if !has_snapshot || !is_usable {
            manifest.broken_at = Some(0);
        }
        manifest.is_torn = records.torn_at().is_some() || !group.is_empty();
        // RocksDB does not open if the last record has wrong bytes.
        if let Some(offset) =
            records.torn_at().filter(|_| engine == Engine::RocksDb && records.is_garbled())
        {
            manifest.broken_at = manifest.broken_at.or(Some(offset));
        }
        let first_logs = manifest.families.values().map(|family| family.first_log);
        manifest.first_log = first_logs.min().unwrap_or(0).max(manifest.notes.oldest_kept_log);
        for flip in file.flips() {
            store.damage.note_flip(&name, flip);
        }
        Ok(Some(manifest))
    }

    fn apply(&mut self, edit: Edit, listing: &Listing) -> Result<()> {
        if let Some(feature) = edit.unsupported {
            return Err(Error::Unsupported(feature));
        }
        if let Some(comparer) = edit.comparer.as_ref().filter(|comparer| *comparer != COMPARER) {
            return Err(Error::Unsupported(format!("the comparer {comparer:?}")));
        }
        self.edits += 1;
        self.last_sequence = edit.last_sequence.unwrap_or(self.last_sequence);
        self.highest_family = self.highest_family.max(edit.highest_family).max(edit.family);
        self.notes.oldest_kept_log = self.notes.oldest_kept_log.max(edit.oldest_kept_log);
        self.notes.database_id = edit.database_id.or(self.notes.database_id.take());

        let (id, mut deleted) = (edit.family, edit.deleted);
        let family = self.families.entry(id).or_insert(Family { id, ..Family::default() });
        family.first_log = family.first_log.max(edit.first_log.unwrap_or(0));
        if let Some(name) = edit.new_family {
            family.name = name;
        }
        if edit.drops_family {
            self.dropped_families.extend(self.families.remove(&id).map(|own| (id, own.name)));
            let own = self.tables.values().filter(|table| table.family_id == id);
            deleted.extend(own.map(|table| table.number));
        }
        for number in deleted {
            self.tables.remove(&number);
            if listing.tables.contains_key(&number) {
                self.obsolete.insert(number);
            }
        }
        // A table that moves to another level is deleted and added in one edit.
        for table in edit.added {
            self.obsolete.remove(&table.number);
            self.tables.insert(table.number, TableMeta { family_id: id, ..table });
        }
        for mut blobs in edit.blob_files {
            blobs.file.family_id = id;
            self.blob_files.insert(blobs.file.number, blobs);
        }
        for garbage in edit.garbage {
            let Some(blobs) = self.blob_files.get_mut(&garbage.file) else { continue };
            blobs.garbage_count = blobs.garbage_count.saturating_add(garbage.count);
            blobs.garbage_bytes = blobs.garbage_bytes.saturating_add(garbage.bytes);
            if blobs.garbage_count >= blobs.count {
                self.blob_files.remove(&garbage.file);
            }
        }
        Ok(())
    }

    /// Gives each file's keys their prefix, and drops the blob files that are out of use. No edit
    /// deletes one: it ends when it is older than all that its family's tables refer to.
    pub fn apply_families(&mut self, families: &Families) {
        let mut oldest: BTreeMap<u32, u64> = BTreeMap::new();
        self.tables.retain(|_, table| {
            if let Some(number) = table.oldest_blob_file {
                let own = oldest.entry(table.family_id).or_insert(number);
                *own = number.min(*own);
            }
            table.enter_family(families)
        });
        self.blob_files.retain(|number, blobs| {
            oldest.get(&blobs.file.family_id).is_some_and(|oldest| oldest <= number)
                && blobs.file.enter_family(families)
        });
    }
}
