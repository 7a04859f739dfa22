//! One record of a manifest.

use crate::coding::{put_bytes, put_varint, take_bytes, take_varint};
use crate::directory::MAX_FILE_NUMBER;
use crate::engine::Engine;
use crate::key::{InternalKey, MAX_SEQUENCE};
use crate::table::meta::{BlobMeta, TableMeta};

/// LevelDB adds levels as it grows, each ten times the last, so it never comes near this.
const MAX_LEVEL: u64 = 32;

pub(crate) mod tag {
    pub const COMPARER: u64 = 1;
    pub const LOG_NUMBER: u64 = 2;
    pub const NEXT_FILE_NUMBER: u64 = 3;
    pub const LAST_SEQUENCE: u64 = 4;
    pub const COMPACT_POINTER: u64 = 5;
    pub const DELETED_TABLE: u64 = 6;
    pub const NEW_TABLE: u64 = 7;
    pub const PREVIOUS_LOG_NUMBER: u64 = 9;
    pub const NEW_TABLE_WITH_SEQUENCES: u64 = 100;
    pub const NEW_TABLE_WITH_FIELDS: u64 = 103;
    // The rest are RocksDB's alone.
    pub const OLDEST_KEPT_LOG: u64 = 10;
    pub const FAMILY: u64 = 200;
    pub const NEW_FAMILY: u64 = 201;
    pub const DROPPED_FAMILY: u64 = 202;
    pub const HIGHEST_FAMILY: u64 = 203;
    pub const IN_GROUP: u64 = 300;
    pub const NEW_BLOB_FILE: u64 = 400;
    pub const BLOB_GARBAGE: u64 = 401;
    /// Set in the tags that a reader may skip.
    pub const SKIPPABLE: u64 = 1 << 13;
    pub const DATABASE_ID: u64 = SKIPPABLE + 1;
}

pub(crate) mod field {
    pub const END: u64 = 1;
    pub const NEEDS_COMPACTION: u64 = 2;
    /// Set in the fields that a reader may not skip.
    pub const REQUIRED: u64 = 1 << 6;
    // The rest are RocksDB's alone.
    pub const OLDEST_KEPT_LOG: u64 = 3;
    pub const OLDEST_BLOB_FILE: u64 = 4;
    pub const UNIQUE_ID: u64 = 12;
    pub const EPOCH: u64 = 13;
    pub const END_OF_BLOB_FILE: u64 = 0;
}

/// Blobs of one file that no table refers to any more.
pub(crate) struct Garbage {
    pub file: u64,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub(crate) struct Edit {
    pub comparer: Option<String>,
    pub first_log: Option<u64>,
    pub last_sequence: Option<u64>,
    pub has_next_file_number: bool,
    pub deleted: Vec<u64>,
    pub added: Vec<TableMeta>,
    /// The id of the column family that all of the edit is about.
    pub family: u32,
    pub new_family: Option<Vec<u8>>,
    pub drops_family: bool,
    pub highest_family: u32,
    pub oldest_kept_log: u64,
    pub database_id: Option<Vec<u8>>,
    pub blob_files: Vec<BlobMeta>,
    pub garbage: Vec<Garbage>,
    /// It counts only together with so many edits after it.
    pub rest_of_group: u64,
    /// The first feature met that is not read. Decoding stops there.
    pub unsupported: Option<String>,
}

impl Edit {
    pub fn decode(engine: Engine, mut input: &[u8]) -> Option<Self> {
        let input = &mut input;
        let mut edit = Self::default();
        while !input.is_empty() && edit.unsupported.is_none() {
            match take_varint(input)? {
                tag::COMPARER => {
                    edit.comparer = Some(String::from_utf8_lossy(take_bytes(input)?).into_owned());
                }
                tag::LOG_NUMBER => edit.first_log = Some(take_at_most(input, MAX_FILE_NUMBER)?),
                tag::LAST_SEQUENCE => edit.last_sequence = Some(take_at_most(input, MAX_SEQUENCE)?),
                tag::COMPACT_POINTER => {
                    take_varint(input)?;
                    take_bytes(input)?;
                }
                tag @ (tag::NEXT_FILE_NUMBER | tag::PREVIOUS_LOG_NUMBER) => {
                    take_varint(input)?;
                    edit.has_next_file_number |= tag == tag::NEXT_FILE_NUMBER;
                }
                tag::DELETED_TABLE => {
                    take_at_most(input, MAX_LEVEL)?;
                    edit.deleted.push(take_varint(input)?);
                }
                tag @ (tag::NEW_TABLE
                | tag::NEW_TABLE_WITH_SEQUENCES
                | tag::NEW_TABLE_WITH_FIELDS) => edit.decode_table(engine, tag, input)?,
                other if engine == Engine::RocksDb => edit.decode_rocksdbs(other, input)?,
                other => edit.unsupported = Some(format!("manifest tag {other}")),
            }
        }
        Some(edit)
    }

