//! Opens a table from its footer, and falls back on salvage where that fails.

use std::sync::Arc;

use reknit_disk::ReadOnlyFile;

use super::block::{self, Handle};
use super::filter::{LEVELDB_FILTER, PEBBLE_FILTER};
use super::footer::{BadFooter, Footer, MAX_FOOTER_LENGTH, Magic};
use super::index::Index;
use super::store::Store;
use super::{Layout, Table, TableMeta};
use crate::coding::{take_varint, u32_at};
use crate::damage::DamageKind;
use crate::error::{At, Error, Result};
use crate::identity::Engine;
use crate::key::kind;
use crate::manifest::COMPARER;
use crate::tombstones::{Tombstone, Tombstones};

pub(crate) const PROPERTIES: &[u8] = b"rocksdb.properties";
pub(crate) const RANGE_DELETIONS: &[u8] = b"rocksdb.range_del2";
pub(crate) const LEGACY_RANGE_DELETIONS: &[u8] = b"rocksdb.range_del";

pub(crate) mod property {
    pub const COMPARER: &[u8] = b"rocksdb.comparator";
    pub const INDEX_SIZE: &[u8] = b"rocksdb.index.size";
    pub const INDEX_TYPE: &[u8] = b"rocksdb.block.based.table.index.type";
    pub const RANGE_DELETIONS: &[u8] = b"rocksdb.num.range-deletions";
}

const TWO_LEVEL_INDEX: u32 = 2;

/// A metaindex names a handful of blocks.
const MAX_METAINDEX_LENGTH: u64 = 4096;

#[derive(Default)]
pub(crate) struct Properties {
    comparer: Option<Vec<u8>>,
    index_size: Option<u64>,
    is_partitioned: bool,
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

#[derive(Default)]
struct Metaindex {
    properties: Option<Handle>,
    range_deletions: Option<Handle>,
    filter: Option<Handle>,
}

impl Metaindex {
    fn decode(contents: &[u8], file_size: u64) -> Option<Self> {
        let mut metaindex = Self::default();
        block::for_each_row(contents, |row, mut value| {
            let place = match row.raw_key() {
                PROPERTIES => &mut metaindex.properties,
                RANGE_DELETIONS | LEGACY_RANGE_DELETIONS => &mut metaindex.range_deletions,
                PEBBLE_FILTER | LEVELDB_FILTER => &mut metaindex.filter,
                _ => return Some(()),
            };
            *place = Some(Handle::take(&mut value, file_size)?);
            Some(())
        })?;
        Some(metaindex)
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
        is_sound
            .then(|| tombstones.push(Tombstone { start, end, sequence: row.trailer().sequence() }))
    })?;
    Some(Tombstones::fragment(tombstones))
}

pub(crate) fn read_footer(file: &ReadOnlyFile, size: u64) -> Result<Result<Footer, BadFooter>> {
    let mut tail = vec![0; size.min(MAX_FOOTER_LENGTH as u64) as usize];
    file.read(size - tail.len() as u64, &mut tail).at(file.path())?;
    Ok(Footer::parse(&tail, size))
}

/// Why a table cannot be opened from its footer.
enum Fault {
    DamagedAt(u64),
    Foreign(String),
    /// The file is sound, and holds other keys than the manifest says.
    OtherTable,
    Fatal(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// A damaged table opens too, with what survives of it.
pub(crate) fn open(store: &Store, meta: &TableMeta) -> Result<Table> {
    let Some(file) = store.file(meta)? else { return Ok(Table::empty()) };
    if file.size() > meta.size {
        store.note(meta, DamageKind::BadTableIndex, meta.size, None);
    }
    if file.size() >= meta.size {
        match open_intact(store, meta, &file) {
            Ok(table) => return Ok(table),
            Err(Fault::Fatal(error)) => return Err(error),
            Err(Fault::OtherTable) => {
                store.note(meta, DamageKind::LostTable, 0, Some(meta.key_range()));
                return Ok(Table::empty());
            }
            Err(Fault::DamagedAt(offset)) => {
                store.note(meta, DamageKind::BadTableIndex, offset, None)
            }
            Err(Fault::Foreign(feature)) => {
                if !store.salvage(meta)?.is_in_geths_format {
                    store.damage.forget(&meta.name());
                    return Err(Error::Unsupported(feature));
                }
                store.note(meta, DamageKind::BadTableIndex, footer_offset(meta), None);
            }
        }
    }
    let salvage = store.salvage(meta)?;
    let layout = Layout::Flat(Arc::clone(&salvage.index));
    Ok(Table { layout, tombstones: Arc::clone(&salvage.tombstones), filter: None })
}

fn footer_offset(meta: &TableMeta) -> u64 {
    meta.size.saturating_sub(MAX_FOOTER_LENGTH as u64)
}

fn open_intact(store: &Store, meta: &TableMeta, file: &ReadOnlyFile) -> Result<Table, Fault> {
    let bad_footer = Fault::DamagedAt(footer_offset(meta));
    let footer = match read_footer(file, meta.size)? {
        Ok(footer) => footer,
        Err(BadFooter::Foreign(feature)) => return Err(Fault::Foreign(feature)),
        Err(BadFooter::Absent | BadFooter::Malformed) => return Err(bad_footer),
    };
    let is_other_engines = store.engine == Engine::LevelDb && footer.magic != Magic::LevelDb;
    if is_other_engines || footer.metaindex.length > MAX_METAINDEX_LENGTH {
        return Err(bad_footer);
    }
    let metaindex =
        decode(store, meta, footer.metaindex, |block| Metaindex::decode(block, meta.size))?;
    let properties = match metaindex.properties {
        Some(handle) => decode(store, meta, handle, Properties::decode)?,
        None => Properties::default(),
    };
    if let Some(comparer) = properties.comparer.filter(|name| name != COMPARER.as_bytes()) {
        let comparer = String::from_utf8_lossy(&comparer);
        return Err(Error::Unsupported(format!("the comparer {comparer:?}")).into());
    }
    if properties.index_size.is_some_and(|size| footer.index.length > size) {
        return Err(bad_footer);
    }
    let index = decode(store, meta, footer.index, |block| Index::decode(block, meta.size))?;
    if !fits_bounds(&index, meta) {
        return Err(Fault::OtherTable);
    }
    let layout = match properties.is_partitioned {
        true => Layout::Partitioned(index),
        false => Layout::Flat(Arc::new(index)),
    };
    let tombstones = match metaindex.range_deletions {
        Some(handle) => decode(store, meta, handle, |block| decode_tombstones(block, meta))?,
        None => Tombstones::default(),
    };
    Ok(Table { layout, tombstones: Arc::new(tombstones), filter: metaindex.filter })
}

/// Every index key but the last lies between two of the table's keys.
fn fits_bounds(index: &Index, meta: &TableMeta) -> bool {
    if meta.is_unbounded || index.len() < 2 {
        return true;
    }
    *index.key(0) >= *meta.smallest.user && *index.key(index.len() - 2) <= *meta.largest.user
}

fn decode<T>(
    store: &Store,
    meta: &TableMeta,
    handle: Handle,
    decode: impl FnOnce(&[u8]) -> Option<T>,
) -> Result<T, Fault> {
    let contents = store.read_block(meta, handle)?;
    contents.and_then(|contents| decode(&contents)).ok_or(Fault::DamagedAt(handle.offset))
}
