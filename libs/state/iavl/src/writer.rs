//! Gives the nodes of a proved shape their keys.
//!
//! Other versions point to the same nodes, and pruning deletes by those pointers. So a node goes
//! where IAVL had it whenever that is certain, and otherwise to a nonce that IAVL never reaches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use reknit_lsm::Error;

use crate::node::{Hash, Node, NodeId};
use crate::shape::{Body, Shape};
use crate::tree::{MAX_DEPTH, Root, Tree, Write};

const FIRST_SPARE_NONCE: u32 = 1 << 30;
/// Nodes of a version to look at, to learn how it is numbered.
const NUMBERING_SAMPLE: usize = 256;

pub struct ShapeWriter<'a> {
    tree: &'a Tree,
    /// Versions that are known not to be pruned.
    kept: RangeInclusive<u64>,
    /// The keys that this writer has filled, which `tree` does not show yet.
    taken: BTreeMap<NodeId, Hash>,
    next_spare: u32,
    pub writes: Vec<Write>,
}

impl<'a> ShapeWriter<'a> {
    pub fn new(tree: &'a Tree, kept: RangeInclusive<u64>) -> Self {
        Self {
            tree,
            kept,
            taken: BTreeMap::new(),
            next_spare: FIRST_SPARE_NONCE,
            writes: Vec::new(),
        }
    }

    /// Writes `shape` at `id`, and gives the nonce that follows its subtree in pre-order.
    pub fn write(&mut self, shape: &Shape, id: NodeId) -> Result<Option<u32>, Error> {
        self.taken.insert(id, shape.hash);
        let mut next = id.nonce.max(1).checked_add(1);
        let node = match &shape.body {
            Body::Stored(stored) => return self.nonce_after(*stored),
            Body::Leaf(value) => Node::Leaf { key: &shape.least_key, value },
            Body::Inner(left, right) => {
                if id.nonce >= FIRST_SPARE_NONCE || !self.is_in_preorder(id.version)? {
                    next = None;
                }
                let mut children = [id; 2];
                for (child_id, child) in children.iter_mut().zip([left, right]) {
                    let is_same_version = child.version == id.version;
                    *child_id = self.place(child, if is_same_version { next } else { None })?;
                    let after = self.write(child, *child_id)?;
                    if is_same_version {
                        next = next.and(after);
                    }
                }
                let Shape { height, size, hash, .. } = *shape;
                Node::Inner { height, size, key: &right.least_key, hash, children }
            }
        };
        let (bytes, key) = (node.encode(), self.key_for(id)?);
        if self.tree.get(id)?.as_ref() != Some(&bytes) {
            self.writes.push(Write { key, value: Some(bytes) });
        }
        Ok(next)
    }

    /// A root whose version is pruned lies at nonce 0, so that IAVL takes it for no kept version.
    pub fn key_for(&self, id: NodeId) -> Result<Vec<u8>, Error> {
        let is_pruned_root = id.nonce == 1
            && !self.kept.contains(&id.version)
            && self.tree.root(id.version)? == Root::Absent
            && self.tree.root(id.version + 1)? == Root::Absent
            && self.tree.root(id.version.saturating_sub(1))? == Root::Absent
            && self.tree.newest_version(id.version)? > id.version + 1;
        Ok(self.tree.node_key(if is_pruned_root { NodeId { nonce: 0, ..id } } else { id }))
    }

    /// Chooses the key of `shape`. `in_order` is the nonce that pre-order gives it.
    pub fn place(&mut self, shape: &Shape, in_order: Option<u32>) -> Result<NodeId, Error> {
        if let Body::Stored(id) = shape.body {
            return Ok(id);
        }
        let version = shape.version;
        let in_order = in_order.map(|nonce| NodeId { version, nonce });
        for id in [shape.home, in_order].into_iter().flatten() {
            // A damaged pointer may name a sound node that belongs elsewhere.
            let is_confirmed = shape.home == in_order;
            let is_free = match self.taken.get(&id) {
                Some(hash) => *hash == shape.hash,
                None => is_confirmed || self.may_replace(id, shape)?,
            };
            if is_free {
                return Ok(id);
            }
        }
        loop {
            let id = NodeId { version, nonce: self.next_spare };
            self.next_spare += 1;
            if self.tree.get(id)?.is_none() {
                return Ok(id);
            }
        }
    }

    /// Whether `id` holds nothing, or a damaged form of the top node of `shape`.
    fn may_replace(&self, id: NodeId, shape: &Shape) -> Result<bool, Error> {
        let is_same = self.tree.with_node(id, |node| match (node, &shape.body) {
            (Node::Leaf { key, .. }, Body::Leaf(_)) => *key == *shape.least_key,
            (Node::Inner { key, hash, .. }, Body::Inner(_, right)) => {
                *key == *right.least_key || hash == shape.hash
            }
            _ => false,
        })?;
        Ok(is_same.unwrap_or(true))
    }

    fn nonce_after(&self, mut id: NodeId) -> Result<Option<u32>, Error> {
        for _ in 0..MAX_DEPTH {
            if self.tree.get(id)?.is_none() {
                break;
            }
            let children = self.tree.children_of(id)?.into_iter().flatten();
            match children.rev().find(|child| child.version == id.version) {
                Some(child) => id = child,
                None => return Ok(id.nonce.checked_add(1)),
            }
        }
        Ok(None)
    }

    /// A commit numbers parents before their children, and a state sync after them.
    fn is_in_preorder(&self, version: u64) -> Result<bool, Error> {
        let from = self.tree.node_key(NodeId { version, nonce: 2 });
        let mut cursor = self.tree.database.cursor(&from, &self.tree.keys_of(version..=version).to);
        for _ in 0..NUMBERING_SAMPLE {
            let Some((key, bytes)) = cursor.next()? else { break };
            if let (Some(id), Some(Node::Inner { children, .. })) =
                (self.tree.id_in(key), Node::decode(bytes))
                && let Some(child) = children.iter().find(|child| child.version == version)
            {
                return Ok(child.nonce > id.nonce);
            }
        }
        Ok(true)
    }
}
