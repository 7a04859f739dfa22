//! Hashes stored values side by side, and turns the sound ones into records.

use reknit_trie::{B256, Kind, hash_each};

use crate::record::{self, Record};

/// Enough to keep the hasher's lanes busy, and little enough for the processor's cache.
const BATCH_BYTES: usize = 48 << 10;

pub struct Condenser {
    kind: Kind,
    values: Vec<u8>,
    /// The key of each value, and where it begins and ends.
    entries: Vec<(B256, usize, usize)>,
    hashes: Vec<B256>,
    records: Vec<u8>,
}

impl Condenser {
    pub fn new(kind: Kind) -> Self {
        let (values, entries, hashes, records) = Default::default();
        Self { kind, values, entries, hashes, records }
    }

    /// Returns whether it is time to [`Self::drain`].
    #[inline]
    pub fn add(&mut self, key: B256, value: &[u8]) -> bool {
        let start = self.values.len();
        self.values.extend_from_slice(value);
        self.entries.push((key, start, self.values.len()));
        self.values.len() + self.entries.len() >= BATCH_BYTES
    }

    /// The records of those values that have their keys as hashes, in the order in which they came.
    /// Each comes with its encoding.
    pub fn drain(&mut self) -> impl Iterator<Item = (Record<'_>, &[u8])> {
        let Self { kind, values, entries, hashes, records } = self;
        hashes.resize(entries.len(), B256::ZERO);
        hash_each(entries.iter().map(|&(_, start, end)| &values[start..end]), hashes);
        records.clear();
        for ((key, start, end), hash) in entries.drain(..).zip(hashes) {
            if key == *hash {
                record::append(*kind, hash, &values[start..end], records);
            }
        }
        values.clear();
        let mut rest = records.as_slice();
        std::iter::from_fn(move || {
            let before = rest;
            let record = Record::take(&mut rest)?;
            Some((record, &before[..before.len() - rest.len()]))
        })
    }
}
