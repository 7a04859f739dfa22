//! A sorted index of a stretch of one log, which holds neither its keys nor its values.
//!
//! Entries are sorted into groups that play the part of a table's blocks. Only each group's last
//! key stays in memory, so an entry costs about 18 bytes.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::batch::Encoded;
use super::file::{LogFile, Position};
use crate::engine::Engine;
use crate::error::{At, Result};
use crate::family::unprefixed;
use crate::key::Trailer;
use crate::table::block::{self, Handle};
use crate::table::index::Index;

/// A seek reads a whole group, entry by entry, so groups are small.
const GROUP_ENTRIES: usize = 32;
const GROUP_BYTES: u64 = 16 << 10;

/// The memory in which a segment is sorted. More would mean fewer segments to merge.
const SORT_BUDGET: usize = 32 << 20;
/// The most of a log that a segment covers, unless the log is held in memory. The sorted copy reads
/// that much at once. An entry that is longer has a segment to itself.
const SPAN_BUDGET: u64 = 32 << 20;

#[derive(Clone, Copy)]
struct Slot {
    /// From the segment's first entry, as is `sequence`.
    offset: u32,
    sequence: u32,
    length: u32,
    /// Spares a lookup the reading of other keys.
    key_hash: u16,
    kind: u8,
    /// It counts only in RocksDB.
    prefix: u8,
}

fn key_hash(key: &[u8]) -> u16 {
    xxh3_64(key) as u16
}

pub(crate) struct Segment {
    file: Arc<LogFile>,
    path: PathBuf,
    first: (Position, u64),
    /// The bytes of the log that hold its entries.
    span: Range<u64>,
    slots: Vec<Slot>,
    /// A handle's offset is the group's first slot, and its length the group's bytes.
    pub groups: Index,
}

impl Segment {
    pub fn file_number(&self) -> u64 {
        self.file.number
    }

    pub fn entry_count(&self) -> u64 {
        self.slots.len() as u64
    }

    /// Whether a group is one entry that is too large for any group.
    pub fn is_oversized(&self, group: usize) -> bool {
        self.groups.handle(group).length > GROUP_BYTES
    }

    /// Appends a group to `rows`, as the rows of a block. It reads each entry on its own.
    pub fn read_group(&self, group: usize, rows: &mut Vec<u8>) -> Result<()> {
        let mut scratch = Vec::new();
        for slot in self.slots_of(group) {
            let (key, value) = self.read(slot, &mut scratch)?;
            block::put_row(rows, self.prefix(slot), key, self.trailer(slot), value);
        }
        Ok(())
    }

    /// As [`Self::read_group`], but from `span`, which it first fills with all of the segment's
    /// bytes if it is empty.
    pub fn read_group_through(
        &self,
        span: &mut Vec<u8>,
        group: usize,
        rows: &mut Vec<u8>,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        if span.is_empty() {
            let length = (self.span.end - self.span.start) as usize;
            span.reserve_exact(length.max(SPAN_BUDGET as usize));
            span.resize(length, 0);
            if !self.file.read(self.span.start, span)? {
                return self.changed();
            }
        }
        for slot in self.slots_of(group) {
            let position = self.position(slot);
            let bytes = position.span(slot.length as usize);
            let [start, end] = [bytes.start, bytes.end].map(|at| (at - self.span.start) as usize);
            span[start..end].clone_into(scratch);
            position.remove_headers(scratch);
            let (key, value) = self.decode(scratch)?;
            block::put_row(rows, self.prefix(slot), key, self.trailer(slot), value);
        }
        Ok(())
    }

    /// The newest version of `key`.
    pub fn find(&self, key: &[u8]) -> Result<Option<(Trailer, Vec<u8>)>> {
        let group = self.groups.position(key);
        if group == self.groups.len() {
            return Ok(None);
        }
        let hash = key_hash(key);
        let mut scratch = Vec::new();
        for slot in self.slots_of(group).iter().filter(|slot| slot.key_hash == hash) {
            let (found, value) = self.read(slot, &mut scratch)?;
            let prefix = self.prefix(slot);
            if key.starts_with(prefix.as_slice()) && found == unprefixed(prefix, key) {
                return Ok(Some((self.trailer(slot), value.to_vec())));
            }
        }
        Ok(None)
    }

    pub fn approximate_size(&self, from: &[u8], to: &[u8]) -> u64 {
        let end = if to.is_empty() { self.groups.len() } else { self.groups.position(to) };
        (self.groups.position(from)..end).map(|group| self.groups.handle(group).length).sum()
    }

    fn slots_of(&self, group: usize) -> &[Slot] {
        let start = |group| self.groups.handle(group).offset as usize;
        let end = if group + 1 < self.groups.len() { start(group + 1) } else { self.slots.len() };
        &self.slots[start(group)..end]
    }

