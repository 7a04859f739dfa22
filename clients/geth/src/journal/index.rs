//! Where each entry of a journal lies, sorted by its key in the database, in 20 bytes an entry.
//!
//! An entry holds only the first eight nibbles of its path. So the index gives the candidates for
//! a range of keys, and the journal itself has the rest of a longer key.

use std::ops::Range;

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Map;
use reknit_chain::state_keys;
use reknit_driver::Error;
use reknit_kv::KeyRange;
use reknit_sweep::Column;
use reknit_trie::B256;

use super::source::Source;

/// In the order of their keys.
pub const COLUMNS: [Column; 4] =
    [Column::AccountNodes, Column::StorageNodes, Column::Accounts, Column::Slots];

const PREFIX_NIBBLES: u8 = 8;
/// Neighbours that lie this near are read in one call, as the nodes of a small trie do.
const JOINED_GAP: u32 = 96;
/// geth writes a key once in each of its 129 layers, and few hashes share eight nibbles.
const MAX_OF_ONE_RANK: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// The position of its account among the owners. Zero outside of storage.
    owner: u32,
    /// The start of its path, padded with zeros.
    prefix: u32,
    /// Where its key lies in the journal, which also tells its layer.
    pub key_at: u32,
    value_at: u32,
    /// Saturates. No longer value is a node or a leaf, and nor is its beginning.
    pub value_length: u16,
    key_length: u8,
    /// Whether the journal has an address or a slot, where the database has its hash.
    is_preimage: bool,
}

impl Entry {
    pub fn of_node(owner: u32, key_at: u32, path: &[u8]) -> Self {
        let nibbles = path.iter().zip((0..PREFIX_NIBBLES).rev());
        let prefix = nibbles.map(|(nibble, place)| u32::from(*nibble) << (4 * place)).sum();
        Self { owner, prefix, key_at, key_length: path.len() as u8, ..Self::default() }
    }

    /// `key` is a hash, or else a preimage of 20 or 32 bytes.
    pub fn of_leaf(owner: u32, key_at: u32, key: &[u8], is_preimage: bool) -> Self {
        let hash = if is_preimage { keccak256(key) } else { B256::from_slice(key) };
        let prefix = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        Self { owner, prefix, key_at, key_length: key.len() as u8, is_preimage, ..Self::default() }
    }

    pub fn set_value(&mut self, value: Range<u32>) {
        self.value_at = value.start;
        self.value_length = value.len().try_into().unwrap_or(u16::MAX);
    }

    /// Whether the index holds all of its key.
    pub fn is_exact(&self) -> bool {
        self.key_length <= PREFIX_NIBBLES
    }

    /// Orders entries as their keys, but for those that differ only beyond the prefix.
    pub fn rank(&self) -> (u32, u32, u8) {
        (self.owner, self.prefix, self.key_length.min(PREFIX_NIBBLES + 1))
    }

    fn key_bytes(&self) -> Range<u32> {
        self.key_at..self.key_at + u32::from(self.key_length)
    }

    fn value_bytes(&self) -> Range<u32> {
        self.value_at..self.value_at + u32::from(self.value_length)
    }
}

/// A key with one of the values that the journal has for it. An empty value is a deletion.
pub struct Version {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// Where it lies in the journal.
    pub offset: u32,
}

#[derive(Default)]
pub struct IndexBuilder {
    owners: B256Map<u32>,
    columns: [Vec<Entry>; 4],
}

impl IndexBuilder {
    /// The number by which entries name an account until [`Self::finish`].
    pub fn owner(&mut self, account: B256) -> u32 {
        let next = self.owners.len() as u32;
        *self.owners.entry(account).or_insert(next)
    }

    pub fn entries(&mut self, column: Column) -> &mut Vec<Entry> {
        &mut self.columns[position_of(column)]
    }

    pub fn count(&self) -> usize {
        self.owners.len() + self.columns.iter().map(Vec::len).sum::<usize>()
    }

    pub fn finish(mut self) -> Index {
        let mut owners: Vec<(B256, u32)> = self.owners.into_iter().collect();
        owners.sort_unstable();
        let mut positions = vec![0; owners.len()];
        for (position, (_, number)) in (0..).zip(&owners) {
            positions[*number as usize] = position;
        }
        for (column, entries) in COLUMNS.into_iter().zip(&mut self.columns) {
            if has_owner(column) {
                entries.iter_mut().for_each(|entry| entry.owner = positions[entry.owner as usize]);
            }
            entries.sort_unstable_by_key(|entry| (entry.rank(), entry.key_at));
        }
        Index { owners: owners.iter().map(|(owner, _)| *owner).collect(), columns: self.columns }
    }
}

#[derive(Default)]
pub struct Index {
    /// In order.
    owners: Vec<B256>,
    /// Each by rank, and then from the oldest to the newest.
    columns: [Vec<Entry>; 4],
}

impl Index {
    /// Whether one key has more versions than a proof, which reads them together, could hold.
    pub fn has_crowded_key(&self) -> bool {
        let ranks = self.columns.iter().flat_map(|own| own.chunk_by(|a, b| a.rank() == b.rank()));
        ranks.map(<[Entry]>::len).any(|count| count > MAX_OF_ONE_RANK)
    }

