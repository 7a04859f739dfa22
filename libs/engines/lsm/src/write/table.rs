//! Writes a table.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::block::BlockBuilder;
use super::filter::FilterBuilder;
use crate::blob::Reference;
use crate::coding::put_varint;
use crate::compression::Compression;
use crate::database::Database;
use crate::engine::Engine;
use crate::error::{At, Result};
use crate::family::unprefixed;
use crate::key::{COMPARER, InternalKey, Trailer, kind};
use crate::table::block::Handle;
use crate::table::filter::{LEVELDB_FILTER, PEBBLE_FILTER};
use crate::table::footer::{Format, Magic};
use crate::table::meta::{Bounds, TableMeta};
use crate::table::open::{LEGACY_RANGE_DELETIONS, PROPERTIES, RANGE_DELETIONS};
use crate::table::properties::property;
use crate::table::store::Store;
use crate::tombstones::Tombstone;

const BLOCK_SIZE: usize = 4096;
const ROCKSDB_BLOCK_SIZE: usize = 16 << 10;
const RESTART_INTERVAL: usize = 16;
const WRITE_BUFFER: usize = 256 << 10;
const PEBBLE_FILTER_POLICY: &[u8] = b"rocksdb.BuiltinBloomFilter";

/// What Pebble and RocksDB plan their compactions by.
#[derive(Default)]
struct Statistics {
    entries: u64,
    deletions: u64,
    key_bytes: u64,
    value_bytes: u64,
    data_blocks: u64,
}

pub(super) struct TableWriter {
    meta: TableMeta,
    store: Arc<Store>,
    format: Format,
    compression: Compression,
    path: PathBuf,
    file: BufWriter<File>,
    compressor: snap::raw::Encoder,
    data: BlockBuilder,
    index: BlockBuilder,
    filter: Option<FilterBuilder>,
    key: Vec<u8>,
    bounds: Bounds,
    statistics: Statistics,
}

impl TableWriter {
    /// A new table for `database`, in another folder.
    pub fn create(database: &Database, folder: &Path, level: u8) -> Result<Self> {
        let meta = TableMeta {
            number: database.new_file_number(),
            suffix: database.identity.table_suffix(),
            level,
            folder: Some(Arc::from(folder)),
            ..TableMeta::default()
        };
        let path = folder.join(meta.name());
        let file = File::create(&path).at(&path)?;
        Ok(Self {
            meta,
            store: database.store.clone(),
            format: database.identity.table_format,
            compression: database.identity.compression,
            path,
            file: BufWriter::with_capacity(WRITE_BUFFER, file),
            compressor: snap::raw::Encoder::new(),
            data: BlockBuilder::new(RESTART_INTERVAL),
            index: BlockBuilder::new(1),
            filter: FilterBuilder::new(database.identity.engine, level),
            key: Vec::new(),
            bounds: Bounds::default(),
            statistics: Statistics::default(),
        })
    }

    pub fn size(&self) -> u64 {
        self.meta.size
    }

    fn is_rocksdbs(&self) -> bool {
        self.store.engine == Engine::RocksDb
    }

    /// Whether `key` is of the same column family as those before it.
    pub fn accepts(&self, key: &[u8]) -> bool {
        key.starts_with(self.meta.prefix.as_slice())
    }

    /// The first key decides the table's family.
    fn enter_family_of(&mut self, key: &[u8]) {
        if self.meta.prefix.is_none() && self.is_rocksdbs() {
            self.meta.prefix = Some(key[0]);
            self.meta.family_id = self.store.families().all[usize::from(key[0])].id;
        }
    }

    /// Keys come in order, and once each.
    pub fn add(&mut self, key: &[u8], trailer: Trailer, value: &[u8]) -> Result<()> {
        self.enter_family_of(key);
        let stored_key = unprefixed(self.meta.prefix, key);
        stored_key.clone_into(&mut self.key);
        self.key.extend(trailer.0.to_le_bytes());
        self.data.add(&self.key, value);
        if let Some(filter) = &mut self.filter {
            filter.add(stored_key, self.meta.size);
        }
        self.bounds.add(key, trailer);
        if trailer.kind() == kind::BLOB {
            self.bounds.add_blob_file(Reference::decode(value)?.file);
        }
        self.statistics.entries += 1;
        self.statistics.deletions += u64::from(!trailer.is_value()?);
        self.statistics.key_bytes += self.key.len() as u64;
        self.statistics.value_bytes += value.len() as u64;
        if self.data.size() >= if self.is_rocksdbs() { ROCKSDB_BLOCK_SIZE } else { BLOCK_SIZE } {
            self.close_data_block()?;
        }
        Ok(())
    }

    /// Ends the file, which is not synced. `None`, and no file, if there is nothing in it.
    pub fn finish(mut self, tombstones: &[Tombstone]) -> Result<Option<TableMeta>> {
        if let Some(first) = tombstones.first() {
            self.enter_family_of(&first.start);
        }
        // Pebble expects a data block even in a table of range deletions alone.
        if self.data.size() > 0 || self.statistics.data_blocks == 0 && !self.is_rocksdbs() {
            self.close_data_block()?;
        }
        // goleveldb takes the filter's offset for the end of the data.
        let filter = match self.filter.take() {
            Some(filter) => Some(self.write_block(filter.finish(), Compression::None)?),
            None => None,
        };
        let footer = match self.format.magic {
            Magic::LevelDb => self.write_leveldb_metadata(filter)?,
            _ => self.write_metadata(filter, tombstones)?,
        };
        self.write(&footer)?;
        self.file.flush().at(&self.path)?;
        let meta = self.bounds.describe(self.meta);
        if meta.is_none() {
            std::fs::remove_file(&self.path).at(&self.path)?;
        }
        Ok(meta)
    }

