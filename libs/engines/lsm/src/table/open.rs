//! Opens a table from its footer, and falls back on salvage where that fails.

use std::sync::Arc;

use reknit_disk::ReadOnlyFile;

use super::block::{self, Handle};
use super::block_checksum::BlockChecksum;
use super::filter::{LEVELDB_FILTER, PEBBLE_FILTER};
use super::footer::{BadFooter, Footer, MAX_FOOTER_LENGTH, Magic, read_footer};
use super::index::Index;
use super::layout::{Layout, SideBlocks, Table};
use super::meta::TableMeta;
use super::properties::{Properties, decode_tombstones};
use super::store::Store;
use crate::damage::DamageKind;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::tombstones::Tombstones;

pub(crate) const PROPERTIES: &[u8] = b"rocksdb.properties";
pub(crate) const RANGE_DELETIONS: &[u8] = b"rocksdb.range_del2";
pub(crate) const LEGACY_RANGE_DELETIONS: &[u8] = b"rocksdb.range_del";
const INDEX: &[u8] = b"rocksdb.index";
const DICTIONARY: &[u8] = b"rocksdb.compression_dict";
const PARTITIONED_FILTER: &[u8] = b"partitionedfilter.";

/// A metaindex names a handful of blocks.
const MAX_METAINDEX_LENGTH: u64 = 4096;

#[derive(Default)]
struct Metaindex {
    properties: Option<Handle>,
    range_deletions: Option<Handle>,
    index: Option<Handle>,
    dictionary: Option<Handle>,
    side_blocks: SideBlocks,
}

impl Metaindex {
    fn decode(engine: Engine, contents: &[u8], file_size: u64) -> Option<Self> {
        let mut metaindex = Self::default();
        block::for_each_row(contents, None, |row, mut value| {
            let mut other = None;
            let place = match row.raw_key() {
                PROPERTIES => &mut metaindex.properties,
                RANGE_DELETIONS | LEGACY_RANGE_DELETIONS => &mut metaindex.range_deletions,
                PEBBLE_FILTER | LEVELDB_FILTER if engine != Engine::RocksDb => {
                    &mut metaindex.side_blocks.filter
                }
                _ if engine != Engine::RocksDb => return Some(()),
                INDEX => &mut metaindex.index,
                DICTIONARY => &mut metaindex.dictionary,
                name if name.starts_with(PARTITIONED_FILTER) => {
                    &mut metaindex.side_blocks.filter_index
                }
                // Its own filters use a hash that no library offers.
                _ => &mut other,
            };
            *place = Some(Handle::take(&mut value, file_size)?);
            metaindex.side_blocks.others.extend(other);
            Some(())
        })?;
        Some(metaindex)
    }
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

