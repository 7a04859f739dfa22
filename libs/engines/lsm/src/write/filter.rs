//! Builds a table's Bloom filter, as geth has each engine build it. Pebble's is RocksDB's older kind,
//! which every version reads.

use crate::engine::Engine;
use crate::table::filter::{hash, pebble_line, probed_bits};

/// geth's setting for both engines.
const BITS_PER_KEY: usize = 10;
/// Both engines derive this as `BITS_PER_KEY * ln(2)`, rounded down.
const PROBES: u8 = 6;

/// Pebble's deepest level. It reads no filter there, so geth writes none.
const UNFILTERED_LEVEL: u8 = 6;
const PEBBLE_LINE_BYTES: usize = 64;
/// Hashes to hold until the table's key count is known. Limits their memory to 16 MiB.
const MAX_HASHES: usize = 4 << 20;

/// LevelDB has one filter for the blocks that start in each 2 KiB of the file.
const LEVELDB_SPAN_BITS: u8 = 11;
const LEVELDB_MIN_BITS: usize = 64;

pub(super) enum FilterBuilder {
    Pebble(PebbleFilter),
    LevelDb(LevelDbFilters),
}

impl FilterBuilder {
    /// `None` if the engine's own tables in `level` have no filter.
    pub fn new(engine: Engine, level: u8) -> Option<Self> {
        match engine {
            Engine::LevelDb => Some(Self::LevelDb(LevelDbFilters::default())),
            Engine::Pebble if level >= UNFILTERED_LEVEL => None,
            Engine::Pebble | Engine::RocksDb => Some(Self::Pebble(PebbleFilter::default())),
        }
    }

    /// Takes a user key, and the offset of its data block. Deleted keys belong in the filter too:
    /// a lookup that missed the deletion would find an older value.
    pub fn add(&mut self, key: &[u8], block_offset: u64) {
        match self {
            Self::Pebble(filter) => filter.add(hash(Engine::Pebble, key)),
            Self::LevelDb(filters) => filters.add(hash(Engine::LevelDb, key), block_offset),
        }
    }

    /// The contents of the filter block.
    pub fn finish(self) -> Vec<u8> {
        match self {
            Self::Pebble(filter) => filter.finish(),
            Self::LevelDb(filters) => filters.finish(),
        }
    }
}

#[derive(Default)]
pub(super) struct PebbleFilter {
    /// The keys that are not in `lines` yet.
    hashes: Vec<u32>,
    /// Empty until the filter's size is chosen.
    lines: Vec<u8>,
}

impl PebbleFilter {
    fn add(&mut self, hash: u32) {
        self.hashes.push(hash);
        if self.hashes.len() == MAX_HASHES {
            // The key count is a guess. More keys than that only raise the false positives.
            self.insert_hashes(2 * MAX_HASHES);
        }
    }

    /// The first call sizes the filter for `key_count` keys.
    fn insert_hashes(&mut self, key_count: usize) {
        if self.lines.is_empty() && key_count > 0 {
            // An odd count lets all of a hash's bits take part in choosing the line.
            let line_count = (key_count * BITS_PER_KEY).div_ceil(8 * PEBBLE_LINE_BYTES) | 1;
            self.lines = vec![0; line_count * PEBBLE_LINE_BYTES];
        }
        let line_count = self.lines.len() / PEBBLE_LINE_BYTES;
        for hash in self.hashes.drain(..) {
            set_bits(&mut self.lines[pebble_line(hash, line_count, PEBBLE_LINE_BYTES)], hash);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.insert_hashes(self.hashes.len());
        let line_count = (self.lines.len() / PEBBLE_LINE_BYTES) as u32;
        let mut block = self.lines;
        block.push(if line_count == 0 { 0 } else { PROBES });
        block.extend(line_count.to_le_bytes());
        block
    }
}

#[derive(Default)]
pub(super) struct LevelDbFilters {
    /// The keys of the current span.
    hashes: Vec<u32>,
    /// The filters of the spans before it, end to end, and where each starts.
    filters: Vec<u8>,
    starts: Vec<u32>,
}

impl LevelDbFilters {
    fn add(&mut self, hash: u32, block_offset: u64) {
        while (self.starts.len() as u64) < block_offset >> LEVELDB_SPAN_BITS {
            self.close_span();
        }
        self.hashes.push(hash);
    }

    /// A span in which no block starts has a filter of no bytes.
    fn close_span(&mut self) {
        let start = self.filters.len();
        self.starts.push(start as u32);
        if self.hashes.is_empty() {
            return;
        }
        let bits = (self.hashes.len() * BITS_PER_KEY).max(LEVELDB_MIN_BITS);
        self.filters.resize(start + bits.div_ceil(8), 0);
        for hash in self.hashes.drain(..) {
            set_bits(&mut self.filters[start..], hash);
        }
        self.filters.push(PROBES);
    }

    fn finish(mut self) -> Vec<u8> {
        self.close_span();
        self.starts.push(self.filters.len() as u32);
        let mut block = self.filters;
        block.extend(self.starts.iter().flat_map(|start| start.to_le_bytes()));
        block.push(LEVELDB_SPAN_BITS);
        block
    }
}

fn set_bits(bits: &mut [u8], hash: u32) {
    for bit in probed_bits(hash, PROBES, bits.len() as u32 * 8) {
        bits[bit as usize / 8] |= 1 << (bit % 8);
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_64;

    use super::*;
    use crate::table::filter::table_may_contain;

    #[test]
    fn a_table_with_more_keys_than_are_held_loses_none() {
        let key = |id: u64| xxh3_64(&id.to_le_bytes()).to_le_bytes();
        let count = MAX_HASHES as u64 + 100_000;
        let mut filter = PebbleFilter::default();
        for id in 0..count {
            filter.add(hash(Engine::Pebble, &key(id)));
        }
        assert!(filter.hashes.capacity() <= MAX_HASHES);
        let block = filter.finish();
        let may_contain = |id: &u64| table_may_contain(Engine::Pebble, &block, &key(*id));
        assert!((0..count).all(|id| may_contain(&id)));
        assert!((count..count + 100_000).filter(may_contain).count() < 2_000);
    }
}
