//! The root of a list, as a block header names its transactions, receipts and withdrawals.

use std::convert::Infallible;

use alloy_primitives::B256;
use alloy_trie::Nibbles;
use alloy_trie::nodes::LeafNodeRef;
use alloy_trie::root::adjust_index_for_rlp;

use crate::builder::TrieBuilder;
use crate::lanes::hash_each;
use crate::node::Part;

/// The root of the trie that has each of `values` under the RLP of its index.
pub fn list_root(values: &[&[u8]]) -> B256 {
    let entry = |rank: usize| {
        let index = adjust_index_for_rlp(rank, values.len());
        (Nibbles::unpack(alloy_rlp::encode_fixed_size(&index)), values[index])
    };
    let entries: Vec<_> = (0..values.len()).map(entry).collect();

    // The leaves are nearly all of the bytes, so they are hashed side by side.
    let mut encoded = Vec::with_capacity(values.iter().map(|value| value.len() + 16).sum());
    let mut leaves = Vec::with_capacity(values.len());
    for (rank, (key, value)) in entries.iter().enumerate() {
        let neighbours = [rank.wrapping_sub(1), rank + 1].map(|rank| entries.get(rank));
        let fork = |(other, _): &(Nibbles, _)| key.common_prefix_length(other) + 1;
        let depth = neighbours.into_iter().flatten().map(fork).max().unwrap_or(0);
        let start = encoded.len();
        alloy_rlp::Encodable::encode(&LeafNodeRef::new(&key.slice(depth..), value), &mut encoded);
        leaves.push((depth, start..encoded.len()));
    }
    let mut hashes = vec![B256::ZERO; values.len()];
    hash_each(leaves.iter().map(|(_, bytes)| &encoded[bytes.clone()]), &mut hashes);

    let mut builder = TrieBuilder::new(None);
    let ignore = &mut |_, _: &[u8]| Ok::<_, Infallible>(());
    for (((key, value), (depth, bytes)), hash) in entries.into_iter().zip(leaves).zip(hashes) {
        let Ok(()) = match bytes.len() {
            ..32 => builder.add_part(key, Part::Leaf(value), ignore),
            _ => builder.add_part(key.slice(..depth), Part::Child(hash), ignore),
        };
    }
    let Ok(root) = builder.finish(ignore);
    root
}

#[cfg(test)]
mod tests {
    use alloy_trie::root::ordered_trie_root_with_encoder;

    use super::*;

    #[test]
    fn agrees_with_alloy_at_every_change_in_the_shape_of_the_keys() {
        let bytes: Vec<u8> = (0..600_u32).map(|index| (index * 151) as u8).collect();
        for count in [0, 1, 2, 3, 16, 17, 127, 128, 129, 130, 256, 257, 1000] {
            for longest in [3, 40, 500] {
                let values: Vec<_> =
                    (0..count).map(|n| &bytes[n % 9..][..=n * 7 % longest]).collect();
                let expected = ordered_trie_root_with_encoder(&values, |v, out| out.extend(*v));
                assert_eq!(list_root(&values), expected, "{count} of up to {longest} bytes");
            }
        }
    }
}
