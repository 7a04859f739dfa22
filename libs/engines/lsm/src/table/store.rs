//! Access to the tables' files, through bounded caches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use reknit_disk::{Disk, ReadOnlyFile};

use super::block::{self, Handle, Verdict};
use super::index::Index;
use super::salvage::Salvage;
use super::{Table, TableMeta, open};
use crate::cache::Cache;
use crate::damage::{DamageKind, DamageList};
use crate::error::{At, Result};
use crate::identity::Engine;
use crate::key::KeyRange;

/// Leaves room for a second database and the caller under the usual limit of 1,024.
const OPEN_FILES: usize = 256;
const TABLE_CACHE: usize = 16 << 20;
/// LevelDB flushes a memtable of hundreds of MB into one table, whose index outweighs a shard.
const LARGE_TABLE_CACHE: usize = 32 << 20;
const PARTITION_CACHE: usize = 24 << 20;
/// Salvaging a table again reads all of it.
const SALVAGE_CACHE: usize = 16 << 20;
/// Filters are never evicted: loading one costs more than hundreds of the reads that it spares.
const FILTER_BUDGET: u64 = 24 << 20;
/// Enough locks that a check's threads seldom meet at one.
const SHARDS: usize = 8;

pub(crate) struct Store {
    pub disk: Disk,
    pub dir: PathBuf,
    pub engine: Engine,
    pub damage: DamageList,
    files: Cache<ReadOnlyFile>,
    tables: Cache<Table>,
    large_tables: Cache<Table>,
    partitions: Cache<Index>,
    salvaged: Cache<Salvage>,
    filters: RwLock<HashMap<u64, Arc<[u8]>>>,
    filter_room: AtomicU64,
}

impl Store {
    pub fn new(disk: Disk, dir: PathBuf, engine: Engine, damage: DamageList) -> Self {
        Self {
            disk,
            dir,
            engine,
            damage,
            files: Cache::new(OPEN_FILES, SHARDS),
            tables: Cache::new(TABLE_CACHE, SHARDS),
            large_tables: Cache::new(LARGE_TABLE_CACHE, 1),
            partitions: Cache::new(PARTITION_CACHE, SHARDS),
            salvaged: Cache::new(SALVAGE_CACHE, 1),
            filters: RwLock::default(),
            filter_room: AtomicU64::new(FILTER_BUDGET),
        }
    }

    /// A store on the same files, for reads whose findings must not count as the database's damage.
    pub fn scratch(&self) -> Self {
        Self::new(self.disk.clone(), self.dir.clone(), self.engine, DamageList::default())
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

    pub fn table(&self, meta: &TableMeta) -> Result<Arc<Table>> {
        let place = (meta.number, 0);
        if let Some(table) = self.tables.get(place).or_else(|| self.large_tables.get(place)) {
            return Ok(table);
        }
        let table = open::open(self, meta)?;
        let weight = table.weight();
        let cache =
            if self.tables.has_room_for(weight) { &self.tables } else { &self.large_tables };
        Ok(cache.insert(place, table, weight))
    }

    pub fn salvage(&self, meta: &TableMeta) -> Result<Arc<Salvage>> {
        let place = (meta.number, 0);
        if let Some(salvage) = self.salvaged.get(place) {
            return Ok(salvage);
        }
        let salvage = Salvage::scan(self, meta)?;
        let weight = salvage.index.weight() + salvage.tombstones.weight();
        Ok(self.salvaged.insert(place, salvage, weight))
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

    /// The table's filter, if it has one and there is room for it.
    pub fn filter(&self, meta: &TableMeta, table: &Table) -> Result<Option<Arc<[u8]>>> {
        let Some(handle) = table.filter else { return Ok(None) };
        if let Some(filter) =
            self.filters.read().unwrap_or_else(PoisonError::into_inner).get(&meta.number)
        {
            return Ok(Some(Arc::clone(filter)));
        }
        let reserve = |room: u64| room.checked_sub(handle.length);
        if self.filter_room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_err() {
            return Ok(None);
        }
        let filter: Arc<[u8]> = self.read_filter(meta, handle)?.into();
        let mut filters = self.filters.write().unwrap_or_else(PoisonError::into_inner);
        filters.insert(meta.number, Arc::clone(&filter));
        Ok(Some(filter))
    }

    /// A damaged filter reads as empty, which rules nothing out.
    pub fn read_filter(&self, meta: &TableMeta, handle: Handle) -> Result<Vec<u8>> {
        let filter = self.read_block(meta, handle)?;
        if filter.is_none() {
            self.note(meta, DamageKind::BadTableIndex, handle.offset, None);
        }
        Ok(filter.unwrap_or_default())
    }

    /// A block's contents. `None` if it is bad, which the caller notes with what that loses.
    pub fn read_block(&self, meta: &TableMeta, handle: Handle) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.file(meta)? else { return Ok(None) };
        let mut stored = vec![0; handle.stored_length()];
        file.read(handle.offset, &mut stored).at(file.path())?;
        let mut contents = Vec::new();
        let is_sound =
            self.check(meta, handle, &mut stored) && block::unpack(&stored, &mut contents)?;
        Ok(is_sound.then_some(contents))
    }

    /// Whether a stored block is sound, once a flipped bit is put back and noted.
    pub fn check(&self, meta: &TableMeta, handle: Handle, stored: &mut [u8]) -> bool {
        match block::check(stored) {
            Verdict::Sound => true,
            Verdict::Corrected(flip) => {
                self.damage.note_flip(&meta.name(), flip.moved_by(handle.offset));
                true
            }
            Verdict::Bad => false,
        }
    }
}
