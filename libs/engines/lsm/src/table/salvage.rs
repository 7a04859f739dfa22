//! Makes an index of a damaged table from the blocks that can be found in it.

use std::sync::Arc;

use reknit_kv::KeyRange;

use super::block::{self, Handle};
use super::finder::Finder;
use super::footer::read_footer;
use super::index::Index;
use super::layout::Salvage;
use super::meta::TableMeta;
use super::properties::{Properties, decode_tombstones};
use super::store::Store;
use crate::damage::DamageKind;
use crate::engine::Engine;
use crate::error::Result;
use crate::key::{InternalKey, MAX_SEQUENCE, Trailer, kind};
use crate::tombstones::Tombstones;

impl Store {
    /// Searches a table for its blocks, or takes them from the cache.
    pub fn salvage(&self, meta: &TableMeta) -> Result<Arc<Salvage>> {
        let place = (meta.number, 0);
        if let Some(salvage) = self.salvaged.get(place) {
            return Ok(salvage);
        }
        let salvage = Salvage::scan(self, meta)?;
        let weight = salvage.index.weight() + salvage.tombstones.weight();
        Ok(self.salvaged.insert(place, salvage, weight))
    }
}

impl Salvage {
    /// Reads the whole table, and notes the keys that are lost.
    fn scan(store: &Store, meta: &TableMeta) -> Result<Self> {
        let Some(file) = store.file(meta)? else { return Ok(Self::default()) };
        let size = file.size().min(meta.size);
        let footer = read_footer(store.engine, &file, size)?.ok();
        let mut finder = Finder::new(store, meta, size, footer.map(|own| own.format.checksum))?;
        let mut found = Found::default();
        let mut offset = 0;
        while let Some(handle) = finder.next_block(offset)? {
            if let Some(contents) = store.read_block(meta, finder.checksum, handle)? {
                found.add(store, meta, handle, &contents);
            }
            offset = handle.end();
        }
        found.note_tail(store, meta, size);
        found.index.shrink();
        let is_in_known_format = match store.engine {
            Engine::RocksDb => offset > 0,
            _ => found.has_bare_value || !found.has_value && found.last_key.is_some(),
        };
        Ok(Self {
            index: Arc::new(found.index),
            tombstones: Arc::new(found.tombstones.unwrap_or_default()),
            checksum: finder.checksum,
            is_in_known_format,
        })
    }

    /// The blocks whose last key lies after `after`, up to and with `last`.
    pub fn blocks_between(&self, after: Option<&[u8]>, last: &[u8]) -> Index {
        let mut blocks = Index::default();
        for position in after.map_or(0, |key| self.index.position(key))..self.index.len() {
            let key = self.index.key(position);
            if key > last {
                break;
            }
            if Some(key) != after {
                blocks.push(key, self.index.handle(position));
            }
        }
        blocks
    }
}

#[derive(Default)]
struct Found {
    index: Index,
    last_key: Option<InternalKey>,
    data_end: u64,
    /// A sound block of another kind follows the data directly, so no data block is lost there.
    is_data_complete: bool,
    tombstones: Option<Tombstones>,
    has_value: bool,
    has_bare_value: bool,
}

impl Found {
    fn add(&mut self, store: &Store, meta: &TableMeta, handle: Handle, contents: &[u8]) {
        if !self.is_data_complete
            && let Some(data) = DataBlock::decode(contents, meta.prefix, handle)
            && self.last_key.as_ref().is_none_or(|last| *last < data.first)
            && meta.key_range().contains(&data.first.user)
            && meta.key_range().contains(&data.last.user)
        {
            if handle.offset > self.data_end {
                let lost = KeyRange::inclusive(self.reached(meta), &data.first.user);
                store.note(meta, DamageKind::BadBlock, self.data_end, Some(lost));
            }
            self.index.push(&data.last.user, handle);
            self.last_key = Some(data.last);
            self.data_end = handle.end();
            self.has_value |= data.has_value;
            self.has_bare_value |= data.has_bare_value;
            return;
        }
        self.is_data_complete |= handle.offset == self.data_end;
        let tombstones = decode_tombstones(contents, meta);
        if let Some(tombstones) = tombstones.filter(|found| !found.fragments().is_empty()) {
            self.tombstones = Some(tombstones);
        } else if Properties::decode(contents).is_some_and(|found| found.range_deletions == Some(0))
        {
            self.tombstones = Some(Tombstones::default());
        }
    }

    fn reached<'a>(&'a self, meta: &'a TableMeta) -> &'a [u8] {
        &self.last_key.as_ref().unwrap_or(&meta.smallest).user
    }

    fn note_tail(&self, store: &Store, meta: &TableMeta, size: u64) {
        let has_last_key = !meta.is_unbounded && self.last_key.as_ref() == Some(&meta.largest);
        let tail = KeyRange { from: self.reached(meta).to_vec(), ..meta.key_range() };
        let lost = if self.is_data_complete || has_last_key { None } else { Some(tail) };
        if size < meta.size {
            store.note(meta, DamageKind::CutTable, size, lost);
        } else if lost.is_some() {
            store.note(meta, DamageKind::BadBlock, self.data_end, lost);
        }
        if store.engine != Engine::LevelDb && self.tombstones.is_none() {
            store.note(meta, DamageKind::LostRangeDeletions, 0, Some(meta.key_range()));
        }
    }
}

struct DataBlock {
    first: InternalKey,
    last: InternalKey,
    has_value: bool,
    has_bare_value: bool,
}

impl DataBlock {
    /// `None` for a block of any other kind.
    fn decode(contents: &[u8], prefix: Option<u8>, handle: Handle) -> Option<Self> {
        let mut first = None;
        let (mut last_key, mut last_trailer) = (Vec::new(), Trailer::default());
        let (mut has_value, mut has_bare_value) = (false, false);
        let mut is_index = true;
        let mut pointed_end = None;
        block::for_each_row(contents, prefix, |row, value| {
            let trailer = row.trailer();
            let is_separator = trailer.kind() == kind::BLOB && prefix.is_none();
            if is_separator || trailer.is_value().is_err() || trailer.sequence() >= MAX_SEQUENCE {
                return None;
            }
            first.get_or_insert_with(|| InternalKey::new(row.user_key(), trailer));
            row.user_key().clone_into(&mut last_key);
            last_trailer = trailer;
            if trailer.kind() == kind::SET {
                has_value = true;
                has_bare_value |= !matches!(value.first(), Some(0x00 | 0x20));
            }
            // An index can have the keys of a data block, but its values are adjoining handles.
            let mut rest = value;
            let pointed = Handle::take(&mut rest, handle.offset);
            is_index &= rest.is_empty()
                && pointed
                    .is_some_and(|pointed| pointed_end.is_none_or(|end| end == pointed.offset));
            pointed_end = pointed.map(Handle::end);
            Some(())
        })?;
        if is_index {
            return None;
        }
        let last = InternalKey::new(&last_key, last_trailer);
        Some(Self { first: first?, last, has_value, has_bare_value })
    }
}
