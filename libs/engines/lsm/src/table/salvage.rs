//! Finds a table's blocks without its index.
//!
//! Blocks lie end to end, and each ends in its own checksum. So from a block's start, its end is
//! the first place where the next four bytes are the checksum of all before. After a damaged
//! stretch, every place that looks like a start is tried.

use std::sync::Arc;

use reknit_kv::KeyRange;

use super::block::{self, BLOCK_TRAILER, Handle, SNAPPY, UNCOMPRESSED};
use super::index::Index;
use super::layout::Salvage;
use super::meta::TableMeta;
use super::properties::{Properties, decode_tombstones};
use super::store::Store;
use super::window::{LARGEST_READ, Window};
use crate::checksum;
use crate::coding::{take_varint, u32_at};
use crate::damage::DamageKind;
use crate::engine::Engine;
use crate::error::Result;
use crate::key::{InternalKey, MAX_SEQUENCE, TRAILER_LENGTH, Trailer, kind};
use crate::tombstones::Tombstones;

/// How far the end of a block is sought when its start is a guess. Most blocks are 4 KiB.
const GUESSED_BLOCK_LIMIT: u64 = 64 << 10;
/// Fruitless searches may cover this many times the file, and a little more for small ones. That
/// keeps the time linear whatever the file holds.
const EFFORT: u64 = 16;
const MIN_EFFORT: u64 = 16 << 20;
/// How much of a file is examined at a time.
const PIECE: u64 = 8 << 10;
/// Enough to see a snappy header and the first row's lengths.
const START_LENGTH: usize = 12;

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
        let effort = size.saturating_mul(EFFORT).max(MIN_EFFORT);
        let mut finder = Finder { store, meta, size, effort, window: Window::new(LARGEST_READ) };
        let mut found = Found::default();
        let mut offset = 0;
        while let Some(handle) = finder.next_block(offset)? {
            if let Some(contents) = store.read_block(meta, handle)? {
                found.add(store, meta, handle, &contents);
            }
            offset = handle.end();
        }
        found.note_tail(store, meta, size);
        found.index.shrink();
        Ok(Self {
            index: Arc::new(found.index),
            tombstones: Arc::new(found.tombstones.unwrap_or_default()),
            is_in_geths_format: found.has_bare_value
                || !found.has_value && found.last_key.is_some(),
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

struct Finder<'a> {
    store: &'a Store,
    meta: &'a TableMeta,
    size: u64,
    effort: u64,
    window: Window,
}

impl Finder<'_> {
    /// The first sound block at or after `offset`, which is where one should start.
    fn next_block(&mut self, offset: u64) -> Result<Option<Handle>> {
        // A search to the end of the file must leave effort for the guesses.
        let limit =
            if self.effort > self.size * EFFORT / 2 { self.size } else { GUESSED_BLOCK_LIMIT };
        if let Some(handle) = self.block_at(offset, limit)? {
            return Ok(Some(handle));
        }
        for start in offset + 1..self.size.saturating_sub(START_LENGTH as u64) {
            if self.effort == 0 {
                break;
            }
            let bytes = self.window.read(self.store, self.meta, start, START_LENGTH)?;
            if looks_like_start(bytes)
                && let Some(handle) = self.block_at(start, GUESSED_BLOCK_LIMIT)?
            {
                return Ok(Some(handle));
            }
        }
        Ok(None)
    }

    fn block_at(&mut self, offset: u64, limit: u64) -> Result<Option<Handle>> {
        let end = self.size.min(offset + limit);
        let mut crc = 0;
        let mut start = offset;
        while start + BLOCK_TRAILER <= end {
            let length = (end - start).min(PIECE) as usize;
            let bytes = self.window.read(self.store, self.meta, start, length)?;
            let candidates = length - 4;
            let mut summed = 0;
            for position in (0..candidates).filter(|at| matches!(bytes[*at], UNCOMPRESSED | SNAPPY))
            {
                crc = crc32c::crc32c_append(crc, &bytes[summed..=position]);
                summed = position + 1;
                if u32_at(bytes, summed) == Some(checksum::mask(crc)) {
                    return Ok(Some(Handle { offset, length: start + position as u64 - offset }));
                }
            }
            crc = crc32c::crc32c_append(crc, &bytes[summed..candidates]);
            start += candidates as u64;
        }
        self.effort = self.effort.saturating_sub(start - offset);
        Ok(None)
    }
}

/// A block's first row shares nothing, and its key has at least a trailer.
fn looks_like_start(bytes: &[u8]) -> bool {
    let is_first_row =
        |row: &[u8]| matches!(row, [0, own, ..] if usize::from(*own) >= TRAILER_LENGTH);
    is_first_row(bytes) || first_snappy_literal(bytes).is_some_and(is_first_row)
}

fn first_snappy_literal(mut bytes: &[u8]) -> Option<&[u8]> {
    take_varint(&mut bytes)?;
    let (tag, rest) = bytes.split_first().filter(|(tag, _)| *tag & 3 == 0)?;
    let length_bytes = usize::from(tag >> 2).saturating_sub(59);
    rest.get(length_bytes..)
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
            && let Some(data) = DataBlock::decode(contents, handle)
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
        if store.engine == Engine::Pebble && self.tombstones.is_none() {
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
    fn decode(contents: &[u8], handle: Handle) -> Option<Self> {
        let mut first = None;
        let (mut last_key, mut last_trailer) = (Vec::new(), Trailer::default());
        let (mut has_value, mut has_bare_value) = (false, false);
        let mut is_index = true;
        let mut pointed_end = None;
        block::for_each_row(contents, |row, value| {
            let trailer = row.trailer();
            if trailer.is_value().is_err() || trailer.sequence() >= MAX_SEQUENCE {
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
