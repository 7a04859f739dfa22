//! Judges stored values by their hashes, singly or many at once.

use std::ops::Range;

use alloy_primitives::keccak256;
use reknit_trie::{B256, Item, hash_each};

use crate::error::Error;

/// Bytes of values that are hashed together: enough to keep all lanes busy, and few enough to be in
/// the processor's cache when they are decoded.
const BATCH_BYTES: usize = 24 << 10;

/// A value read from a store, judged by its hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Held<T> {
    Sound(T),
    Missing,
    Corrupt,
}

impl<T: AsRef<[u8]>> Held<T> {
    pub fn judge(item: &Item, value: Option<T>) -> Self {
        value.map_or(Self::Missing, |value| Self::by_hash(item, keccak256(&value), value))
    }

    #[inline]
    fn by_hash(item: &Item, hash: B256, value: T) -> Self {
        if hash == item.hash { Self::Sound(value) } else { Self::Corrupt }
    }

    pub fn sound(self) -> Option<T> {
        match self {
            Self::Sound(value) => Some(value),
            Self::Missing | Self::Corrupt => None,
        }
    }
}

/// Gathers the values of a series of items, to hash them in vector lanes.
pub(super) struct Lanes<'a> {
    items: &'a [Item],
    /// How many of the items have been visited.
    visited: usize,
    /// Where `bytes` has the value of each of the next items.
    spans: Vec<Option<Range<usize>>>,
    bytes: Vec<u8>,
    hashes: Vec<B256>,
}

impl<'a> Lanes<'a> {
    pub fn new(items: &'a [Item]) -> Self {
        Self { items, visited: 0, spans: Vec::new(), bytes: Vec::new(), hashes: Vec::new() }
    }

    /// Takes the next item's value, and flushes if enough have come.
    #[inline]
    pub fn push(
        &mut self,
        value: Option<&[u8]>,
        visit: &mut impl FnMut(usize, Held<&[u8]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.spans.push(value.map(|value| start..start + value.len()));
        if self.bytes.len() < BATCH_BYTES { Ok(()) } else { self.flush(visit) }
    }

    /// Calls `visit` with the index and the value of each item that waits, in order.
    pub fn flush(
        &mut self,
        visit: &mut impl FnMut(usize, Held<&[u8]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let values = self.spans.iter().flatten().map(|span| &self.bytes[span.clone()]);
        self.hashes.resize(self.spans.len(), B256::ZERO);
        hash_each(values, &mut self.hashes);
        let mut hashed = 0;
        for span in self.spans.drain(..) {
            let held = span.map_or(Held::Missing, |span| {
                hashed += 1;
                Held::by_hash(&self.items[self.visited], self.hashes[hashed - 1], &self.bytes[span])
            });
            visit(self.visited, held)?;
            self.visited += 1;
        }
        self.bytes.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_judge_every_value_in_order_as_it_is_judged_alone() {
        let values: Vec<Vec<u8>> = (0..500).map(|n| vec![n as u8; n * 37 % 900]).collect();
        let items: Vec<Item> = values.iter().map(|value| Item::root(keccak256(value))).collect();
        let stored = |index: usize| match index % 7 {
            3 => None,
            5 => Some(&b""[..]),
            _ => Some(&values[index][..]),
        };
        let mut visited = 0;
        let mut visit = |index: usize, held: Held<&[u8]>| {
            assert_eq!((index, held), (visited, Held::judge(&items[index], stored(index))));
            visited += 1;
            Ok(())
        };
        let mut lanes = Lanes::new(&items);
        (0..items.len()).for_each(|index| lanes.push(stored(index), &mut visit).unwrap());
        lanes.flush(&mut visit).unwrap();
        assert_eq!(visited, items.len());
    }
}
