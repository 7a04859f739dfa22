//! One store's keys, and the lookups that IAVL makes in them.

use std::ops::RangeInclusive;

use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::{Database, Error};

use crate::node::{Hash, Node, NodeId, empty_hash, node_hash};

const NODE: u8 = b's';
const FAST: u8 = b'f';
const LEGACY_NODE: u8 = b'n';
const LAST_VERSION: u64 = i64::MAX as u64;
/// A node's height is a signed byte, so a longer descent has met a circle.
pub const MAX_DEPTH: usize = 128;

/// One change to the database.
pub struct Write {
    /// The whole key.
    pub key: Vec<u8>,
    /// None deletes it.
    pub value: Option<Vec<u8>>,
}

/// What the record of a version's root says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// There is no such record.
    Absent,
    /// The tree has no leaves.
    Empty,
    /// The root is this node, which may be older than the version.
    At(NodeId),
}

/// The keys under one store's prefix.
#[derive(Clone)]
pub struct Tree {
    pub(crate) database: Database,
    prefix: Vec<u8>,
}

impl Tree {
    /// The store whose keys start with `prefix`.
    pub fn new(database: &Database, prefix: &[u8]) -> Self {
        Self { database: database.clone(), prefix: prefix.to_vec() }
    }

    pub(crate) fn node_key(&self, id: NodeId) -> Vec<u8> {
        [&self.prefix[..], &reference_to(id)].concat()
    }

    pub(crate) fn id_in(&self, key: &[u8]) -> Option<NodeId> {
        NodeId::from_bytes(key.get(self.prefix.len() + 1..)?)
    }

    /// What the keys of the fast index start with.
    pub fn fast_prefix(&self) -> Vec<u8> {
        [&self.prefix[..], &[FAST]].concat()
    }

    /// The key of the record that says which version the fast index is of.
    pub fn label_key(&self) -> Vec<u8> {
        [&self.prefix[..], b"mstorage_version"].concat()
    }

    /// The keys of the nodes that `versions` made.
    pub fn keys_of(&self, versions: RangeInclusive<u64>) -> KeyRange {
        let first_key = |version| self.node_key(NodeId { version, nonce: 0 });
        let end = versions.end().min(&LAST_VERSION) + 1;
        KeyRange { from: first_key(*versions.start()), to: first_key(end) }
    }

    /// A node's bytes. Pruning moves a root that is still in use from nonce 1 to nonce 0.
    pub(crate) fn get(&self, id: NodeId) -> Result<Option<Vec<u8>>, Error> {
        match self.database.get(&self.node_key(id))? {
            None if id.nonce == 1 => self.get(NodeId { nonce: 0, ..id }),
            found => Ok(found),
        }
    }

