//! Encodes a manifest that lists a set of tables.

use crate::checksum::checksum;
use crate::coding::{put_bytes, put_varint};
use crate::engine::Engine;
use crate::key::COMPARER;
use crate::log::file::{BLOCK_SIZE, LEGACY_HEADER};
use crate::manifest::{field, tag};
use crate::table::meta::TableMeta;

pub(super) struct NewManifest<'a> {
    pub engine: Engine,
    pub tables: &'a [TableMeta],
    pub first_log: u64,
    pub next_file_number: u64,
    pub last_sequence: u64,
}

impl NewManifest<'_> {
    /// A snapshot and one edit, as Pebble starts each manifest.
    pub fn encode(&self) -> Vec<u8> {
        let mut snapshot = Vec::new();
        put_varint(&mut snapshot, tag::COMPARER);
        put_bytes(&mut snapshot, COMPARER.as_bytes());
        snapshot.extend(self.counters());
        for table in self.tables {
            self.put_table(&mut snapshot, table);
        }
        let mut file = Vec::new();
        put_record(&mut file, &snapshot);
        put_record(&mut file, &self.counters());
        file
    }

    fn counters(&self) -> Vec<u8> {
        let counters = [
            (tag::LOG_NUMBER, self.first_log),
            (tag::NEXT_FILE_NUMBER, self.next_file_number),
            (tag::LAST_SEQUENCE, self.last_sequence),
        ];
        let mut edit = Vec::new();
        for (tag, value) in counters {
            put_varint(&mut edit, tag);
            put_varint(&mut edit, value);
        }
        edit
    }

    fn put_table(&self, edit: &mut Vec<u8>, table: &TableMeta) {
        let has_sequences = self.engine == Engine::Pebble;
        let tag = if table.needs_compaction {
            tag::NEW_TABLE_WITH_FIELDS
        } else if has_sequences {
            tag::NEW_TABLE_WITH_SEQUENCES
        } else {
            tag::NEW_TABLE
        };
        for number in [tag, table.level.into(), table.number, table.size] {
            put_varint(edit, number);
        }
        put_bytes(edit, &table.smallest.encode());
        put_bytes(edit, &table.largest.encode());
        if has_sequences {
            put_varint(edit, table.smallest_sequence);
            put_varint(edit, table.largest_sequence);
        }
        if table.needs_compaction {
            put_varint(edit, field::NEEDS_COMPACTION);
            put_bytes(edit, &[1]);
            put_varint(edit, field::END);
        }
    }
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