    /// The entries whose keys are in `range`, and a few at its ends whose keys may be.
    pub fn candidates(&self, column: Column, range: &KeyRange) -> &[Entry] {
        let prefix = state_keys::prefix(column);
        if !range.overlaps(&[prefix], &[prefix + 1]) {
            return &[];
        }
        let entries = &self.columns[position_of(column)];
        let key = &mut Vec::new();
        let start = entries.partition_point(|entry| {
            self.start_key(column, entry, key);
            *key < range.from && (entry.is_exact() || !range.from.starts_with(key))
        });
        let mut is_before_end = |entry: &Entry| {
            self.start_key(column, entry, key);
            range.to.is_empty() || *key < range.to
        };
        // Most ranges are single keys, so the search for the end begins nearby.
        let (rest, mut reach) = (&entries[start..], 1);
        while rest.get(reach).is_some_and(&mut is_before_end) {
            reach *= 2;
        }
        &rest[..rest[..reach.min(rest.len())].partition_point(is_before_end)]
    }

    /// Reads these entries of a column, and gives those whose keys are in `range`.
    pub fn read(
        &self,
        source: &Source,
        column: Column,
        entries: &[Entry],
        range: &KeyRange,
    ) -> Result<Vec<Version>, Error> {
        let keys = entries.iter().filter(|entry| !entry.is_exact()).map(Entry::key_bytes);
        let pieces = Pieces::read(source, keys.chain(entries.iter().map(Entry::value_bytes)))?;
        let mut versions = Vec::with_capacity(entries.len());
        for entry in entries {
            let mut key = Vec::with_capacity(65);
            if entry.is_exact() {
                self.start_key(column, entry, &mut key);
            } else {
                self.start_trie_key(column, entry, &mut key);
                let stored = pieces.get(entry.key_bytes());
                if entry.is_preimage {
                    key.extend_from_slice(keccak256(stored).as_slice());
                } else if is_of_nodes(column) {
                    // The scan has seen only nibbles here, but a failing disk may give anything.
                    key.extend(stored.iter().map(|nibble| nibble & 0xf));
                } else {
                    key.extend_from_slice(stored);
                }
            }
            if range.contains(&key) {
                let value = pieces.get(entry.value_bytes()).to_vec();
                versions.push(Version { key, value, offset: entry.key_at });
            }
        }
        Ok(versions)
    }

    /// Sets `key` to what all keys of an entry's trie start with.
    fn start_trie_key(&self, column: Column, entry: &Entry, key: &mut Vec<u8>) {
        key.clear();
        key.push(state_keys::prefix(column));
        if has_owner(column) {
            key.extend_from_slice(self.owners[entry.owner as usize].as_slice());
        }
    }

    /// Sets `key` to as much of an entry's key as the index holds.
    fn start_key(&self, column: Column, entry: &Entry, key: &mut Vec<u8>) {
        self.start_trie_key(column, entry, key);
        if is_of_nodes(column) {
            let places = (0..PREFIX_NIBBLES).rev().take(entry.key_length.into());
            key.extend(places.map(|place| (entry.prefix >> (4 * place)) as u8 & 0xf));
        } else {
            key.extend(entry.prefix.to_be_bytes());
        }
    }
}

fn position_of(column: Column) -> usize {
    usize::from(has_owner(column)) + if is_of_nodes(column) { 0 } else { 2 }
}

pub fn has_owner(column: Column) -> bool {
    matches!(column, Column::StorageNodes | Column::Slots)
}

pub fn is_of_nodes(column: Column) -> bool {
    matches!(column, Column::AccountNodes | Column::StorageNodes)
}

/// Scattered bytes of a journal.
struct Pieces {
    /// Where each piece starts in the journal, and in `bytes`.
    starts: Vec<(u32, usize)>,
    bytes: Vec<u8>,
}

impl Pieces {
    fn read(source: &Source, wanted: impl Iterator<Item = Range<u32>>) -> Result<Self, Error> {
        let mut wanted: Vec<Range<u32>> = wanted.filter(|bytes| !bytes.is_empty()).collect();
        wanted.sort_unstable_by_key(|bytes| bytes.start);
        wanted.dedup_by(|next, joined| {
            let is_near = next.start.saturating_sub(joined.end) <= JOINED_GAP;
            if is_near {
                joined.end = next.end;
            }
            is_near
        });
        let mut bytes = vec![0; wanted.iter().map(ExactSizeIterator::len).sum()];
        let (mut starts, mut filled) = (Vec::with_capacity(wanted.len()), 0);
        for piece in wanted {
            // A sector that has gone bad since the scan gives filler, which fails its proof.
            source.read(piece.start, &mut bytes[filled..][..piece.len()])?;
            starts.push((piece.start, filled));
            filled += piece.len();
        }
        Ok(Self { starts, bytes })
    }

    fn get(&self, wanted: Range<u32>) -> &[u8] {
        if wanted.is_empty() {
            return &[];
        }
        let after = self.starts.partition_point(|(start, _)| *start <= wanted.start);
        let (start, position) = self.starts[after - 1];
        &self.bytes[position + (wanted.start - start) as usize..][..wanted.len()]
    }
}
