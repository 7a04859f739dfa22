//! Access to the tables' files, through bounded caches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use reknit_disk::{Disk, ReadOnlyFile};
use reknit_kv::KeyRange;

use super::block::{self, Handle};
use super::block_checksum::BlockChecksum;
use super::flip_search::FlipSearch;
use super::index::Index;
use super::layout::{Salvage, Table};
use super::meta::TableMeta;
use crate::cache::Cache;
use crate::checksum::Algorithm;
use crate::damage::{DamageKind, DamageList};
use crate::engine::Engine;
use crate::error::{At, Result};
use crate::family::Families;

/// Leaves room for a second database and the caller under the usual limit of 1,024.
const OPEN_FILES: usize = 256;
const TABLE_CACHE: usize = 16 << 20;
/// LevelDB flushes a memtable of hundreds of MB into one table, whose index outweighs a shard.
const LARGE_TABLE_CACHE: usize = 32 << 20;
const PARTITION_CACHE: usize = 24 << 20;
/// Salvaging a table again reads all of it.
const SALVAGE_CACHE: usize = 16 << 20;
/// Lookups of a node's children or ancestors meet the same few blocks again and again.
const BLOCK_CACHE: usize = 1 << 20;
/// Its blocks are up to eight times as large.
const ROCKSDB_BLOCK_CACHE: usize = 8 << 20;
/// Filters are never evicted: loading one costs more than hundreds of the reads that it spares.
const FILTER_BUDGET: u64 = 24 << 20;
/// Enough locks that a check's threads seldom meet at one.
const SHARDS: usize = 8;

pub(crate) struct Store {
    pub disk: Disk,
    pub dir: PathBuf,
    pub engine: Engine,
    /// That of the newest tables.
    pub usual_algorithm: Algorithm,
    /// Set once the manifest is read, and only for RocksDB.
    pub families: OnceLock<Families>,
    pub damage: DamageList,
    flip_search: FlipSearch,
    files: Cache<ReadOnlyFile>,
    pub(super) tables: Cache<Table>,
    pub(super) large_tables: Cache<Table>,
    pub(super) partitions: Cache<Index>,
    pub(super) salvaged: Cache<Salvage>,
    blocks: Cache<Vec<u8>>,
    filters: RwLock<HashMap<u64, Arc<[u8]>>>,
    filter_room: AtomicU64,
}

impl Store {
    pub fn new(
        disk: Disk,
        dir: PathBuf,
        engine: Engine,
        usual_algorithm: Algorithm,
        damage: DamageList,
    ) -> Self {
        Self {
            disk,
            dir,
            engine,
            usual_algorithm,
            families: OnceLock::new(),
            damage,
            flip_search: FlipSearch::default(),
            files: Cache::new(OPEN_FILES, SHARDS),
            tables: Cache::new(TABLE_CACHE, SHARDS),
            large_tables: Cache::new(LARGE_TABLE_CACHE, 1),
            partitions: Cache::new(PARTITION_CACHE, SHARDS),
            salvaged: Cache::new(SALVAGE_CACHE, 1),
            blocks: Cache::new(
                if engine == Engine::RocksDb { ROCKSDB_BLOCK_CACHE } else { BLOCK_CACHE },
                SHARDS,
            ),
            filters: RwLock::default(),
            filter_room: AtomicU64::new(FILTER_BUDGET),
        }
    }

    /// A store on the same files, for reads whose findings must not count as the database's damage.
    pub fn scratch(&self) -> Self {
        let (disk, dir) = (self.disk.clone(), self.dir.clone());
        let empty = Self::new(disk, dir, self.engine, self.usual_algorithm, DamageList::default());
        Self { families: self.families.clone(), ..empty }
    }

    pub fn families(&self) -> &Families {
        static NONE: Families = Families { all: Vec::new(), highest_id: 0, has_unknown_ids: false };
        self.families.get().unwrap_or(&NONE)
    }

    pub fn note(&self, meta: &TableMeta, kind: DamageKind, offset: u64, lost: Option<KeyRange>) {
        self.damage.note(&meta.name(), kind, offset, lost);
    }

