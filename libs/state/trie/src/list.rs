//! The root of a list, as a block header names its transactions, receipts and withdrawals.
//!
//! The leaves are nearly all of the trie's bytes, and the branches right above them most of the
//! rest. Each of those two kinds is hashed side by side, and the builder gets what is left.

use std::convert::Infallible;
use std::ops::Range;

use alloy_primitives::B256;
use alloy_rlp::{Encodable, Header};
use alloy_trie::nodes::{BranchNodeRef, RlpNode, encode_path_leaf};
use alloy_trie::root::adjust_index_for_rlp;
use alloy_trie::{Nibbles, TrieMask};

use crate::builder::TrieBuilder;
use crate::lanes::hash_long_first;
use crate::node::Part;

/// The leaf of a shorter value may be inline in its parent.
const MIN_HASHED_BYTES: usize = 29;

/// A value of a list, which need not lie in one piece.
pub trait ListValue {
    /// How many bytes it has.
    fn length(&self) -> usize;

    /// Appends them.
    fn write(&self, out: &mut Vec<u8>);
}

impl<T: AsRef<[u8]> + ?Sized> ListValue for &T {
    fn length(&self) -> usize {
        self.as_ref().len()
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_ref());
    }
}

/// What the builder gets for some neighbouring values.
enum Subtree {
    /// Those whose keys differ only in their last nibble, below their branch.
    Branch(Range<usize>),
    Leaf(usize),
    /// A leaf that the builder must encode itself.
    Small(usize),
}

/// The root of the trie that has each of `values` under the RLP of its index.
pub fn list_root<V: ListValue>(values: &[V]) -> B256 {
    let subtrees = subtrees(values);
    let mut leaves =
        Nodes::with_room(values.len(), values.iter().map(|own| own.length() + 16).sum());
    let no_path = encode_path_leaf(&Nibbles::new(), true);
    for (path, subtree) in &subtrees {
        match subtree {
            Subtree::Branch(indexes) => {
                values[indexes.clone()].iter().for_each(|value| leaves.add_leaf(&no_path, value));
            }
            Subtree::Leaf(index) => {
                let rest = key_of(*index).slice(path.len()..);
                leaves.add_leaf(&encode_path_leaf(&rest, true), &values[*index]);
            }
            Subtree::Small(_) => {}
        }
    }

    let mut leaf_hashes = leaves.hashes().into_iter();
    let mut branches = Nodes::with_room(subtrees.len(), values.len() * 34);
    let mut lone_hashes = Vec::new();
    for (_, subtree) in &subtrees {
        match subtree {
            Subtree::Branch(indexes) => branches.add_branch(indexes.clone(), &mut leaf_hashes),
            Subtree::Leaf(_) => lone_hashes.extend(leaf_hashes.next()),
            Subtree::Small(_) => {}
        }
    }

    let (mut branch_hashes, mut lone_hashes) =
        (branches.hashes().into_iter(), lone_hashes.into_iter());
    let mut builder = TrieBuilder::new(None);
    let ignore = &mut |_, _: &[u8]| Ok::<_, Infallible>(());
    for (path, subtree) in subtrees {
        let mut value = Vec::new();
        let part = match subtree {
            Subtree::Branch(_) => Part::Child(branch_hashes.next().expect("each was hashed")),
            Subtree::Leaf(_) => Part::Child(lone_hashes.next().expect("likewise")),
            Subtree::Small(index) => {
                values[index].write(&mut value);
                Part::Leaf(&value)
            }
        };
        let Ok(()) = builder.add_part(path, part, ignore);
    }
    let Ok(root) = builder.finish(ignore);
    root
}

fn key_of(index: usize) -> Nibbles {
    Nibbles::unpack(alloy_rlp::encode_fixed_size(&index))
}

