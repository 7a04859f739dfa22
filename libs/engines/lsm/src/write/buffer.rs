//! Writes that wait in memory until they are sorted.

use std::collections::BTreeMap;

/// Writes in any order. Of two writes to a key the later counts.
#[derive(Default)]
pub struct WriteBuffer {
    bytes: Vec<u8>,
    /// By the first bytes of their keys. Each kind of key tends to come in order, and long runs
    /// are quick to sort.
    kinds: BTreeMap<Option<u8>, Vec<Write>>,
    count: usize,
}

/// A write's place in the bytes, where its value follows its key.
#[derive(Clone, Copy)]
struct Write {
    start: usize,
    key_length: u32,
    /// None for a deletion.
    value_length: Option<u32>,
}

impl Write {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..][..self.key_length as usize]
    }

    fn value(self, bytes: &[u8]) -> Option<&[u8]> {
        Some(&bytes[self.start + self.key_length as usize..][..self.value_length? as usize])
    }
}

impl WriteBuffer {
    /// Adds a write. An empty value deletes the key.
    #[inline]
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.set(key, if value.is_empty() { None } else { Some(value) });
    }

    /// As [`Self::put`], for a client that stores empty values. None deletes the key.
    #[inline]
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let write = Write {
            start: self.bytes.len(),
            key_length: key.len() as u32,
            value_length: value.map(|value| value.len() as u32),
        };
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.kinds.entry(key.first().copied()).or_default().push(write);
        self.count += 1;
    }

    /// Moves all of `later` behind these writes.
    pub fn append(&mut self, later: &mut Self) {
        let offset = self.bytes.len();
        self.bytes.append(&mut later.bytes);
        for (kind, writes) in &mut later.kinds {
            let moved = writes.drain(..).map(|old| Write { start: old.start + offset, ..old });
            self.kinds.entry(*kind).or_default().extend(moved);
        }
        self.count += std::mem::take(&mut later.count);
    }

    /// The memory that its writes take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.count * size_of::<Write>()
    }

    /// The last write to each key, in key order.
    pub(super) fn sorted(&mut self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let Self { bytes, kinds, .. } = self;
        let bytes = bytes.as_slice();
        let key = move |write: &Write| write.key(bytes);
        kinds.values_mut().for_each(|writes| writes.sort_by(|a, b| key(a).cmp(key(b))));
        let versions =
            kinds.values().flat_map(move |own| own.chunk_by(move |a, b| key(a) == key(b)));
        versions.filter_map(<[Write]>::last).map(move |last| (key(last), last.value(bytes)))
    }
}