    /// `None`, and noted as damage, if the file is gone. Hold it for one read only, so that the
    /// cache bounds the open files.
    pub fn file(&self, meta: &TableMeta) -> Result<Option<Arc<ReadOnlyFile>>> {
        let place = (meta.number, 0);
        if let Some(file) = self.files.get(place) {
            return Ok(Some(file));
        }
        let path = meta.folder.as_deref().unwrap_or(&self.dir).join(meta.file_name());
        let Some(file) = self.disk.open(&path).at(&path)? else {
            self.note(meta, DamageKind::LostTable, 0, Some(meta.key_range()));
            return Ok(None);
        };
        Ok(Some(self.files.insert(place, file, 1)))
    }

    /// The table's filter, if it has one and there is room for it.
    pub fn filter(&self, meta: &TableMeta, table: &Table) -> Result<Option<Arc<[u8]>>> {
        let Some(handle) = table.side_blocks.filter else { return Ok(None) };
        if let Some(filter) = self.filters.read().get(&meta.number) {
            return Ok(Some(Arc::clone(filter)));
        }
        let reserve = |room: u64| room.checked_sub(handle.length);
        if self.filter_room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_err() {
            return Ok(None);
        }
        let filter: Arc<[u8]> = self.read_side_block(meta, table, handle)?.into();
        let mut filters = self.filters.write();
        filters.insert(meta.number, Arc::clone(&filter));
        Ok(Some(filter))
    }

    /// A damaged one reads as empty. As a filter, that rules nothing out.
    pub fn read_side_block(
        &self,
        meta: &TableMeta,
        table: &Table,
        handle: Handle,
    ) -> Result<Vec<u8>> {
        let filter = self.read_block(meta, table.checksum, handle)?;
        if filter.is_none() {
            self.note(meta, DamageKind::BadTableIndex, handle.offset, None);
        }
        Ok(filter.unwrap_or_default())
    }

    /// A block's contents. `None` if it is bad, which the caller notes with what that loses.
    pub fn read_block(
        &self,
        meta: &TableMeta,
        checksum: BlockChecksum,
        handle: Handle,
    ) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file(meta)? else { return Ok(None) };
        let mut stored = vec![0; handle.stored_length()];
        file.read(handle.offset, &mut stored).at(file.path())?;
        let mut contents = Vec::new();
        let is_sound = self.check(meta, checksum, handle, &mut stored)
            && block::unpack(&stored, &mut contents)?;
        Ok(if is_sound { Some(contents) } else { None })
    }

    /// As [`Self::read_block`], for a lookup.
    pub fn recent_block(
        &self,
        meta: &TableMeta,
        checksum: BlockChecksum,
        handle: Handle,
    ) -> Result<Option<Arc<Vec<u8>>>> {
        let place = (meta.number, handle.offset);
        if let Some(contents) = self.blocks.get(place) {
            return Ok(Some(contents));
        }
        Ok(self.read_block(meta, checksum, handle)?.map(|contents| {
            let weight = contents.len();
            self.blocks.insert(place, contents, weight)
        }))
    }

    /// Whether a stored block is sound, once a flipped bit is put back and noted.
    #[inline]
    pub fn check(
        &self,
        meta: &TableMeta,
        checksum: BlockChecksum,
        handle: Handle,
        stored: &mut [u8],
    ) -> bool {
        checksum.is_sound(stored, handle.offset) || self.correct(meta, checksum, handle, stored)
    }

    #[cold]
    fn correct(
        &self,
        meta: &TableMeta,
        checksum: BlockChecksum,
        handle: Handle,
        stored: &mut [u8],
    ) -> bool {
        let Handle { offset, .. } = handle;
        let mut flip = checksum.find_flip(stored, offset);
        if flip.is_none() && checksum.algorithm == Algorithm::Xxh3 {
            let noted = self.damage.flips_in(&meta.name(), offset..handle.end());
            flip = checksum
                .try_flips(stored, offset, noted.into_iter().map(|place| place - offset))
                .or_else(|| self.flip_search.find(checksum, meta.number, offset, stored));
        }
        let Some(flip) = flip else { return false };
        flip.apply(stored);
        self.damage.note_flip(&meta.name(), flip.moved_by(offset));
        true
    }
}
