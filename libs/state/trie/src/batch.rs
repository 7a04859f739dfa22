//! Lets builders put off their hashing, so that many nodes are hashed side by side.
//!
//! A node's size does not depend on its children's hashes. So it is encoded with a ticket in place
//! of each, and the tickets are replaced level by level, from the deepest up.

use std::convert::Infallible;
use std::ops::Range;

use alloy_primitives::{B256, keccak256};
use alloy_rlp::{EMPTY_LIST_CODE, EMPTY_STRING_CODE, Header};
use alloy_trie::{EMPTY_ROOT_HASH, Nibbles};

use crate::builder::{Hasher, Links, Sink, TrieBuilder};
use crate::item::Item;
use crate::lanes::hash_each;
use crate::node::{KEY_NIBBLES, Part};

/// Enough to keep the lanes busy on most levels, and little enough for the processor's cache.
const FULL_BYTES: usize = 128 << 10;
const HASH_BYTES: usize = B256::len_bytes();
const HASH_CODE: u8 = EMPTY_STRING_CODE + HASH_BYTES as u8;

/// The nodes that any number of builders have encoded, and that wait for their hashes.
pub struct Batch {
    encoded: Vec<u8>,
    /// By the length of their paths.
    levels: [Vec<Waiting>; KEY_NIBBLES + 1],
    /// The hash for each ticket. A ticket is given out again once its hash has been used.
    hashes: Vec<B256>,
    free_tickets: Vec<usize>,
}

struct Waiting {
    owner: Option<B256>,
    path: Nibbles,
    bytes: Range<usize>,
    links: Links,
    ticket: usize,
}

/// The hash of a finished trie, which [`Batch::redeem`] gives.
#[must_use]
pub struct Pending(Top);

enum Top {
    Known(B256),
    Ticket(usize),
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            encoded: Vec::new(),
            levels: std::array::from_fn(|_| Vec::new()),
            hashes: Vec::new(),
            free_tickets: Vec::new(),
        }
    }
}

impl Batch {
    /// As [`TrieBuilder::add`]. A builder must take all of its leaves through one batch.
    pub fn add(&mut self, builder: &mut TrieBuilder, key: B256, value: &[u8]) {
        let Ok(()) = builder.add_with(Nibbles::unpack(key), Part::Leaf(value), self);
    }

    /// As [`TrieBuilder::finish`].
    pub fn finish(&mut self, mut builder: TrieBuilder) -> Pending {
        let Ok(top) = builder.finish_with(self);
        Pending(match top {
            None => Top::Known(EMPTY_ROOT_HASH),
            Some(top) if top.is_hash() => Top::Ticket(ticket_in(&top[1..])),
            Some(inline) => Top::Known(keccak256(&inline)),
        })
    }

    /// Whether it is time to [`Self::hash`].
    pub fn is_full(&self) -> bool {
        self.encoded.len() >= FULL_BYTES
    }

    /// Hashes all that waits, and gives it to `sink`, children before parents.
    pub fn hash<E>(&mut self, sink: &mut Sink<'_, E>) -> Result<(), E> {
        let Self { encoded, levels, hashes, free_tickets } = self;
        let mut level_hashes: Vec<B256> = Vec::new();
        for level in levels.iter_mut().rev().filter(|level| !level.is_empty()) {
            for node in level.iter() {
                for_each_link(&mut encoded[node.bytes.clone()], node.links, |link| {
                    let ticket = ticket_in(link);
                    link.copy_from_slice(hashes[ticket].as_slice());
                    free_tickets.push(ticket);
                });
            }
            level_hashes.resize(level.len(), B256::ZERO);
            hash_each(level.iter().map(|node| &encoded[node.bytes.clone()]), &mut level_hashes);
            for (node, hash) in level.drain(..).zip(&level_hashes) {
                hashes[node.ticket] = *hash;
                sink(Item::node(*hash, node.owner, node.path), &encoded[node.bytes])?;
            }
        }
        encoded.clear();
        Ok(())
    }

    /// The hash of a trie that was finished before the last [`Self::hash`].
    pub fn redeem(&mut self, pending: Pending) -> B256 {
        match pending.0 {
            Top::Known(hash) => hash,
            Top::Ticket(ticket) => {
                self.free_tickets.push(ticket);
                self.hashes[ticket]
            }
        }
    }
}

