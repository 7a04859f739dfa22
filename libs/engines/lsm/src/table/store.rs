//! Access to the tables' files, through bounded caches.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use reknit_disk::{Disk, ReadOnlyFile};
use reknit_kv::KeyRange;

use super::block::{self, Handle, Verdict};
use super::index::Index;
use super::layout::{Salvage, Table};
use super::meta::TableMeta;
use crate::cache::Cache;
use crate::damage::{DamageKind, DamageList};
use crate::engine::Engine;
use crate::error::{At, Result};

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
    pub(super) tables: Cache<Table>,
    pub(super) large_tables: Cache<Table>,
    pub(super) partitions: Cache<Index>,
    pub(super) salvaged: Cache<Salvage>,
    blocks: Cache<Vec<u8>>,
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
            blocks: Cache::new(BLOCK_CACHE, SHARDS),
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

    /// The table's filter, if it has one and there is room for it.
    pub fn filter(&self, meta: &TableMeta, table: &Table) -> Result<Option<Arc<[u8]>>> {
        let Some(handle) = table.filter else { return Ok(None) };
        if let Some(filter) = self.filters.read().get(&meta.number) {
            return Ok(Some(Arc::clone(filter)));
        }
        let reserve = |room: u64| room.checked_sub(handle.length);
        if self.filter_room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_err() {
            return Ok(None);
        }
        let filter: Arc<[u8]> = self.read_filter(meta, handle)?.into();
        let mut filters = self.filters.write();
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
        Ok(if is_sound { Some(contents) } else { None })
    }

    /// As [`Self::read_block`], for a lookup.
    pub fn recent_block(&self, meta: &TableMeta, handle: Handle) -> Result<Option<Arc<Vec<u8>>>> {
        let place = (meta.number, handle.offset);
        if let Some(contents) = self.blocks.get(place) {
            return Ok(Some(contents));
        }
        Ok(self.read_block(meta, handle)?.map(|contents| {
            let weight = contents.len();
            self.blocks.insert(place, contents, weight)
        }))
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