    /// The id and the name of the column family that a table of RocksDB's says it is of. It notes
    /// no damage.
    pub fn family_of(&self, meta: &TableMeta) -> Result<Option<(u32, Vec<u8>)>> {
        let store = &self.scratch();
        let Some(file) = store.file(meta)? else { return Ok(None) };
        match read_description(store, meta, &file) {
            Ok((.., properties)) => Ok(properties.family_id.zip(properties.family_name)),
            Err(Fault::Fatal(error)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Checks all of a table but its data blocks.
    pub fn verify_metadata(&self, meta: &TableMeta) -> Result<()> {
        let table = &self.table(meta)?;
        let SideBlocks { filter, filter_index, others } = &table.side_blocks;
        for handle in filter.iter().chain(others) {
            self.read_side_block(meta, table, *handle)?;
        }
        if let Some(handle) = filter_index {
            let contents = self.read_side_block(meta, table, *handle)?;
            let parts = Index::decode(&contents, table.index_form, meta).unwrap_or_default();
            for position in 0..parts.len() {
                self.read_side_block(meta, table, parts.handle(position))?;
            }
        }
        if let Layout::Partitioned(top) = &table.layout {
            for position in 0..top.len() {
                self.partition(meta, table, top, position)?;
            }
        }
        Ok(())
    }

    /// One part of a two-level index. A damaged one is rebuilt from the data blocks.
    pub fn partition(
        &self,
        meta: &TableMeta,
        table: &Table,
        top: &Index,
        position: usize,
    ) -> Result<Arc<Index>> {
        let handle = top.handle(position);
        let place = (meta.number, handle.offset);
        if let Some(partition) = self.partitions.get(place) {
            return Ok(partition);
        }
        let contents = self.read_block(meta, table.checksum, handle)?;
        let partition = match contents.and_then(|own| Index::decode(&own, table.index_form, meta)) {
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
                if !store.salvage(meta)?.is_in_known_format {
                    store.damage.forget(&meta.name());
                    return Err(Error::Unsupported(feature));
                }
                store.note(meta, DamageKind::BadTableIndex, footer_offset(meta), None);
            }
        }
    }
    Ok(Table::salvaged(&*store.salvage(meta)?))
}

fn footer_offset(meta: &TableMeta) -> u64 {
    meta.size.saturating_sub(MAX_FOOTER_LENGTH as u64)
}

fn read_description(
    store: &Store,
    meta: &TableMeta,
    file: &ReadOnlyFile,
) -> Result<(Footer, Metaindex, Properties), Fault> {
    let bad_footer = Fault::DamagedAt(footer_offset(meta));
    let footer = match read_footer(store.engine, file, meta.size)? {
        Ok(footer) => footer,
        Err(BadFooter::Foreign(feature)) => return Err(Fault::Foreign(feature)),
        Err(BadFooter::Newer(feature)) => return Err(Error::Unsupported(feature).into()),
        Err(BadFooter::Absent | BadFooter::Malformed) => return Err(bad_footer),
    };
    let is_other_engines = match store.engine {
        Engine::LevelDb => footer.format.magic != Magic::LevelDb,
        Engine::RocksDb => footer.format.magic != Magic::RocksDb,
        Engine::Pebble => false,
    };
    if is_other_engines || footer.metaindex.length > MAX_METAINDEX_LENGTH {
        return Err(bad_footer);
    }
    let blocks = Blocks { store, meta, checksum: footer.format.checksum };
    let metaindex = blocks
        .decode(footer.metaindex, |block| Metaindex::decode(store.engine, block, meta.size))?;
    let mut properties = match metaindex.properties {
        Some(handle) => blocks.decode(handle, Properties::decode)?,
        None => Properties::default(),
    };
    if metaindex.dictionary.is_some() {
        properties.unsupported = Some("a compression dictionary".into());
    }
    // Only the manifest has such a table's sequence number.
    let may_have_sequence = meta.largest_sequence > 0 || meta.is_unbounded;
    if store.engine == Engine::RocksDb && properties.is_ingested && may_have_sequence {
        properties.unsupported = Some("tables that were ingested from outside".into());
    }
    match properties.unsupported.take() {
        Some(feature) => Err(Error::Unsupported(feature).into()),
        None => Ok((footer, metaindex, properties)),
    }
}

fn open_intact(store: &Store, meta: &TableMeta, file: &ReadOnlyFile) -> Result<Table, Fault> {
    let (footer, metaindex, properties) = read_description(store, meta, file)?;
    let (checksum, index_form) = (footer.format.checksum, properties.index_form);
    let blocks = Blocks { store, meta, checksum };
    let is_plausible =
        |index: &Handle| properties.index_size.is_none_or(|size| index.length <= size);
    let handle = footer.index.or(metaindex.index).filter(is_plausible);
    let handle = handle.ok_or(Fault::DamagedAt(footer_offset(meta)))?;
    let index = blocks.decode(handle, |block| Index::decode(block, index_form, meta))?;
    let has_other_id = meta.unique_id.zip(properties.unique_id()).is_some_and(|(a, b)| a != b);
    if has_other_id || !fits_bounds(&index, meta) {
        return Err(Fault::OtherTable);
    }
    let layout = if properties.is_partitioned {
        Layout::Partitioned(index)
    } else {
        Layout::Flat(Arc::new(index))
    };
    let tombstones = Arc::new(match metaindex.range_deletions {
        Some(handle) => blocks.decode(handle, |block| decode_tombstones(block, meta))?,
        None => Tombstones::default(),
    });
    Ok(Table { layout, tombstones, checksum, index_form, side_blocks: metaindex.side_blocks })
}

/// Every index key but the last lies between two of the table's keys.
fn fits_bounds(index: &Index, meta: &TableMeta) -> bool {
    if meta.is_unbounded || index.len() < 2 {
        return true;
    }
    *index.key(0) >= *meta.smallest.user && *index.key(index.len() - 2) <= *meta.largest.user
}

/// The blocks of a table that is being opened.
struct Blocks<'a> {
    store: &'a Store,
    meta: &'a TableMeta,
    checksum: BlockChecksum,
}

impl Blocks<'_> {
    fn decode<T>(
        &self,
        handle: Handle,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<T, Fault> {
        let contents = self.store.read_block(self.meta, self.checksum, handle)?;
        contents.and_then(|contents| decode(&contents)).ok_or(Fault::DamagedAt(handle.offset))
    }
}
