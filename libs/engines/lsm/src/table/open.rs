//! Opens a table from its footer, and falls back on salvage where that fails.

use std::sync::Arc;

use reknit_disk::ReadOnlyFile;

use super::block::{self, Handle};
use super::filter::{LEVELDB_FILTER, PEBBLE_FILTER};
use super::footer::{BadFooter, Footer, MAX_FOOTER_LENGTH, Magic};
use super::index::Index;
use super::layout::{Layout, Table};
use super::meta::TableMeta;
use super::properties::{Properties, decode_tombstones};
use super::store::Store;
use crate::damage::DamageKind;
use crate::engine::Engine;
use crate::error::{At, Error, Result};
use crate::key::COMPARER;
use crate::tombstones::Tombstones;

pub(crate) const PROPERTIES: &[u8] = b"rocksdb.properties";
pub(crate) const RANGE_DELETIONS: &[u8] = b"rocksdb.range_del2";
pub(crate) const LEGACY_RANGE_DELETIONS: &[u8] = b"rocksdb.range_del";

/// A metaindex names a handful of blocks.
const MAX_METAINDEX_LENGTH: u64 = 4096;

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

impl Store {
    /// Opens a table, or takes it from the cache.
    pub fn table(&self, meta: &TableMeta) -> Result<Arc<Table>> {
        let place = (meta.number, 0);
        if let Some(table) = self.tables.get(place).or_else(|| self.large_tables.get(place)) {
            return Ok(table);
        }
        let table = open(self, meta)?;
        let weight = table.weight();
        let cache =
            if self.tables.has_room_for(weight) { &self.tables } else { &self.large_tables };
        Ok(cache.insert(place, table, weight))
    }

    /// One part of a two-level index. A damaged one is rebuilt from the data blocks.
    pub fn partition(&self, meta: &TableMeta, top: &Index, position: usize) -> Result<Arc<Index>> {
        let handle = top.handle(position);
        let place = (meta.number, handle.offset);
        if let Some(partition) = self.partitions.get(place) {
            return Ok(partition);
        }
        let contents = self.read_block(meta, handle)?;
        let partition = match contents.and_then(|contents| Index::decode(&contents, meta.size)) {
            Some(partition) => partition,
            None => {
                self.note(meta, DamageKind::BadTableIndex, handle.offset, None);
                let after = position.checked_sub(1).map(|previous| top.key(previous));
                self.salvage(meta)?.blocks_between(after, top.key(position))
            }
        };
        let weight = partition.weight();
        Ok(self.partitions.insert(place, partition, weight))
    }
}

/// A damaged table opens too, with what survives of it.
fn open(store: &Store, meta: &TableMeta) -> Result<Table> {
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
    let layout = if properties.is_partitioned {
        Layout::Partitioned(index)
    } else {
        Layout::Flat(Arc::new(index))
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
