//! Decodes the blocks that describe a table: its properties and its range deletions.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::block;
use super::index::IndexForm;
use super::meta::TableMeta;
use crate::coding::{take_varint, u32_at};
use crate::family::prefixed;
use crate::key::{COMPARER, kind};
use crate::tombstones::{Tombstone, Tombstones};

pub(crate) mod property {
    pub const COMPARER: &[u8] = b"rocksdb.comparator";
    pub const INDEX_SIZE: &[u8] = b"rocksdb.index.size";
    pub const INDEX_TYPE: &[u8] = b"rocksdb.block.based.table.index.type";
    pub const RANGE_DELETIONS: &[u8] = b"rocksdb.num.range-deletions";
    // The rest are RocksDB's alone.
    pub const FAMILY_ID: &[u8] = b"rocksdb.column.family.id";
    pub const FAMILY_NAME: &[u8] = b"rocksdb.column.family.name";
    pub const INDEX_HAS_USER_KEYS: &[u8] = b"rocksdb.index.key.is.user.key";
    pub const INDEX_HAS_DELTAS: &[u8] = b"rocksdb.index.value.is.delta.encoded";
    pub const DATABASE_ID: &[u8] = b"rocksdb.creating.db.identity";
    pub const SESSION_ID: &[u8] = b"rocksdb.creating.session.identity";
    pub const FIRST_NUMBER: &[u8] = b"rocksdb.original.file.number";
    pub const INGESTED: &[u8] = b"rocksdb.external_sst_file.version";
    pub const VALUES_APART: &[u8] = b"rocksdb.separate.key.value.in.data.block";
}

const TWO_LEVEL_INDEX: u32 = 2;
const INDEX_WITH_FIRST_KEYS: u32 = 3;

#[derive(Default)]
pub(crate) struct Properties {
    /// A feature of the table that is not read.
    pub unsupported: Option<String>,
    pub index_size: Option<u64>,
    pub is_partitioned: bool,
    pub index_form: IndexForm,
    pub range_deletions: Option<u64>,
    pub family_id: Option<u32>,
    pub family_name: Option<Vec<u8>>,
    /// Its keys have sequence number 0, and the manifest has the true one.
    pub is_ingested: bool,
    database_id: Vec<u8>,
    session_id: String,
    first_number: u64,
}

impl Properties {
    pub fn decode(contents: &[u8]) -> Option<Self> {
        let mut properties = Self::default();
        block::for_each_row(contents, None, |row, value| properties.add(row.raw_key(), value))?;
        Some(properties)
    }

    fn add(&mut self, name: &[u8], mut value: &[u8]) -> Option<()> {
        match name {
            property::COMPARER if value != COMPARER.as_bytes() => {
                self.unsupported =
                    Some(format!("the comparer {:?}", String::from_utf8_lossy(value)));
            }
            property::VALUES_APART if value != [0] => {
                self.unsupported = Some("blocks with their values apart from their keys".into());
            }
            property::INDEX_SIZE => self.index_size = Some(take_varint(&mut value)?),
            property::INDEX_TYPE => {
                self.is_partitioned = u32_at(value, 0)? == TWO_LEVEL_INDEX;
                self.index_form.has_first_keys = u32_at(value, 0)? == INDEX_WITH_FIRST_KEYS;
            }
            property::INDEX_HAS_USER_KEYS => self.index_form.has_user_keys = value != [0],
            property::INDEX_HAS_DELTAS => self.index_form.has_deltas = value != [0],
            property::RANGE_DELETIONS => self.range_deletions = Some(take_varint(&mut value)?),
            property::FAMILY_ID => self.family_id = take_varint(&mut value)?.try_into().ok(),
            property::FAMILY_NAME => self.family_name = Some(value.to_vec()),
            property::DATABASE_ID => self.database_id = value.to_vec(),
            property::SESSION_ID => self.session_id = String::from_utf8_lossy(value).into_owned(),
            property::FIRST_NUMBER => self.first_number = take_varint(&mut value)?,
            property::INGESTED => self.is_ingested = true,
            _ => {}
        }
        Some(())
    }

    /// What RocksDB compares with its manifest. A session's id is two numbers in base 36, of which
    /// the second has 12 digits and 62 bits.
    pub fn unique_id(&self) -> Option<[u8; 16]> {
        let (high, low) =
            self.session_id.split_at_checked(self.session_id.len().checked_sub(12)?)?;
        let (high, low) = (u64::from_str_radix(high, 36).ok()?, u64::from_str_radix(low, 36).ok()?);
        let session = low & (u64::MAX >> 2) | high << 62;
        let database = (xxh3_128_with_seed(&self.database_id, high >> 2) >> 64) as u64;
        Some((u128::from(database ^ self.first_number) << 64 | u128::from(session)).to_le_bytes())
    }
}

/// A block of range deletions, cut to the table's bounds: RocksDB and early versions of Pebble leave
/// that to the reader.
pub(crate) fn decode_tombstones(contents: &[u8], meta: &TableMeta) -> Option<Tombstones> {
    let bounds = meta.key_range();
    let mut tombstones = Vec::new();
    let mut key_bytes = 0;
    block::for_each_row(contents, meta.prefix, |row, end| {
        // No prefixes are shared. A block that did could decode to a huge size.
        key_bytes += row.user_key().len();
        if row.trailer().kind() != kind::RANGE_DELETE || key_bytes > contents.len() {
            return None;
        }
        let (start, end) = (row.user_key().max(&bounds.from).to_vec(), prefixed(meta.prefix, end));
        let end = if bounds.to.is_empty() { end } else { end.min(bounds.to.clone()) };
        tombstones.push(Tombstone { start, end, sequence: row.trailer().sequence() });
        Some(())
    })?;
    Some(Tombstones::fragment(tombstones))
}
