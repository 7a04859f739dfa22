//! The Bloom filters of a block's receipts, which geth does not store.
//!
//! Each address and topic of a log sets three bits, which its hash names. Most recur from block to
//! block, so each thread remembers the bits of those that it has met lately.

use std::cell::Cell;

use alloy_primitives::{B256, BLOOM_SIZE_BYTES, Bloom};
use reknit_trie::hash_each;

use crate::rlp::Item;

/// The cache has this many slots, and fits that of a processor's core.
const SLOTS: usize = 1 << 13;
/// How many addresses and topics may wait to be hashed side by side.
const BATCH: usize = 4096;
const ADDRESS_HEADER: u8 = alloy_rlp::EMPTY_STRING_CODE + 20;
const TOPIC_HEADER: u8 = alloy_rlp::EMPTY_STRING_CODE + 32;

thread_local! {
    /// Empty while it is in use, so that a panic leaves nothing half done in it.
    static CACHE: Cell<Vec<Slot>> = const { Cell::new(Vec::new()) };
}

/// An address, padded with zeros, or a topic.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key {
    words: [u64; 4],
    length: u8,
}

impl Key {
    #[inline]
    fn of<const LENGTH: usize>(input: &[u8; LENGTH]) -> Self {
        let mut padded = [0; 32];
        padded[..LENGTH].copy_from_slice(input);
        let words = std::array::from_fn(|index| u64::from_le_bytes(padded.as_chunks().0[index]));
        Self { words, length: LENGTH as u8 }
    }

    /// Keys that share a slot cost only their hashing.
    #[inline]
    fn slot(&self) -> usize {
        let [a, b, c, d] = self.words;
        let folded = a ^ b.rotate_left(13) ^ c.rotate_left(29) ^ d.rotate_left(47);
        ((folded ^ folded >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2()))
            as usize
    }
}

#[derive(Clone, Copy)]
enum Bits {
    Known([u16; 3]),
    /// Its position among the inputs that wait to be hashed.
    Waiting(u16),
}

#[derive(Clone, Copy)]
struct Slot {
    key: Key,
    bits: Bits,
}

/// The filter of each list of logs. `topic_counts` gets the number of topics of each log.
pub fn blooms<'a>(
    all_logs: impl ExactSizeIterator<Item = Item<'a>>,
    topic_counts: &mut Vec<u8>,
) -> Option<Vec<Bloom>> {
    let mut cache = CACHE.take();
    cache.resize(SLOTS, Slot { key: Key::default(), bits: Bits::Known([0; 3]) });
    let mut filters = Filters {
        blooms: vec![Bloom::ZERO; all_logs.len()],
        cache,
        waiting: Vec::with_capacity(BATCH),
        uses: Vec::with_capacity(BATCH),
    };
    let mut all_logs = all_logs.enumerate();
    let added = all_logs.try_for_each(|(receipt, logs)| filters.add(receipt, logs, topic_counts));
    filters.hash_waiting();
    CACHE.set(filters.cache);
    added.map(|()| filters.blooms)
}

struct Filters<'a> {
    blooms: Vec<Bloom>,
    cache: Vec<Slot>,
    /// The inputs to hash, each with the slot that it has taken.
    waiting: Vec<(&'a [u8], Option<usize>)>,
    /// A position among those, and a receipt that has that input.
    uses: Vec<(u16, usize)>,
}

impl<'a> Filters<'a> {
    fn add(&mut self, receipt: usize, logs: Item<'a>, topic_counts: &mut Vec<u8>) -> Option<()> {
        let mut logs = logs.list_payload()?;
        while !logs.is_empty() {
            let fields = &mut Item::take(&mut logs)?.list_payload()?;
            self.take_input::<20>(ADDRESS_HEADER, fields, receipt)?;
            let mut topics = Item::take(fields)?.list_payload()?;
            let _data = Item::whole(fields)?;
            topic_counts.push((topics.len() / 33) as u8);
            while !topics.is_empty() {
                self.take_input::<32>(TOPIC_HEADER, &mut topics, receipt)?;
            }
        }
        Some(())
    }

