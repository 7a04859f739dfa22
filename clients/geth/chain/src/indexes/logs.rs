//! The index of logs, geth's "filter maps".
//!
//! Each address and topic of each log has a position in one long sequence, with a free position
//! between blocks. A map covers 65,536 positions, and has one entry for each, in a row that follows
//! from the value. So a row that is lost or out of date shows as positions that are missing or
//! extra.

use std::collections::BTreeMap;
use std::ops::Range;

use alloy_primitives::B256;
use alloy_rlp::Decodable;
use reknit_kv::{KeyRange, Snapshot, StoreError};
use serde::Serialize;

use super::kind::Index;
use super::sums::{IndexSums, add, spread, subtract};
use crate::blocks::Blocks;
use crate::chain::Chain;
use crate::keys::big_endian;
use crate::rlp::take_list;

/// geth builds an index of any other version anew.
const VERSION: u32 = 2;
const MAP_POSITIONS: u64 = 1 << 16;
const MAP_ROWS: u64 = 1 << 16;
const MAX_TOPICS: u64 = 4;
const EPOCH_MAPS: u64 = 1 << 10;
/// An entry is eight bits of a hash, and then the position within its map.
const ENTRY_BYTES: usize = 3;

/// The part of the index that geth will keep when it starts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LogIndex {
    /// The blocks that are indexed in full.
    pub blocks: Range<u64>,
    maps: Range<u64>,
    /// The positions of those blocks. None if a pointer to either end is lost.
    positions: Option<Range<u64>>,
}

/// The marker `fm-R`.
struct Marker {
    /// Where the head block ends, if it is indexed.
    head_end: Option<u64>,
    blocks: Range<u64>,
    maps: Range<u64>,
}

impl Marker {
    fn decode(mut stored: &[u8]) -> Option<Self> {
        let fields = &mut take_list(&mut stored)?;
        if u32::decode(fields).ok()? != VERSION {
            return None;
        }
        let is_head_indexed = bool::decode(fields).ok()?;
        let mut number = || u64::decode(fields).ok();
        let head_end = number()?;
        Some(Self {
            head_end: if is_head_indexed { Some(head_end) } else { None },
            blocks: number()?..number()?,
            maps: number()?..u32::try_from(number()?).ok()?.into(),
        })
    }
}

impl LogIndex {
    pub fn inspect(store: &dyn Snapshot, chain: &Chain) -> Result<Option<Self>, StoreError> {
        let marker = Index::Logs.marker(store)?.and_then(|stored| Marker::decode(&stored));
        let Some(Marker { mut head_end, mut blocks, mut maps }) = marker else { return Ok(None) };
        // geth drops the last maps for as long as they end in a block that is not of its chain.
        let mut stored = Blocks::in_place(store, chain, 0);
        let all_maps = maps.clone();
        while !maps.is_empty() {
            let Some((number, hash)) = last_block(store, maps.end - 1)? else { return Ok(None) };
            if maps != all_maps {
                (head_end, blocks.end) = (None, number);
            }
            let is_abandoned = stored.canonical(number)?.is_some_and(|own| own != hash);
            if number <= chain.head.number && !is_abandoned {
                break;
            }
            maps.end -= 1;
        }
        blocks.start = blocks.start.max(chain.tail).max(chain.first);
        if maps.is_empty() || blocks.is_empty() {
            return Ok(None);
        }
        let start = pointer(store, blocks.start)?;
        let end = if head_end.is_some() { head_end } else { pointer(store, blocks.end)? };
        Ok(Some(Self { blocks, maps, positions: start.zip(end).map(|(start, end)| start..end) }))
    }

    pub fn add_block(
        &self,
        number: u64,
        topic_counts: &[u8],
        pointers: &BTreeMap<u64, u64>,
        sums: &mut IndexSums,
    ) {
        let Some(mut position) = pointers.get(&number).copied() else {
            sums.broken.insert(Index::Logs);
            return;
        };
        for topics in topic_counts {
            let values = u64::from(*topics) + 1;
            // No log is split between two maps.
            if values > MAP_POSITIONS - position % MAP_POSITIONS {
                position = position.next_multiple_of(MAP_POSITIONS);
            }
            (position..position + values).for_each(|own| add(&mut sums.logs, spread(own)));
            position += values;
        }
        // A block whose first log does not fit in the map starts in the next one.
        let is_next_start = |start: &u64| {
            let skipped = start.wrapping_sub(position + 1);
            skipped == 0 || skipped <= MAX_TOPICS && start.is_multiple_of(MAP_POSITIONS)
        };
        if number + 1 < self.blocks.end && !pointers.get(&(number + 1)).is_some_and(is_next_start) {
            sums.broken.insert(Index::Logs);
        }
    }

