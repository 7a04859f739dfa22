//! An encoded trie node with its hash, and how to build one from its children.

use std::convert::Infallible;
use std::rc::Rc;

use alloy_primitives::keccak256;
use reknit_trie::{B256, Nibbles, Part, TrieBuilder, for_each_part};

/// Bytes from which a parent refers to a node by hash. A smaller node is embedded in its parent.
const MIN_HASHED_BYTES: usize = 32;

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Rc<[u8]>,
    pub hash: B256,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Node {
    pub fn new(value: &[u8]) -> Self {
        Self { value: value.into(), hash: keccak256(value) }
    }

    /// The leaf node at `path`. [`Self::above`] can move it further up.
    pub fn leaf_at(path: Nibbles, key: Nibbles, value: &[u8]) -> Option<Self> {
        let mut builder = TrieBuilder::below(None, path);
        if !builder.accepts(&key) {
            return None;
        }
        add(&mut builder, key, Part::Leaf(value));
        builder.into_top().map(|top| Self::new(&top))
    }

    /// The node at `path` that has these children. If there are several, they must be in order and
    /// one nibble below it.
    pub fn above(path: Nibbles, children: &[(Nibbles, &Self)]) -> Option<Self> {
        let mut builder = TrieBuilder::below(None, path);
        for (place, child) in children {
            // An only child merges with the path that leads to it.
            if children.len() == 1 || child.value.len() < MIN_HASHED_BYTES {
                for_each_part(*place, &child.value, |path, part| add(&mut builder, path, part))
                    .ok()?;
            } else {
                add(&mut builder, *place, Part::Child(child.hash));
            }
        }
        builder.into_top().map(|top| Self::new(&top))
    }
}

fn add(builder: &mut TrieBuilder, path: Nibbles, part: Part<'_>) {
    let Ok(()) = builder.add_part::<Infallible>(path, part, &mut |_, _| Ok(()));
}

pub fn child_path(mut path: Nibbles, nibble: u8) -> Nibbles {
    path.push(nibble);
    path
}
