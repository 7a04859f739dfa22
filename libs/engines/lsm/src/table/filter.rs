//! Bloom filters, which spare a lookup the tables that lack its key.

use std::ops::Range;

use crate::coding::u32_at;
use crate::engine::Engine;

pub(crate) const PEBBLE_FILTER: &[u8] = b"fullfilter.rocksdb.BuiltinBloomFilter";
pub(crate) const LEVELDB_FILTER: &[u8] = b"filter.leveldb.BuiltinBloomFilter";

/// Whether a table may hold `key`. A malformed filter rules nothing out.
pub(crate) fn table_may_contain(engine: Engine, filter: &[u8], key: &[u8]) -> bool {
    engine != Engine::Pebble || ask_pebble(filter, hash(engine, key)).unwrap_or(true)
}

/// The same for the block at `offset`.
pub(crate) fn block_may_contain(engine: Engine, filter: &[u8], offset: u64, key: &[u8]) -> bool {
    engine != Engine::LevelDb || ask_leveldb(filter, offset, hash(engine, key)).unwrap_or(true)
}

/// Pebble has one filter for the table, in which all of a key's bits share a cache line.
fn ask_pebble(filter: &[u8], hash: u32) -> Option<bool> {
    let (lines, [probes, line_count @ ..]) = filter.split_last_chunk::<5>()?;
    let line_count = u32::from_le_bytes(*line_count) as usize;
    let line_length = lines.len().checked_div(line_count)?;
    probe(&lines[pebble_line(hash, line_count, line_length)], *probes, hash)
}

/// The bytes of a Pebble filter that hold a key's bits.
pub(crate) fn pebble_line(hash: u32, line_count: usize, line_length: usize) -> Range<usize> {
    let start = hash as usize % line_count * line_length;
    start..start + line_length
}

/// LevelDB has one filter for each span of file offsets.
fn ask_leveldb(filters: &[u8], block_offset: u64, hash: u32) -> Option<bool> {
    let (&span_bits, filters) = filters.split_last()?;
    let offsets = u32::from_le_bytes(*filters.last_chunk()?) as usize;
    let span = usize::try_from(block_offset.checked_shr(span_bits.into())?).ok()?;
    let entry = span.checked_mul(4)?.checked_add(offsets)?;
    let (start, end) = (u32_at(filters, entry)?, u32_at(filters, entry + 4)?);
    let (&probes, bits) = filters.get(start as usize..end as usize)?.split_last()?;
    probe(bits, probes, hash)
}

fn probe(bits: &[u8], probes: u8, hash: u32) -> Option<bool> {
    let count = u32::try_from(bits.len() * 8).ok().filter(|count| *count > 0)?;
    let is_set = |bit: u32| bits[bit as usize / 8] & (1 << (bit % 8)) != 0;
    Some(probed_bits(hash, probes, count).all(is_set))
}

pub(crate) fn probed_bits(hash: u32, probes: u8, bit_count: u32) -> impl Iterator<Item = u32> {
    let stride = hash.rotate_right(17);
    (0..u32::from(probes))
        .map(move |probe| hash.wrapping_add(probe.wrapping_mul(stride)) % bit_count)
}

/// The hash of a user key. The engines differ in whether its last bytes count as signed.
pub(crate) fn hash(engine: Engine, key: &[u8]) -> u32 {
    const SEED: u32 = 0xbc9f_1d34;
    const MULTIPLIER: u32 = 0xc6a4_a793;
    let (words, tail) = key.as_chunks();
    let mut hash = SEED ^ (key.len() as u32).wrapping_mul(MULTIPLIER);
    for word in words {
        hash = hash.wrapping_add(u32::from_le_bytes(*word)).wrapping_mul(MULTIPLIER);
        hash ^= hash >> 16;
    }
    if tail.is_empty() {
        return hash;
    }
    for (position, byte) in tail.iter().enumerate() {
        let widened = match engine {
            Engine::Pebble | Engine::RocksDb => *byte as i8 as u32,
            Engine::LevelDb => u32::from(*byte),
        };
        hash = hash.wrapping_add(widened << (8 * position));
    }
    hash = hash.wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 24)
}