    pub fn add_entry(&self, key: &[u8], value: &[u8], sums: &mut IndexSums) {
        let Some(rest) = key.strip_prefix(b"fm-r") else { return };
        let Some((positions, (place, suffix))) =
            self.positions.as_ref().zip(rest.split_first_chunk())
        else {
            return;
        };
        let place = u64::from_be_bytes(*place);
        let epoch = place / EPOCH_MAPS / MAP_ROWS;
        let first_map = epoch * EPOCH_MAPS + place % EPOCH_MAPS;
        let mut count = |map: u64, entry: &[u8; ENTRY_BYTES]| {
            let within = u64::from(u16::from_le_bytes([entry[1], entry[2]]));
            let position = map.wrapping_mul(MAP_POSITIONS) + within;
            if positions.contains(&position) {
                subtract(&mut sums.logs, spread(position));
            }
        };
        if suffix.is_empty() {
            value.as_chunks().0.iter().for_each(|entry| count(first_map, entry));
            return;
        }
        // The first entries of one row in 32 maps share a value. It starts with a string of bits: 1
        // for each entry, and 0 for each step to the next map.
        let mut maps = Vec::new();
        let (mut map, mut bits) = (first_map, 0_usize);
        while bits.div_ceil(8) + maps.len() * ENTRY_BYTES < value.len() {
            if value[bits / 8] >> (bits % 8) & 1 == 1 {
                maps.push(map);
            } else {
                map += 1;
            }
            bits += 1;
        }
        let entries = value[bits.div_ceil(8)..].as_chunks().0;
        maps.into_iter().zip(entries).for_each(|(map, entry)| count(map, entry));
    }

    /// Whether each map names the block in which it ends. geth finds a log's block by these.
    pub fn has_sound_maps(&self, store: &dyn Snapshot) -> Result<bool, StoreError> {
        let Some(positions) = &self.positions else { return Ok(false) };
        for map in (positions.start / MAP_POSITIONS).max(self.maps.start)..self.maps.end {
            let Some((number, _)) = last_block(store, map)? else { return Ok(false) };
            let next = number.saturating_add(1);
            let ends_sooner = |start: u64| start <= (map + 1) * MAP_POSITIONS;
            if self.blocks.contains(&next) && pointer(store, next)?.is_none_or(ends_sooner) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn pointer_key(block: u64) -> Vec<u8> {
    [b"fm-p", &block.to_be_bytes()[..]].concat()
}

/// No chain has 2^48 log values, and the bound keeps sums of positions from overflowing.
fn decode_pointer(stored: &[u8]) -> Option<u64> {
    big_endian(stored).filter(|position| *position < 1 << 48)
}

/// The first position of a block.
fn pointer(store: &dyn Snapshot, block: u64) -> Result<Option<u64>, StoreError> {
    Ok(store.get(&pointer_key(block))?.and_then(|stored| decode_pointer(&stored)))
}

pub fn read_pointers(
    store: &dyn Snapshot,
    blocks: Range<u64>,
) -> Result<BTreeMap<u64, u64>, StoreError> {
    let range = KeyRange { from: pointer_key(blocks.start), to: pointer_key(blocks.end) };
    let mut cursor = store.cursor(&range);
    let mut pointers = BTreeMap::new();
    while let Some((key, value)) = cursor.next()? {
        pointers.extend(big_endian(&key[4..]).zip(decode_pointer(value)));
    }
    Ok(pointers)
}

/// The block in which a map ends.
fn last_block(store: &dyn Snapshot, map: u64) -> Result<Option<(u64, B256)>, StoreError> {
    let stored = store.get(&[b"fm-b", &(map as u32).to_be_bytes()[..]].concat())?;
    let Some((number, hash)) = stored.as_deref().and_then(<[u8]>::split_first_chunk) else {
        return Ok(None);
    };
    Ok(B256::try_from(hash).ok().map(|hash| (u64::from_be_bytes(*number), hash)))
}
