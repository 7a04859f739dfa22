//! The encoding and the hashes of a node.

use std::fmt;

use prost::bytes::BufMut;
use prost::encoding::{decode_varint, encode_varint};
use sha2::{Digest, Sha256};

/// A SHA-256 digest.
pub type Hash = [u8; 32];

/// SHA-256, with the processor's own instructions where it has them.
pub fn sha256(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// The hash of a tree without leaves.
pub fn empty_hash() -> Hash {
    sha256(&[])
}

/// Where a node is stored. The nonce is in no hash, so honest nodes may differ in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    /// The version that made the node.
    pub version: u64,
    /// Its number within that version.
    pub nonce: u32,
}

impl NodeId {
    /// Where the root of `version` is recorded.
    pub fn root_of(version: u64) -> Self {
        Self { version, nonce: 1 }
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [&self.version.to_be_bytes()[..], &self.nonce.to_be_bytes()].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (version, nonce) = bytes.split_first_chunk()?;
        let nonce = u32::from_be_bytes(nonce.try_into().ok()?);
        let version = u64::try_from(i64::from_be_bytes(*version)).ok()?;
        Some(Self { version, nonce })
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node {} of version {}", self.nonce, self.version)
    }
}

/// A node as it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Node<'a> {
    /// One entry of the store.
    Leaf {
        /// Its key.
        key: &'a [u8],
        /// Its value.
        value: &'a [u8],
    },
    /// A node with two children.
    Inner {
        /// The longest way down to a leaf.
        height: u8,
        /// The leaves below it.
        size: u64,
        /// The least key of the right subtree. No hash covers it.
        key: &'a [u8],
        /// Its own hash.
        hash: Hash,
        /// Left, then right.
        children: [NodeId; 2],
    },
}

impl<'a> Node<'a> {
    /// None if `bytes` are no node, or one with a child in the legacy format.
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let rest = &mut bytes;
        let height = i8::try_from(take_number(rest)?).ok()? as u8;
        let (size, key) = (take_number(rest)?, take_bytes(rest)?);
        if height == 0 {
            return if size == 1 {
                Some(Self::Leaf { key, value: take_bytes(rest)? })
            } else {
                None
            };
        }
        let hash = take_bytes(rest)?.try_into().ok()?;
        let legacy_children = take_number(rest)?;
        if legacy_children != 0 {
            return None;
        }
        let mut child = || {
            Some(NodeId { version: take_number(rest)?, nonce: take_number(rest)?.try_into().ok()? })
        };
        Some(Self::Inner { height, size, key, hash, children: [child()?, child()?] })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_number(&mut bytes, self.height().into());
        put_number(&mut bytes, self.size());
        put_bytes(&mut bytes, self.key());
        match self {
            Self::Leaf { value, .. } => put_bytes(&mut bytes, value),
            Self::Inner { hash, children, .. } => {
                put_bytes(&mut bytes, hash);
                put_number(&mut bytes, 0);
                for child in children {
                    put_number(&mut bytes, child.version);
                    put_number(&mut bytes, child.nonce.into());
                }
            }
        }
        bytes
    }

    pub(crate) fn key(&self) -> &'a [u8] {
        let (Self::Leaf { key, .. } | Self::Inner { key, .. }) = self;
        key
    }

    pub(crate) fn height(&self) -> u8 {
        if let Self::Inner { height, .. } = self { *height } else { 0 }
    }

    pub(crate) fn size(&self) -> u64 {
        if let Self::Inner { size, .. } = self { *size } else { 1 }
    }

    /// A leaf's hash is computed, and an inner node's is the one that it claims.
    pub(crate) fn hash(&self, version: u64) -> Hash {
        match self {
            Self::Leaf { key, value } => leaf_hash(version, key, value),
            Self::Inner { hash, .. } => *hash,
        }
    }
}

pub fn leaf_hash(version: u64, key: &[u8], value: &[u8]) -> Hash {
    node_hash(0, 1, version, key, &sha256(value))
}

/// `first` is a leaf's key or the left child's hash; `second` the value's or the right child's.
pub fn node_hash(height: u8, size: u64, version: u64, first: &[u8], second: &Hash) -> Hash {
    let mut header = [0; 40];
    let mut unused = &mut header[..];
    for number in [height.into(), size, version] {
        put_number(&mut unused, number);
    }
    encode_varint(first.len() as u64, &mut unused);
    let length = 40 - unused.len();
    let hasher = Sha256::new().chain_update(&header[..length]).chain_update(first);
    hasher.chain_update([32]).chain_update(second).finalize().into()
}

/// Reads a zigzag varint that is not negative.
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let zigzag = decode_varint(bytes).ok()?;
    if zigzag.is_multiple_of(2) { Some(zigzag / 2) } else { None }
}

/// Reads a length, and that many bytes.
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(decode_varint(bytes).ok()?).ok()?;
    bytes.split_off(..length)
}

/// Writes a zigzag varint.
pub fn put_number(output: &mut impl BufMut, number: u64) {
    encode_varint(number << 1, output);
}

/// Writes the length of `bytes`, and then them.
pub fn put_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    encode_varint(bytes.len() as u64, output);
    output.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_reads_back_and_no_part_of_one_does() {
        let children = [NodeId { version: 300, nonce: 2 }, NodeId { version: 7, nonce: u32::MAX }];
        let inner = Node::Inner { height: 9, size: 400, key: b"key", hash: [7; 32], children };
        for node in [inner, Node::Leaf { key: b"key", value: b"" }] {
            let bytes = node.encode();
            assert_eq!(Node::decode(&bytes), Some(node));
            assert!((0..bytes.len()).all(|end| Node::decode(&bytes[..end]).is_none()));
        }
    }
}