    /// Takes the first of `items`, which usually is a string of `LENGTH` bytes with this header.
    #[inline]
    fn take_input<const LENGTH: usize>(
        &mut self,
        header: u8,
        items: &mut &'a [u8],
        receipt: usize,
    ) -> Option<()> {
        if self.uses.len() == BATCH {
            self.hash_waiting();
        }
        let next = self.waiting.len() as u16;
        let usual = items.strip_prefix(&[header]).and_then(<[u8]>::split_first_chunk::<LENGTH>);
        let Some((input, rest)) = usual else {
            self.waiting.push((Item::take(items)?.payload, None));
            self.uses.push((next, receipt));
            return Some(());
        };
        *items = rest;
        let key = Key::of(input);
        let slot = &mut self.cache[key.slot()];
        if slot.key != key {
            *slot = Slot { key, bits: Bits::Waiting(next) };
            self.waiting.push((input, Some(key.slot())));
        }
        match slot.bits {
            Bits::Known(bits) => set(&mut self.blooms[receipt], bits),
            Bits::Waiting(position) => self.uses.push((position, receipt)),
        }
        Some(())
    }

    fn hash_waiting(&mut self) {
        let mut hashes = vec![B256::ZERO; self.waiting.len()];
        hash_each(self.waiting.iter().map(|(input, _)| *input), &mut hashes);
        for (position, receipt) in self.uses.drain(..) {
            set(&mut self.blooms[receipt], bits_of(&hashes[usize::from(position)]));
        }
        // Of several inputs that have taken one slot, the last has its key there.
        for ((_, slot), hash) in self.waiting.drain(..).zip(&hashes) {
            if let Some(slot) = slot {
                self.cache[slot].bits = Bits::Known(bits_of(hash));
            }
        }
    }
}

fn bits_of(hash: &B256) -> [u16; 3] {
    std::array::from_fn(|index| u16::from_be_bytes(hash.as_chunks().0[index]))
}

fn set(bloom: &mut Bloom, bits: [u16; 3]) {
    for bit in bits.map(usize::from) {
        bloom.0[BLOOM_SIZE_BYTES - 1 - bit / 8 % BLOOM_SIZE_BYTES] |= 1 << (bit % 8);
    }
}

#[cfg(test)]
mod tests {
    use alloy_primitives::keccak256;
    use alloy_rlp::encode;

    use super::*;
    use crate::rlp::write_list;

    fn list(items: &[Vec<u8>]) -> Vec<u8> {
        let mut out = Vec::new();
        write_list(&items.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut out);
        out
    }

    #[test]
    fn filters_agree_with_alloy_whatever_the_cache_holds() {
        // There are more inputs than slots. An address and a topic may differ only in their length.
        let input = |seed: usize| {
            let mut bytes = keccak256((seed * seed % 20_011).to_be_bytes());
            bytes[20..].fill(0);
            bytes[..[20, 32, 32, 20, 32, 32, 7][seed % 7]].to_vec()
        };
        for block in 0..6 {
            let (mut lists, mut expected) = (Vec::new(), vec![Bloom::ZERO; 700]);
            for (receipt, bloom) in expected.iter_mut().enumerate() {
                let mut log = |index: usize| {
                    let first = block * 9_000 + receipt * 20 + index * 4;
                    let inputs: Vec<_> = (first..=first + index).map(input).collect();
                    inputs.iter().for_each(|input| bloom.m3_2048(input));
                    let encoded: Vec<_> = inputs.iter().map(|input| encode(&input[..])).collect();
                    list(&[encoded[0].clone(), list(&encoded[1..]), vec![5]])
                };
                lists.push(list(&(0..receipt % 6).map(&mut log).collect::<Vec<_>>()));
            }
            let of = |lists: &[Vec<u8>]| {
                blooms(lists.iter().map(|logs| Item::whole(logs).unwrap()), &mut Vec::new())
            };
            assert_eq!(of(&[lists[5].clone(), list(&[vec![1]])]), None);
            assert!(of(&lists) == Some(expected), "block {block}");
        }
    }
}