    fn decode_rocksdbs(&mut self, tag: u64, input: &mut &[u8]) -> Option<()> {
        match tag {
            tag::OLDEST_KEPT_LOG => self.oldest_kept_log = take_at_most(input, MAX_FILE_NUMBER)?,
            tag::FAMILY => self.family = take_varint(input)?.try_into().ok()?,
            tag::NEW_FAMILY => self.new_family = Some(take_bytes(input)?.to_vec()),
            tag::DROPPED_FAMILY => self.drops_family = true,
            tag::HIGHEST_FAMILY => self.highest_family = take_varint(input)?.try_into().ok()?,
            tag::IN_GROUP => self.rest_of_group = take_varint(input)?,
            tag::DATABASE_ID => self.database_id = Some(take_bytes(input)?.to_vec()),
            tag::NEW_BLOB_FILE => {
                let number = take_at_most(input, MAX_FILE_NUMBER)?;
                let (count, bytes) = (take_varint(input)?, take_at_most(input, u64::MAX / 2)?);
                let checksum = [take_bytes(input)?.to_vec(), take_bytes(input)?.to_vec()];
                self.blob_files.push(BlobMeta { checksum, ..BlobMeta::new(number, count, bytes) });
                self.skip_blob_fields(input)?;
            }
            tag::BLOB_GARBAGE => {
                let [file, count, bytes] = [(); 3].map(|()| take_varint(input));
                self.garbage.push(Garbage { file: file?, count: count?, bytes: bytes? });
                self.skip_blob_fields(input)?;
            }
            other if other & tag::SKIPPABLE != 0 => _ = take_bytes(input)?,
            other => self.unsupported = Some(format!("manifest tag {other}")),
        }
        Some(())
    }

    fn skip_blob_fields(&mut self, input: &mut &[u8]) -> Option<()> {
        loop {
            match take_varint(input)? {
                field::END_OF_BLOB_FILE => return Some(()),
                other if other & field::REQUIRED != 0 => {
                    self.unsupported = Some(format!("field {other} of a blob file"));
                    return Some(());
                }
                _ => _ = take_bytes(input)?,
            }
        }
    }

    fn decode_table(&mut self, engine: Engine, tag: u64, input: &mut &[u8]) -> Option<()> {
        let mut table = TableMeta {
            level: take_at_most(input, MAX_LEVEL)? as u8,
            number: take_at_most(input, MAX_FILE_NUMBER)?,
            size: take_varint(input)?,
            smallest: InternalKey::decode(take_bytes(input)?)?,
            largest: InternalKey::decode(take_bytes(input)?)?,
            largest_sequence: MAX_SEQUENCE,
            ..TableMeta::default()
        };
        if tag != tag::NEW_TABLE {
            table.smallest_sequence = take_at_most(input, MAX_SEQUENCE)?;
            table.largest_sequence = take_at_most(input, MAX_SEQUENCE)?;
        }
        if tag == tag::NEW_TABLE_WITH_FIELDS {
            self.decode_fields(engine, &mut table, input)?;
        }
        if table.smallest <= table.largest {
            self.added.push(table);
            Some(())
        } else {
            None
        }
    }

    fn decode_fields(
        &mut self,
        engine: Engine,
        table: &mut TableMeta,
        input: &mut &[u8],
    ) -> Option<()> {
        loop {
            match take_varint(input)? {
                field::END => return Some(()),
                field::NEEDS_COMPACTION => table.needs_compaction = take_bytes(input)? == [1],
                other if other & field::REQUIRED != 0 => {
                    self.unsupported = Some(format!("manifest field {other}"));
                    return Some(());
                }
                other if engine == Engine::RocksDb => {
                    self.add_rocksdbs_field(table, other, take_bytes(input)?)?;
                }
                _ => _ = take_bytes(input)?,
            }
        }
    }

    fn add_rocksdbs_field(
        &mut self,
        table: &mut TableMeta,
        field: u64,
        mut value: &[u8],
    ) -> Option<()> {
        match field {
            field::OLDEST_KEPT_LOG => {
                self.oldest_kept_log =
                    u64::from_le_bytes(*value.first_chunk()?).min(MAX_FILE_NUMBER);
            }
            field::OLDEST_BLOB_FILE => table.oldest_blob_file = Some(take_varint(&mut value)?),
            field::UNIQUE_ID => table.unique_id = Some(*value.first_chunk()?),
            // A new manifest has none, so that RocksDB orders level 0 by sequence numbers, as reads
            // here do.
            field::EPOCH => {}
            other => {
                put_varint(&mut table.other_fields, other);
                put_bytes(&mut table.other_fields, value);
            }
        }
        Some(())
    }
}

fn take_at_most(input: &mut &[u8], limit: u64) -> Option<u64> {
    take_varint(input).filter(|value| *value <= limit)
}