    fn close_data_block(&mut self) -> Result<()> {
        let separator = match self.data.last_key() {
            [] => InternalKey::default().encode(),
            last => last.to_vec(),
        };
        let contents = self.data.take();
        let handle = match self.compression.pack(&contents, &mut self.compressor) {
            Some(packed) => self.write_block(packed, self.compression)?,
            None => self.write_block(contents, Compression::None)?,
        };
        self.index.add(&separator, &handle.encode());
        self.statistics.data_blocks += 1;
        Ok(())
    }

    /// Gives the footer.
    fn write_leveldb_metadata(&mut self, filter: Option<Handle>) -> Result<Vec<u8>> {
        let blocks = BTreeMap::from_iter(filter.map(|filter| (LEVELDB_FILTER, filter.encode())));
        let metaindex = self.write_block(named_rows(&blocks), Compression::None)?;
        let index = self.index.take();
        let index = self.write_block(index, Compression::None)?;
        Ok(self.format.encode_footer(metaindex, index))
    }

    /// As Pebble and RocksDB have it. Gives the footer.
    fn write_metadata(
        &mut self,
        filter: Option<Handle>,
        tombstones: &[Tombstone],
    ) -> Result<Vec<u8>> {
        let index = self.index.take();
        let index = self.write_block(index, Compression::None)?;
        let mut blocks = BTreeMap::from_iter(filter.map(|filter| (PEBBLE_FILTER, filter.encode())));
        if !tombstones.is_empty() {
            let name = if self.is_rocksdbs() { LEGACY_RANGE_DELETIONS } else { RANGE_DELETIONS };
            blocks.insert(name, self.write_tombstones(tombstones)?.encode());
        }
        let properties = self.properties(filter, index, tombstones.len() as u64);
        blocks.insert(PROPERTIES, self.write_block(properties, Compression::None)?.encode());
        let metaindex = self.write_block(named_rows(&blocks), Compression::None)?;
        Ok(self.format.encode_footer(metaindex, index))
    }

    fn write_tombstones(&mut self, tombstones: &[Tombstone]) -> Result<Handle> {
        let mut block = BlockBuilder::new(1);
        for tombstone in tombstones {
            let trailer = Trailer::new(tombstone.sequence, kind::RANGE_DELETE);
            let [start, end] =
                [&tombstone.start, &tombstone.end].map(|key| unprefixed(self.meta.prefix, key));
            block.add(&InternalKey::new(start, trailer).encode(), end);
            self.bounds.add_tombstone(tombstone);
        }
        self.write_block(block.take(), Compression::None)
    }

    fn properties(&self, filter: Option<Handle>, index: Handle, range_deletions: u64) -> Vec<u8> {
        let statistics = &self.statistics;
        let numbers: [(&[u8], u64); 9] = [
            (b"rocksdb.data.size", filter.unwrap_or(index).offset),
            (b"rocksdb.deleted.keys", statistics.deletions + range_deletions),
            (b"rocksdb.filter.size", filter.map_or(0, |filter| filter.length)),
            (property::INDEX_SIZE, index.stored_length() as u64),
            (b"rocksdb.num.data.blocks", statistics.data_blocks),
            (b"rocksdb.num.entries", statistics.entries + range_deletions),
            (property::RANGE_DELETIONS, range_deletions),
            (b"rocksdb.raw.key.size", statistics.key_bytes),
            (b"rocksdb.raw.value.size", statistics.value_bytes),
        ];
        let mut properties = BTreeMap::from([
            (property::COMPARER, COMPARER.as_bytes().to_vec()),
            (property::INDEX_TYPE, 0_u32.to_le_bytes().to_vec()),
        ]);
        if filter.is_some() {
            properties.insert(b"rocksdb.filter.policy", PEBBLE_FILTER_POLICY.to_vec());
            // Pebble v1 notes that its filter holds whole keys, and not their prefixes.
            properties.insert(b"rocksdb.block.based.table.whole.key.filtering", b"1".to_vec());
        }
        if let Some(prefix) = self.meta.prefix {
            let family = &self.store.families().all[usize::from(prefix)];
            put_varint(properties.entry(property::FAMILY_ID).or_default(), family.id.into());
            properties.insert(property::FAMILY_NAME, family.name.clone());
            properties.insert(b"rocksdb.compression", self.compression.name().into());
            properties.insert(b"rocksdb.block.based.table.prefix.filtering", b"0".to_vec());
        }
        for (name, number) in numbers {
            put_varint(properties.entry(name).or_default(), number);
        }
        named_rows(&properties)
    }

    fn write_block(&mut self, mut stored: Vec<u8>, compression: Compression) -> Result<Handle> {
        let handle = Handle { offset: self.meta.size, length: stored.len() as u64 };
        stored.push(compression as u8);
        stored.extend(self.format.checksum.of(&stored, handle.offset).to_le_bytes());
        self.write(&stored)?;
        Ok(handle)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.meta.size += bytes.len() as u64;
        self.file.write_all(bytes).at(&self.path)
    }
}

fn named_rows(rows: &BTreeMap<&[u8], Vec<u8>>) -> Vec<u8> {
    let mut block = BlockBuilder::new(1);
    for (name, value) in rows {
        block.add(name, value);
    }
    block.take()
}
