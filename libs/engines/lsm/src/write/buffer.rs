//! Writes that wait in memory until they are sorted.

use std::collections::BTreeMap;

/// Writes in any order. An empty value deletes its key, and of two writes to a key the later counts.
#[derive(Default)]
pub struct WriteBuffer {
    bytes: Vec<u8>,
    /// By the first bytes of their keys. Each kind of key tends to come in order, and long runs
    /// are quick to sort.
    kinds: BTreeMap<Option<u8>, Vec<Write>>,
    count: usize,
}

/// Where a write's key begins in the bytes, where its value does, and where that ends.
type Write = [usize; 3];

impl WriteBuffer {
    /// Adds a write.
    #[inline]
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        let writes = self.kinds.entry(key.first().copied()).or_default();
        writes.push([start, start + key.len(), self.bytes.len()]);
        self.count += 1;
    }

    /// Moves all of `later` behind these writes.
    pub fn append(&mut self, later: &mut Self) {
        let offset = self.bytes.len();
        self.bytes.append(&mut later.bytes);
        for (kind, writes) in &mut later.kinds {
            let moved = writes.drain(..).map(|write| write.map(|place| place + offset));
            self.kinds.entry(*kind).or_default().extend(moved);
        }
        self.count += std::mem::take(&mut later.count);
    }

    /// The memory that its writes take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.count * size_of::<Write>()
    }

    /// The last write to each key, in key order.
    pub(super) fn sorted(&mut self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let Self { bytes, kinds, .. } = self;
        let bytes = bytes.as_slice();
        let key = move |&[key, value, _]: &Write| &bytes[key..value];
        kinds.values_mut().for_each(|writes| writes.sort_by(|a, b| key(a).cmp(key(b))));
        let versions =
            kinds.values().flat_map(move |own| own.chunk_by(move |a, b| key(a) == key(b)));
        versions.filter_map(<[Write]>::last).map(move |last| (key(last), &bytes[last[1]..last[2]]))
    }
}
