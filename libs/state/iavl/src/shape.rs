//! A subtree in memory, as a candidate for a damaged one.

use std::rc::Rc;

use reknit_lsm::Error;

use crate::node::{Hash, NodeId, leaf_hash, node_hash};
use crate::tree::Tree;

#[derive(Clone)]
pub struct Shape {
    pub hash: Hash,
    pub height: u8,
    pub size: u64,
    pub version: u64,
    pub least_key: Rc<[u8]>,
    /// Where a stored pointer says that it belongs.
    pub home: Option<NodeId>,
    pub body: Body,
}

#[derive(Clone)]
pub enum Body {
    /// A stored node, which stays as it is.
    Stored(NodeId),
    /// A new leaf with this value.
    Leaf(Rc<[u8]>),
    /// A new inner node.
    Inner(Rc<Shape>, Rc<Shape>),
}

impl Shape {
    pub fn stored(tree: &Tree, id: NodeId, least_key: &[u8]) -> Result<Option<Self>, Error> {
        tree.with_node(id, |node| Self {
            hash: node.hash(id.version),
            height: node.height(),
            size: node.size(),
            version: id.version,
            least_key: least_key.into(),
            home: Some(id),
            body: Body::Stored(id),
        })
    }

    pub fn leaf(version: u64, key: &[u8], value: &[u8]) -> Self {
        let (hash, body) = (leaf_hash(version, key, value), Body::Leaf(value.into()));
        Self { hash, height: 0, size: 1, version, least_key: key.into(), home: None, body }
    }

    pub fn inner(version: u64, left: &Rc<Self>, right: &Rc<Self>) -> Self {
        let height = left.height.max(right.height).saturating_add(1);
        let size = left.size.saturating_add(right.size);
        Self {
            hash: node_hash(height, size, version, &left.hash, &right.hash),
            height,
            size,
            version,
            least_key: left.least_key.clone(),
            home: None,
            body: Body::Inner(left.clone(), right.clone()),
        }
    }

    /// The same subtree, with `home` if that is of its version.
    pub fn at(self, home: NodeId) -> Self {
        if home.version == self.version { Self { home: Some(home), ..self } } else { self }
    }
}

/// Every pair of subtrees that IAVL's balance allows under one node.
pub fn balanced_pairs<'a>(
    lefts: &'a [Rc<Shape>],
    rights: &'a [Rc<Shape>],
) -> impl Iterator<Item = (&'a Rc<Shape>, &'a Rc<Shape>)> {
    let pairs = lefts.iter().flat_map(move |left| rights.iter().map(move |right| (left, right)));
    pairs.filter(|(left, right)| left.height.abs_diff(right.height) <= 1)
}