    fn prefix(&self, slot: &Slot) -> Option<u8> {
        if self.file.engine == Engine::RocksDb { Some(slot.prefix) } else { None }
    }

    fn trailer(&self, slot: &Slot) -> Trailer {
        Trailer::new(self.first.1 + u64::from(slot.sequence), slot.kind)
    }

    fn position(&self, slot: &Slot) -> Position {
        let (first, _) = self.first;
        Position { offset: first.offset + u64::from(slot.offset), ..first }
    }

    fn read<'a>(&self, slot: &Slot, scratch: &'a mut Vec<u8>) -> Result<(&'a [u8], &'a [u8])> {
        if !self.file.read_payload(self.position(slot), slot.length as usize, scratch)? {
            return self.changed();
        }
        self.decode(scratch)
    }

    /// An entry's key and value.
    fn decode<'a>(&self, entry: &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
        match Encoded::parse(self.file.engine, entry) {
            Some(encoded) if encoded.length == entry.len() => {
                Ok((encoded.key, &entry[encoded.value_start..]))
            }
            _ => self.changed(),
        }
    }

    fn changed<T>(&self) -> Result<T> {
        Err(io::Error::new(ErrorKind::InvalidData, "changed while being read")).at(&self.path)
    }
}

struct Unsorted {
    key: Range<u32>,
    slot: Slot,
}

/// Cuts a log's entries into segments.
pub(crate) struct SegmentBuilder {
    file: Arc<LogFile>,
    path: PathBuf,
    first: Option<(Position, u64)>,
    /// Where the last entry ends in the log.
    end: u64,
    keys: Vec<u8>,
    entries: Vec<Unsorted>,
    segments: Vec<Segment>,
}

impl SegmentBuilder {
    pub fn new(file: Arc<LogFile>, path: PathBuf) -> Self {
        Self {
            file,
            path,
            first: None,
            end: 0,
            keys: Vec::new(),
            entries: Vec::new(),
            segments: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        prefix: Option<u8>,
        key: &[u8],
        trailer: Trailer,
        position: Position,
        length: u32,
    ) {
        let used = self.keys.len() + key.len() + self.entries.len() * size_of::<Unsorted>();
        let end = position.span(length as usize).end;
        let covered = self.first.map_or(0, |(first, _)| end - first.offset);
        let fits = used < SORT_BUDGET && (covered <= SPAN_BUDGET || self.file.is_held());
        let distances = if fits { self.distances(position, trailer) } else { None };
        let (offset, sequence) = distances.unwrap_or_else(|| {
            self.seal();
            self.first = Some((position, trailer.sequence()));
            (0, 0)
        });
        self.end = end;
        let start = self.keys.len() as u32;
        self.keys.extend(prefix);
        self.keys.extend_from_slice(key);
        let (key_hash, prefix) = (key_hash(&self.keys[start as usize..]), prefix.unwrap_or(0));
        let slot = Slot { offset, sequence, length, key_hash, kind: trailer.kind(), prefix };
        self.entries.push(Unsorted { key: start..self.keys.len() as u32, slot });
    }

    /// The segments of all entries added since the last call.
    pub fn take(&mut self) -> Vec<Segment> {
        self.seal();
        std::mem::take(&mut self.segments)
    }

    fn distances(&self, position: Position, trailer: Trailer) -> Option<(u32, u32)> {
        let (first_position, first_sequence) = self.first?;
        let offset = position.offset - first_position.offset;
        let sequence = trailer.sequence().checked_sub(first_sequence)?;
        Some((offset.try_into().ok()?, sequence.try_into().ok()?))
    }

    fn seal(&mut self) {
        let Some(first) = self.first.take() else { return };
        let key_of =
            |entry: &Unsorted| &self.keys[entry.key.start as usize..entry.key.end as usize];
        self.entries.sort_unstable_by(|a, b| {
            key_of(a).cmp(key_of(b)).then(b.slot.sequence.cmp(&a.slot.sequence))
        });

        let mut groups = Index::default();
        let (mut start, mut bytes) = (0, 0);
        for (position, entry) in self.entries.iter().enumerate() {
            bytes += u64::from(entry.slot.length);
            let is_full = position + 1 - start == GROUP_ENTRIES;
            let next = self.entries.get(position + 1);
            if is_full || next.is_none_or(|next| bytes + u64::from(next.slot.length) > GROUP_BYTES)
            {
                groups.push(key_of(entry), Handle { offset: start as u64, length: bytes });
                (start, bytes) = (position + 1, 0);
            }
        }
        groups.shrink();
        let slots = self.entries.iter().map(|entry| entry.slot).collect();
        let (file, path) = (Arc::clone(&self.file), self.path.clone());
        let span = first.0.offset..self.end;
        self.segments.push(Segment { file, path, first, span, slots, groups });
        self.entries.clear();
        self.keys.clear();
    }
}
