//! The way from a root down to one leaf, as a proof or another database gives it.

use reknit_lsm::Error;

use crate::node::{Hash, Node, leaf_hash, node_hash};
use crate::tree::{MAX_DEPTH, Root, Tree};

/// One inner node on the way.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    /// Its height.
    pub height: u8,
    /// The leaves below it.
    pub size: u64,
    /// The version that made it.
    pub version: u64,
    /// The hash of the child that is not on the way.
    pub sibling: Hash,
    /// Whether the way goes through its left child.
    pub goes_left: bool,
}

/// A leaf and its ancestors. It is trusted only as far as its hashes are the expected ones.
#[derive(Debug, Clone)]
pub struct Path {
    /// The leaf's key.
    pub key: Vec<u8>,
    /// Its value.
    pub value: Vec<u8>,
    /// Its version.
    pub version: u64,
    /// Its parent first.
    pub steps: Vec<Step>,
}

impl Path {
    /// The hashes of the leaf, and of each ancestor of which it is the leftmost leaf.
    pub(crate) fn left_edge(&self) -> Vec<Hash> {
        let mut hash = leaf_hash(self.version, &self.key, &self.value);
        let mut hashes = vec![hash];
        for step in self.steps.iter().take(MAX_DEPTH).take_while(|step| step.goes_left) {
            hash = node_hash(step.height, step.size, step.version, &hash, &step.sibling);
            hashes.push(hash);
        }
        hashes
    }

    /// The path in `version` of `tree` to the first leaf whose key is not below `from`.
    pub fn read(tree: &Tree, version: u64, from: &[u8]) -> Result<Option<Self>, Error> {
        let mut next_key = None;
        if let Some(path) = Self::descend(tree, version, from, &mut next_key)? {
            return Ok(Some(path));
        }
        let Some(next_key) = next_key else { return Ok(None) };
        Self::descend(tree, version, &next_key, &mut None)
    }

    /// None if the leaf that it reaches is below `from`. `next_key` is then that of the next one.
    fn descend(
        tree: &Tree,
        version: u64,
        from: &[u8],
        next_key: &mut Option<Vec<u8>>,
    ) -> Result<Option<Self>, Error> {
        let Root::At(mut id) = tree.root(version)? else { return Ok(None) };
        let mut steps = Vec::new();
        while steps.len() < MAX_DEPTH {
            match tree.get(id)?.as_deref().and_then(Node::decode) {
                Some(Node::Leaf { key, value }) if key >= from => {
                    steps.reverse();
                    let (key, value) = (key.to_vec(), value.to_vec());
                    return Ok(Some(Self { key, value, version: id.version, steps }));
                }
                Some(Node::Leaf { .. }) | None => break,
                Some(Node::Inner { height, size, key, children: [left, right], .. }) => {
                    let goes_left = from < key;
                    let Some(sibling) = tree.hash_of(if goes_left { right } else { left })? else {
                        break;
                    };
                    steps.push(Step { height, size, version: id.version, sibling, goes_left });
                    if goes_left {
                        *next_key = Some(key.to_vec());
                    }
                    id = if goes_left { left } else { right };
                }
            }
        }
        Ok(None)
    }
}