    /// What `read` makes of a node, unless that is lost or malformed.
    pub(crate) fn with_node<T>(
        &self,
        id: NodeId,
        read: impl FnOnce(Node<'_>) -> T,
    ) -> Result<Option<T>, Error> {
        Ok(self.get(id)?.as_deref().and_then(Node::decode).map(read))
    }

    pub(crate) fn hash_of(&self, id: NodeId) -> Result<Option<Hash>, Error> {
        self.with_node(id, |node| node.hash(id.version))
    }

    pub(crate) fn children_of(&self, id: NodeId) -> Result<Option<[NodeId; 2]>, Error> {
        let children = self.with_node(id, |node| match node {
            Node::Inner { children, .. } => Some(children),
            Node::Leaf { .. } => None,
        })?;
        Ok(children.flatten())
    }

    /// The key of the outermost leaf below `id`: on the left for `side` 0, on the right for 1.
    pub(crate) fn edge_key(&self, mut id: NodeId, side: usize) -> Result<Option<Vec<u8>>, Error> {
        for _ in 0..MAX_DEPTH {
            match self.get(id)?.as_deref().and_then(Node::decode) {
                Some(Node::Leaf { key, .. }) => return Ok(Some(key.to_vec())),
                Some(Node::Inner { children, .. }) => id = children[side],
                None => break,
            }
        }
        Ok(None)
    }

    /// Whether `id` is a leaf, or an inner node whose children give the hash that it claims.
    pub(crate) fn agrees_with_children(&self, id: NodeId) -> Result<bool, Error> {
        match self.get(id)?.as_deref().and_then(Node::decode) {
            Some(Node::Inner { height, size, hash, children: [left, right], .. }) => {
                let hashes = self.hash_of(left)?.zip(self.hash_of(right)?);
                let computed =
                    hashes.map(|(left, right)| node_hash(height, size, id.version, &left, &right));
                Ok(computed == Some(hash))
            }
            other => Ok(other.is_some()),
        }
    }

    /// Whether the hash that `id` claims proves its last leaf.
    pub(crate) fn has_sound_right_edge(&self, mut id: NodeId) -> Result<bool, Error> {
        while self.agrees_with_children(id)? {
            let Some([_, right]) = self.children_of(id)? else { return Ok(true) };
            id = right;
        }
        Ok(false)
    }

    /// The root of `version`.
    pub fn root(&self, version: u64) -> Result<Root, Error> {
        let own = NodeId::root_of(version);
        let record = self.database.get(&self.node_key(own))?;
        Ok(match record.as_deref() {
            None => Root::Absent,
            Some([]) => Root::Empty,
            Some([NODE, target @ ..]) => {
                // Early releases left the nonce out.
                let early = || NodeId::from_bytes(&[target, &1_u32.to_be_bytes()].concat());
                let target = NodeId::from_bytes(target).or_else(early);
                Root::At(target.filter(|target| target.version < version).unwrap_or(own))
            }
            Some(_) => Root::At(own),
        })
    }

    /// The hash that the root of `version` claims.
    pub fn root_hash(&self, version: u64) -> Result<Option<Hash>, Error> {
        match self.root(version)? {
            Root::Absent => Ok(None),
            Root::Empty => Ok(Some(empty_hash())),
            Root::At(id) => self.hash_of(id),
        }
    }

    fn first_version_from(&self, version: u64) -> Result<Option<u64>, Error> {
        let keys = self.keys_of(version..=LAST_VERSION);
        let mut cursor = self.database.cursor(&keys.from, &keys.to);
        Ok(cursor.next()?.and_then(|(key, _)| self.id_in(key)).map(|id| id.version))
    }

    /// The highest version with any node, or 0. IAVL takes that for the store's newest, even if it
    /// has no root. A right `guess` spares the search.
    pub fn newest_version(&self, guess: u64) -> Result<u64, Error> {
        let (mut newest, mut beyond) = (0, LAST_VERSION);
        let mut guesses = [guess.saturating_add(1), guess].into_iter();
        while newest + 1 < beyond {
            let middle = newest + (beyond - newest) / 2;
            let probe = guesses.find(|guess| (newest + 1..beyond).contains(guess));
            let probe = probe.unwrap_or(middle);
            match self.first_version_from(probe)? {
                Some(found) => newest = found,
                None => beyond = probe,
            }
        }
        Ok(newest)
    }

    /// The oldest version from which IAVL may go on pruning, or else `newest`.
    ///
    /// Pruning leaves behind a root that is a leaf, and no other. So kept versions begin with two
    /// roots in a row, of which the second is no leaf, or with a longer run of leaves.
    pub fn oldest_version(&self, newest: u64) -> Result<u64, Error> {
        const LEAVES_OF_A_RUN: u64 = 8;
        let keys = self.keys_of(1..=newest);
        let mut cursor = self.database.cursor(&keys.from, &keys.to);
        let (mut first, mut last) = (0, 0);
        while let Some((key, record)) = cursor.next()? {
            let Some(id) = self.id_in(key).filter(|id| id.nonce > 0) else { continue };
            if id.nonce == 1 {
                if first == 0 || id.version != last + 1 {
                    first = id.version;
                }
                last = id.version;
                let is_leaf = matches!(Node::decode(record), Some(Node::Leaf { .. }));
                let needed = if is_leaf { LEAVES_OF_A_RUN } else { 2 };
                if last == newest || last - first + 1 >= needed {
                    return Ok(first);
                }
            }
            cursor.seek(&self.node_key(NodeId::root_of(id.version + 1)));
        }
        Ok(newest)
    }

    /// The writes after which IAVL no longer takes `version` for a kept one. Later versions may
    /// still use its root, so that moves to nonce 0, as in pruning.
    pub fn unroot(&self, version: u64) -> Result<Vec<Write>, Error> {
        let root = NodeId::root_of(version);
        let Some(record) = self.database.get(&self.node_key(root))? else { return Ok(Vec::new()) };
        let mut writes = vec![Write { key: self.node_key(root), value: None }];
        if Node::decode(&record).is_some() && self.root(version)? == Root::At(root) {
            let key = self.node_key(NodeId { nonce: 0, ..root });
            writes.push(Write { key, value: Some(record) });
        }
        Ok(writes)
    }

    /// Whether `version` or an earlier one has left any node.
    pub fn has_nodes_up_to(&self, version: u64) -> Result<bool, Error> {
        Ok(self.has_legacy_nodes()?
            || self.first_version_from(0)?.is_some_and(|own| own <= version))
    }

    /// All its keys.
    pub fn keys(&self) -> KeyRange {
        KeyRange::under(&self.prefix)
    }

    /// Whether it has nodes that IAVL wrote before v1.
    pub fn has_legacy_nodes(&self) -> Result<bool, Error> {
        let keys = KeyRange::under(&[LEGACY_NODE]).with_prefix(&self.prefix);
        Ok(self.database.cursor(&keys.from, &keys.to).next()?.is_some())
    }

    /// Visits each well-formed node that `versions` made, oldest first.
    pub fn for_each_node(
        &self,
        versions: RangeInclusive<u64>,
        cancel: &CancellationToken,
        mut visit: impl FnMut(NodeId, Node<'_>),
    ) -> Result<(), Error> {
        let keys = self.keys_of(versions);
        let mut cursor = self.database.cursor(&keys.from, &keys.to);
        while let Some((key, bytes)) = cursor.next()? {
            stop_if(cancel)?;
            if let (Some(id), Some(node)) = (self.id_in(key), Node::decode(bytes)) {
                visit(id, node);
            }
        }
        Ok(())
    }
}

/// The record of a version whose root is the older node `id`.
pub fn reference_to(id: NodeId) -> Vec<u8> {
    [&[NODE][..], &id.to_bytes()].concat()
}

pub fn stop_if(cancel: &CancellationToken) -> Result<(), Error> {
    if cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
}