/// Each with its path, in the order of the keys. In that order index 0 follows index 127.
fn subtrees<V: ListValue>(values: &[V]) -> Vec<(Nibbles, Subtree)> {
    let count = values.len();
    let is_hashed = |value: &V| value.length() >= MIN_HASHED_BYTES;
    let mut subtrees = Vec::new();
    let mut rank = 0;
    while rank < count {
        let index = adjust_index_for_rlp(rank, count);
        let key = key_of(index);
        let siblings = index..count.min((index / 16 + 1) * 16);
        let is_first = index == 1 || index > 0 && index.is_multiple_of(16);
        if is_first && siblings.len() > 1 && values[siblings.clone()].iter().all(is_hashed) {
            rank += siblings.len();
            subtrees.push((key.slice(..key.len() - 1), Subtree::Branch(siblings)));
            continue;
        }
        if is_hashed(&values[index]) {
            let neighbours =
                [rank.wrapping_sub(1), rank + 1].into_iter().filter(|own| *own < count);
            let fork = |rank| key.common_prefix_length(&key_of(adjust_index_for_rlp(rank, count)));
            let depth = neighbours.map(|rank| fork(rank) + 1).max().unwrap_or(0);
            subtrees.push((key.slice(..depth), Subtree::Leaf(index)));
        } else {
            subtrees.push((key, Subtree::Small(index)));
        }
        rank += 1;
    }
    subtrees
}

/// Encoded nodes, end to end.
struct Nodes {
    bytes: Vec<u8>,
    places: Vec<Range<usize>>,
}

impl Nodes {
    fn with_room(count: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), places: Vec::with_capacity(count) }
    }

    /// alloy's leaf would need the value in one piece, and so another copy of it.
    fn add_leaf(&mut self, compact_path: &[u8], value: &impl ListValue) {
        let start = self.bytes.len();
        let string = Header { list: false, payload_length: value.length() };
        let payload_length = Encodable::length(compact_path) + string.length_with_payload();
        Header { list: true, payload_length }.encode(&mut self.bytes);
        compact_path.encode(&mut self.bytes);
        string.encode(&mut self.bytes);
        value.write(&mut self.bytes);
        self.places.push(start..self.bytes.len());
    }

    /// Takes the hash of each index's leaf from `hashes`.
    fn add_branch(&mut self, indexes: Range<usize>, hashes: &mut impl Iterator<Item = B256>) {
        let start = self.bytes.len();
        let children: Vec<_> =
            hashes.take(indexes.len()).map(|own| RlpNode::word_rlp(&own)).collect();
        let mask = TrieMask::new(indexes.map(|index| 1 << (index % 16)).sum());
        BranchNodeRef::new(&children, mask).encode(&mut self.bytes);
        self.places.push(start..self.bytes.len());
    }

    fn hashes(&self) -> Vec<B256> {
        let mut hashes = vec![B256::ZERO; self.places.len()];
        hash_long_first(self.places.iter().map(|place| &self.bytes[place.clone()]), &mut hashes);
        hashes
    }
}

#[cfg(test)]
mod tests {
    use alloy_trie::root::ordered_trie_root_with_encoder;

    use super::*;

    #[test]
    fn agrees_with_alloy_at_every_change_in_the_shape_of_the_keys() {
        let bytes: Vec<u8> = (0..3000_u32).map(|index| (index * 151) as u8).collect();
        for count in (0..35).chain(126..132).chain([144, 145, 146, 255, 256, 257, 258, 273, 1000]) {
            for (shortest, longest) in [(1, 3), (1, 40), (1, 500), (28, 30), (29, 29), (29, 2500)] {
                let values: Vec<_> = (0..count)
                    .map(|n| &bytes[n % 9..][..shortest + n * 71 % (longest - shortest + 1)])
                    .collect();
                let expected = ordered_trie_root_with_encoder(&values, |v, out| out.extend(*v));
                assert_eq!(list_root(&values), expected, "{count} of up to {longest} bytes");
            }
        }
    }
}
