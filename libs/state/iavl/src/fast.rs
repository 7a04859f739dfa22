//! The fast index: a second copy of the newest leaves, which IAVL trusts over the tree.

use reknit_kv::KeyRange;
use reknit_lsm::Error;
use xxhash_rust::xxh3::xxh3_64;

use crate::node::{Node, put_bytes, put_number, take_bytes, take_number};
use crate::sweep::{LeafDigest, Sweep};
use crate::tree::{Tree, Write};

const FORMAT: &str = "1.1.0";

/// What IAVL makes of a store's fast index when it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexLabel {
    /// It uses the index as it is.
    Trusted,
    /// It builds the index anew, unless that is turned off.
    Outdated,
    /// It fails at the next commit.
    Malformed,
}

impl IndexLabel {
    /// The label of a store whose highest version with any node is `newest`.
    pub fn read(tree: &Tree, newest: u64) -> Result<Self, Error> {
        let label = tree.database.get(&tree.label_key())?.unwrap_or_default();
        if label.as_slice() < FORMAT.as_bytes() {
            return Ok(Self::Outdated);
        }
        let mut parts = label.split(|byte| *byte == b'-').skip(1);
        Ok(match (parts.next(), parts.next()) {
            (_, Some(_)) => Self::Malformed,
            (Some(version), _) if version != newest.to_string().as_bytes() => Self::Outdated,
            _ => Self::Trusted,
        })
    }

    /// The stored label of an index of `version`.
    pub fn encode(version: u64) -> Vec<u8> {
        format!("{FORMAT}-{version}").into_bytes()
    }
}

/// An entry's version and value. A rebuilt index has the tree's version in place of each leaf's.
pub fn decode_entry(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
    Some((take_number(&mut bytes)?, take_bytes(&mut bytes)?))
}

/// Gives `correct` each write that the index needs within `keys`, to agree with the leaves of a
/// faultless `sweep` of those keys.
pub fn compare_index(
    tree: &Tree,
    sweep: &Sweep,
    keys: &KeyRange,
    correct: &mut dyn FnMut(Write) -> Result<(), Error>,
) -> Result<(), Error> {
    let prefix = tree.fast_prefix();
    let entry_of = |leaf: &LeafDigest| {
        let entry = tree.with_node(leaf.id, |node| {
            let mut entry = Vec::new();
            if let Node::Leaf { value, .. } = node {
                put_number(&mut entry, leaf.id.version);
                put_bytes(&mut entry, value);
            }
            Write { key: [&prefix, node.key()].concat(), value: Some(entry) }
        })?;
        entry.ok_or_else(|| Error::MoreDamage(format!("the table with {}", leaf.id)))
    };
    let range = keys.with_prefix(&prefix);
    let mut cursor = tree.database.cursor(&range.from, &range.to);
    let mut leaves = sweep.leaves().peekable();
    while let Some((key, entry)) = cursor.next()? {
        let key_digest = xxh3_64(&key[prefix.len()..]);
        while let Some(leaf) = leaves.peek().filter(|leaf| leaf.key != key_digest) {
            let lacking = entry_of(leaf)?;
            if lacking.key.as_slice() > key {
                break;
            }
            correct(lacking)?;
            leaves.next();
        }
        let Some(leaf) = leaves.next_if(|leaf| leaf.key == key_digest) else {
            correct(Write { key: key.to_vec(), value: None })?;
            continue;
        };
        // An entry that claims to be older than its leaf would answer queries of old versions.
        let agrees = |(version, value)| version >= leaf.id.version && xxh3_64(value) == leaf.value;
        if !decode_entry(entry).is_some_and(agrees) {
            correct(entry_of(&leaf)?)?;
        }
    }
    leaves.try_for_each(|leaf| correct(entry_of(&leaf)?))
}