impl Hasher for Batch {
    type Error = Infallible;

    #[inline]
    fn take(
        &mut self,
        owner: Option<B256>,
        path: Nibbles,
        encoded: &[u8],
        links: Links,
    ) -> Result<B256, Infallible> {
        let ticket = self.free_tickets.pop().unwrap_or_else(|| {
            self.hashes.push(B256::ZERO);
            self.hashes.len() - 1
        });
        let start = self.encoded.len();
        self.encoded.extend_from_slice(encoded);
        let bytes = start..self.encoded.len();
        self.levels[path.len()].push(Waiting { owner, path, bytes, links, ticket });
        Ok(B256::right_padding_from(&ticket.to_le_bytes()))
    }
}

fn ticket_in(link: &[u8]) -> usize {
    usize::from_le_bytes(*link.first_chunk().expect("a link is as long as a hash"))
}

/// Visits the 32 bytes of each link in a node that a builder has encoded.
#[inline]
fn for_each_link(node: &mut [u8], links: Links, mut visit: impl FnMut(&mut [u8])) {
    let end = node.len();
    match links {
        Links::None => {}
        Links::Last => visit(&mut node[end - HASH_BYTES..]),
        Links::Fields => {
            let header = Header::decode(&mut &*node).expect("a builder encodes valid RLP");
            let mut at = end - header.payload_length;
            while at < end {
                let length = match node[at] {
                    EMPTY_STRING_CODE => 0,
                    HASH_CODE => {
                        visit(&mut node[at + 1..][..HASH_BYTES]);
                        HASH_BYTES
                    }
                    inline => usize::from(inline - EMPTY_LIST_CODE),
                };
                at += 1 + length;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashSet};

    use rand::{Rng, RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::node::{Shape, children, shape_of};

    /// Keys with long common prefixes and short values give extensions and inline nodes.
    fn leaves(rng: &mut ChaCha8Rng) -> BTreeMap<B256, Vec<u8>> {
        let mut key = B256::ZERO;
        let count = [0, 1, 2, 30, 400][rng.random_range(0..5)];
        let leaf = |_| {
            let kept = [0, 1, 15, 31][rng.random_range(0..4)];
            rng.fill_bytes(&mut key[kept..]);
            (key, vec![7; [1, 1, 33][rng.random_range(0..3)]])
        };
        (0..count).map(leaf).collect()
    }

    #[test]
    fn tries_that_share_a_batch_get_the_nodes_that_each_gets_alone() {
        for seed in 0..60 {
            let rng = &mut ChaCha8Rng::seed_from_u64(seed);
            let (mut alone, mut together) = (HashSet::new(), HashSet::new());
            let one_by_one = &mut |item: Item, node: &[u8]| {
                let mut named = Vec::new();
                assert!(matches!(
                    shape_of(node, |hash| named.push(hash)),
                    Ok(Shape::Inner | Shape::Slot)
                ));
                assert!(children(&item, node).unwrap().iter().map(|own| own.hash).eq(named));
                alone.insert((item, node.to_vec()));
                Ok::<_, Infallible>(())
            };
            let side_by_side = &mut |item, node: &[u8]| {
                together.insert((item, node.to_vec()));
                Ok::<_, Infallible>(())
            };
            let (mut batch, mut tops) = (Batch::default(), Vec::new());
            for owner in (0..5).map(|byte| Some(B256::repeat_byte(byte))) {
                let (mut plain, mut batched) = (TrieBuilder::new(owner), TrieBuilder::new(owner));
                for (key, value) in leaves(rng) {
                    let Ok(()) = plain.add(key, &value, one_by_one);
                    batch.add(&mut batched, key, &value);
                    if rng.random_ratio(1, 50) {
                        let Ok(()) = batch.hash(side_by_side);
                    }
                }
                let Ok(expected) = plain.finish(one_by_one);
                tops.push((batch.finish(batched), expected));
            }
            let Ok(()) = batch.hash(side_by_side);
            assert!(tops.into_iter().all(|(top, expected)| batch.redeem(top) == expected));
            assert!(alone == together, "seed {seed}");
        }
    }
}
