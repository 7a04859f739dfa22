//! A cursor that reads ahead, so that values can be hashed together.

use reknit_kv::{CancellationToken, Cursor, ReadError};
use reknit_trie::{B256, hash_each};

use crate::cancel::CancelPoller;

/// Bytes read ahead: enough to keep the SIMD lanes of the hasher busy, and few enough to stay in
/// the processor's cache.
const BATCH_BYTES: usize = 48 << 10;
/// Batches double from this size on, since a reader may want only a few entries.
const FIRST_BATCH_BYTES: usize = 3 << 10;

/// An entry, and the hash of its value.
pub struct HashedEntry<'a> {
    /// Its key.
    pub key: &'a [u8],
    /// Its value, which is not empty.
    pub value: &'a [u8],
    /// The Keccak-256 of that.
    pub hash: &'a B256,
}

/// Where an entry's key begins in the batch, where its value does, and where that ends.
type Offsets = [usize; 3];

/// Gives the entries of a cursor with their hashes.
pub struct HashedCursor<'a> {
    cursor: Box<dyn Cursor + 'a>,
    poller: CancelPoller<'a>,
    bytes: Vec<u8>,
    entries: Vec<Offsets>,
    hashes: Vec<B256>,
    current: usize,
}

impl<'a> HashedCursor<'a> {
    /// It reads nothing until its first [`Self::peek`].
    pub fn new(cursor: Box<dyn Cursor + 'a>, cancel: &'a CancellationToken) -> Self {
        Self {
            cursor,
            poller: CancelPoller::new(cancel),
            bytes: Vec::new(),
            entries: Vec::new(),
            hashes: Vec::new(),
            current: 0,
        }
    }

    /// The key of the next entry, without moving past it.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<&[u8]>, ReadError> {
        if self.current == self.entries.len() {
            self.refill()?;
        }
        Ok(self.entries.get(self.current).map(|&[key, value, _]| &self.bytes[key..value]))
    }

    /// Moves past the entry that [`Self::peek`] has found.
    #[inline]
    pub fn take(&mut self) -> HashedEntry<'_> {
        let [key, value, end] = self.entries[self.current];
        let hash = &self.hashes[self.current];
        self.current += 1;
        HashedEntry { key: &self.bytes[key..value], value: &self.bytes[value..end], hash }
    }

    fn refill(&mut self) -> Result<(), ReadError> {
        let batch_bytes = (2 * self.bytes.len()).clamp(FIRST_BATCH_BYTES, BATCH_BYTES);
        self.bytes.clear();
        self.entries.clear();
        self.current = 0;
        while self.bytes.len() < batch_bytes
            && let Some((key, value)) = self.cursor.next()?
        {
            self.poller.step()?;
            // An empty value counts as absent.
            if value.is_empty() {
                continue;
            }
            let start = self.bytes.len();
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(value);
            self.entries.push([start, start + key.len(), self.bytes.len()]);
        }
        self.hashes.resize(self.entries.len(), B256::ZERO);
        let values = self.entries.iter().map(|&[_, value, end]| &self.bytes[value..end]);
        hash_each(values, &mut self.hashes);
        Ok(())
    }
}
