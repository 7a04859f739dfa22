//! Decodes the blocks that describe a table: its properties and its range deletions.

use super::block;
use super::meta::TableMeta;
use crate::coding::{take_varint, u32_at};
use crate::key::kind;
use crate::tombstones::{Tombstone, Tombstones};

pub(crate) mod property {
    pub const COMPARER: &[u8] = b"rocksdb.comparator";
    pub const INDEX_SIZE: &[u8] = b"rocksdb.index.size";
    pub const INDEX_TYPE: &[u8] = b"rocksdb.block.based.table.index.type";
    pub const RANGE_DELETIONS: &[u8] = b"rocksdb.num.range-deletions";
}

const TWO_LEVEL_INDEX: u32 = 2;

#[derive(Default)]
pub(crate) struct Properties {
    pub comparer: Option<Vec<u8>>,
    pub index_size: Option<u64>,
    pub is_partitioned: bool,
    pub range_deletions: Option<u64>,
}

impl Properties {
    pub fn decode(contents: &[u8]) -> Option<Self> {
        let mut properties = Self::default();
        block::for_each_row(contents, |row, mut value| {
            match row.raw_key() {
                property::COMPARER => properties.comparer = Some(value.to_vec()),
                property::INDEX_SIZE => properties.index_size = Some(take_varint(&mut value)?),
                property::INDEX_TYPE => {
                    properties.is_partitioned = u32_at(value, 0)? == TWO_LEVEL_INDEX
                }
                property::RANGE_DELETIONS => {
                    properties.range_deletions = Some(take_varint(&mut value)?)
                }
                _ => {}
            }
            Some(())
        })?;
        Some(properties)
    }
}

/// A block of range deletions, cut to the table's bounds: early versions of Pebble left that to
/// the reader.
pub(crate) fn decode_tombstones(contents: &[u8], meta: &TableMeta) -> Option<Tombstones> {
    let bounds = meta.key_range();
    let mut tombstones = Vec::new();
    let mut key_bytes = 0;
    block::for_each_row(contents, |row, end| {
        // As in an index, no prefixes are shared.
        key_bytes += row.user_key().len();
        let is_sound = row.trailer().kind() == kind::RANGE_DELETE && key_bytes <= contents.len();
        let start = row.user_key().max(&bounds.from).to_vec();
        let end = if bounds.to.is_empty() { end } else { end.min(&bounds.to) }.to_vec();
        if !is_sound {
            return None;
        }
        tombstones.push(Tombstone { start, end, sequence: row.trailer().sequence() });
        Some(())
    })?;
    Some(Tombstones::fragment(tombstones))
}
