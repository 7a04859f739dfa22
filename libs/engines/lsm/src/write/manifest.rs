//! Encodes a manifest that lists a set of tables.

use crate::checksum::checksum;
use crate::coding::{put_bytes, put_varint};
use crate::edit::{field, tag};
use crate::engine::Engine;
use crate::family::{Families, Family, unprefixed};
use crate::key::{COMPARER, InternalKey};
use crate::log::file::{BLOCK_SIZE, LEGACY_HEADER};
use crate::manifest::ManifestNotes;
use crate::table::meta::{BLOB_FOOTER_LENGTH, BLOB_HEADER_LENGTH, BlobMeta, TableMeta};

pub(super) struct NewManifest<'a> {
    pub engine: Engine,
    pub tables: &'a [TableMeta],
    pub first_log: u64,
    pub next_file_number: u64,
    pub last_sequence: u64,
    /// Only RocksDB has the rest.
    pub families: &'a Families,
    pub blob_files: &'a [&'a BlobMeta],
    pub notes: ManifestNotes,
}

impl NewManifest<'_> {
    /// A snapshot and one edit, as the engines start each manifest.
    pub fn encode(&self) -> Vec<u8> {
        let mut edits: Vec<Vec<u8>> = Vec::new();
        let mut last = self.counters();
        if self.engine == Engine::RocksDb {
            if let Some(id) = &self.notes.database_id {
                edits.push(with_bytes(tag::DATABASE_ID, id));
            }
            let mut families: Vec<&Family> = self.families.all.iter().collect();
            families.sort_by_key(|family| family.id);
            edits.extend(families.into_iter().flat_map(|family| self.family_edits(family)));
            put_numbers(&mut last, &[tag::HIGHEST_FAMILY, self.families.highest_id.into()]);
            put_numbers(&mut last, &[tag::OLDEST_KEPT_LOG, self.notes.oldest_kept_log]);
        } else {
            let mut snapshot = with_bytes(tag::COMPARER, COMPARER.as_bytes());
            snapshot.extend(self.counters());
            self.tables.iter().for_each(|table| self.put_table(&mut snapshot, table));
            edits.push(snapshot);
        }
        let mut file = Vec::new();
        edits.iter().chain([&last]).for_each(|edit| put_record(&mut file, edit));
        file
    }

    fn counters(&self) -> Vec<u8> {
        let mut edit = Vec::new();
        put_numbers(&mut edit, &[tag::LOG_NUMBER, self.first_log]);
        put_numbers(&mut edit, &[tag::NEXT_FILE_NUMBER, self.next_file_number]);
        put_numbers(&mut edit, &[tag::LAST_SEQUENCE, self.last_sequence]);
        edit
    }

    /// One that adds the family, and one with its files.
    fn family_edits(&self, family: &Family) -> [Vec<u8>; 2] {
        let (mut addition, mut files) =
            (with_bytes(tag::COMPARER, COMPARER.as_bytes()), Vec::new());
        if family.id != 0 {
            put_numbers(&mut addition, &[tag::FAMILY, family.id.into()]);
            addition.extend(with_bytes(tag::NEW_FAMILY, &family.name));
        }
        put_numbers(&mut files, &[tag::FAMILY, family.id.into(), tag::LOG_NUMBER, self.first_log]);
        for table in self.tables.iter().filter(|table| table.family_id == family.id) {
            self.put_table(&mut files, table);
        }
        for blobs in self.blob_files.iter().filter(|blobs| blobs.file.family_id == family.id) {
            put_blob_file(&mut files, blobs);
        }
        [addition, files]
    }

    fn put_table(&self, edit: &mut Vec<u8>, table: &TableMeta) {
        let tag = if table.needs_compaction || self.engine == Engine::RocksDb {
            tag::NEW_TABLE_WITH_FIELDS
        } else if self.engine == Engine::Pebble {
            tag::NEW_TABLE_WITH_SEQUENCES
        } else {
            tag::NEW_TABLE
        };
        put_numbers(edit, &[tag, table.level.into(), table.number, table.size]);
        for key in [&table.smallest, &table.largest] {
            put_bytes(
                edit,
                &InternalKey::new(unprefixed(table.prefix, &key.user), key.trailer).encode(),
            );
        }
        if tag != tag::NEW_TABLE {
            put_numbers(edit, &[table.smallest_sequence, table.largest_sequence]);
        }
        if tag == tag::NEW_TABLE_WITH_FIELDS {
            put_fields(edit, table);
        }
    }
}

fn put_fields(edit: &mut Vec<u8>, table: &TableMeta) {
    if table.needs_compaction {
        edit.extend(with_bytes(field::NEEDS_COMPACTION, &[1]));
    }
    if let Some(number) = table.oldest_blob_file {
        let mut encoded = Vec::new();
        put_varint(&mut encoded, number);
        edit.extend(with_bytes(field::OLDEST_BLOB_FILE, &encoded));
    }
    if let Some(id) = &table.unique_id {
        edit.extend(with_bytes(field::UNIQUE_ID, id));
    }
    edit.extend(&table.other_fields);
    put_varint(edit, field::END);
}

fn put_blob_file(edit: &mut Vec<u8>, blobs: &BlobMeta) {
    let BlobMeta { file, count, garbage_count, garbage_bytes, checksum } = blobs;
    let bytes = file.size - BLOB_HEADER_LENGTH - BLOB_FOOTER_LENGTH;
    put_numbers(edit, &[tag::NEW_BLOB_FILE, file.number, *count, bytes]);
    checksum.iter().for_each(|part| put_bytes(edit, part));
    put_varint(edit, field::END_OF_BLOB_FILE);
    if *garbage_count > 0 {
        put_numbers(edit, &[tag::BLOB_GARBAGE, file.number, *garbage_count, *garbage_bytes]);
        put_varint(edit, field::END_OF_BLOB_FILE);
    }
}

fn put_numbers(edit: &mut Vec<u8>, numbers: &[u64]) {
    numbers.iter().for_each(|number| put_varint(edit, *number));
}

fn with_bytes(tag: u64, bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    put_varint(&mut encoded, tag);
    put_bytes(&mut encoded, bytes);
    encoded
}

/// Appends a record as chunks, none of which crosses a block.
fn put_record(file: &mut Vec<u8>, mut payload: &[u8]) {
    let mut is_first = true;
    while !payload.is_empty() {
        if BLOCK_SIZE - file.len() % BLOCK_SIZE < LEGACY_HEADER {
            file.resize(file.len().next_multiple_of(BLOCK_SIZE), 0);
        }
        let room = BLOCK_SIZE - file.len() % BLOCK_SIZE - LEGACY_HEADER;
        let (piece, rest) = payload.split_at(payload.len().min(room));
        let kind = match (is_first, rest.is_empty()) {
            (true, true) => 1,
            (true, false) => 2,
            (false, false) => 3,
            (false, true) => 4,
        };
        put_chunk(file, kind, piece);
        payload = rest;
        is_first = false;
    }
}

fn put_chunk(file: &mut Vec<u8>, kind: u8, piece: &[u8]) {
    let covered = [&[kind], piece].concat();
    file.extend(checksum(&covered).to_le_bytes());
    file.extend((piece.len() as u16).to_le_bytes());
    file.extend(covered);
}
