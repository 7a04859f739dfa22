//! Takes a trie node apart, whether or not it is sound.

use alloy_primitives::B256;
use alloy_rlp::decode_exact;
use alloy_trie::Nibbles;
use alloy_trie::nodes::{RlpNode, TrieNode};

pub(crate) const KEY_NIBBLES: usize = 64;

/// What a node holds, once its inline children are opened.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Part {
    /// A value, at a whole key.
    Leaf(Vec<u8>),
    /// The hash of the node at a path.
    Child(B256),
}

/// The parts of the node that sits at `path`, each with its own path. None if it is no such node.
pub(crate) fn parts(path: Nibbles, node: &[u8]) -> Option<Vec<(Nibbles, Part)>> {
    let below = |key: Nibbles| {
        (!key.is_empty() && path.len() + key.len() <= KEY_NIBBLES).then(|| path.join(&key))
    };
    let child = |path: Nibbles, reference: &RlpNode| match reference.as_hash() {
        Some(hash) => Some(vec![(path, Part::Child(hash))]),
        None => parts(path, reference),
    };
    match decode_exact(node).ok()? {
        TrieNode::EmptyRoot => None,
        TrieNode::Leaf(leaf) => (path.len() + leaf.key.len() == KEY_NIBBLES)
            .then(|| vec![(path.join(&leaf.key), Part::Leaf(leaf.value))]),
        TrieNode::Extension(extension) => child(below(extension.key)?, &extension.child),
        TrieNode::Branch(branch) => {
            let nibbles = (0..16).filter(|nibble| branch.state_mask.is_bit_set(*nibble));
            let children = nibbles.zip(&branch.stack).map(|(nibble, reference)| {
                child(below(Nibbles::from_nibbles([nibble]))?, reference)
            });
            Some(children.collect::<Option<Vec<_>>>()?.concat())
        }
    }
}

/// The hash that a whole key spells.
pub(crate) fn packed(key: &Nibbles) -> B256 {
    B256::right_padding_from(&key.pack())
}
