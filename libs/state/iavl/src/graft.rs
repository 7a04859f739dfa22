//! Builds a subtree from another node's paths, asking only for what the store itself lacks.

use std::collections::HashMap;
use std::rc::Rc;

use reknit_kv::CancellationToken;
use reknit_lsm::Error;

use crate::node::{Hash, NodeId};
use crate::path::Path;
use crate::shape::Shape;
use crate::tree::{Tree, stop_if};

/// A graft is held in memory until it is whole. This bounds it.
const MAX_GRAFT_BYTES: usize = 96 << 20;
const BYTES_PER_LEAF: usize = 300;
/// Bounds the index of the store's own nodes, at about 40 MB.
const MAX_INDEXED_NODES: usize = 1_500_000;

/// Finds the store's own nodes by hash, since nonces differ between honest nodes.
#[derive(Default)]
pub struct HashIndex {
    nonces: HashMap<u64, HashMap<u64, u32>>,
    entries: usize,
}

impl HashIndex {
    fn find(
        &mut self,
        tree: &Tree,
        version: u64,
        hash: &Hash,
        cancel: &CancellationToken,
    ) -> Result<Option<NodeId>, Error> {
        let short = |hash: &Hash| hash[..8].iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        if !self.nonces.contains_key(&version) {
            if self.entries > MAX_INDEXED_NODES / 2 {
                *self = Self::default();
            }
            let nonces = self.nonces.entry(version).or_default();
            tree.for_each_node(version..=version, cancel, |id, node| {
                if self.entries < MAX_INDEXED_NODES {
                    nonces.insert(short(&node.hash(version)), id.nonce.max(1));
                    self.entries += 1;
                }
            })?;
        }
        Ok(self.nonces[&version].get(&short(hash)).map(|&nonce| NodeId { version, nonce }))
    }
}

/// A shape, and the greatest key in it.
type Built = Option<(Shape, Vec<u8>)>;

pub struct Graft<'a> {
    pub tree: &'a Tree,
    pub index: &'a mut HashIndex,
    /// Gives the path to the first leaf whose key is not below its argument.
    pub path_from: &'a dyn Fn(&[u8]) -> Option<Path>,
    pub cancel: &'a CancellationToken,
    pub bytes: usize,
}

impl Graft<'_> {
    /// The subtree with `hash` whose keys start at `from`, to replace the damaged one at `id`.
    pub fn build(mut self, id: NodeId, hash: &Hash, from: &[u8]) -> Result<Option<Shape>, Error> {
        Ok(self.fetch(hash, from, Some(id), true)?.map(|(shape, _)| shape))
    }

    fn fetch(
        &mut self,
        hash: &Hash,
        from: &[u8],
        home: Option<NodeId>,
        is_damaged: bool,
    ) -> Result<Built, Error> {
        stop_if(self.cancel)?;
        let Some(path) = (self.path_from)(from) else { return Ok(None) };
        self.bytes += path.key.len() + path.value.len() + BYTES_PER_LEAF;
        let hashes = path.left_edge();
        match hashes.iter().position(|found| found == hash) {
            Some(level) if self.bytes <= MAX_GRAFT_BYTES => {
                self.climb(&path, &hashes[..=level], home, is_damaged)
            }
            _ => Ok(None),
        }
    }

    /// Builds the ancestor of the path's leaf whose hash is the last of `hashes`.
    fn climb(
        &mut self,
        path: &Path,
        hashes: &[Hash],
        home: Option<NodeId>,
        is_damaged: bool,
    ) -> Result<Built, Error> {
        let Some((hash, below)) = hashes.split_last() else { return Ok(None) };
        let step = below.len().checked_sub(1).map(|index| path.steps[index]);
        let version = step.map_or(path.version, |step| step.version);
        if !is_damaged && let Some((shape, last)) = self.find_stored(version, hash, home, path)? {
            // The stored height and size are not proved yet, and the path's are.
            let (height, size) = step.map_or((0, 1), |step| (step.height, step.size));
            return Ok(Some((Shape { height, size, ..shape }, last)));
        }
        let (shape, last) = match step {
            None => (Shape::leaf(version, &path.key, &path.value), path.key.clone()),
            Some(step) => {
                let homes = home.map(|home| self.tree.children_of(home)).transpose()?.flatten();
                let home_of = |side: usize| homes.map(|homes| homes[side]);
                let Some((left, mut next)) = self.climb(path, below, home_of(0), false)? else {
                    return Ok(None);
                };
                next.push(0);
                let Some((right, last)) = self.fetch(&step.sibling, &next, home_of(1), false)?
                else {
                    return Ok(None);
                };
                (Shape::inner(version, &Rc::new(left), &Rc::new(right)), last)
            }
        };
        Ok(Some((if let Some(home) = home { shape.at(home) } else { shape }, last)))
    }

    /// The store's own node with `hash`, if its right edge is proved down to the last leaf.
    fn find_stored(
        &mut self,
        version: u64,
        hash: &Hash,
        home: Option<NodeId>,
        path: &Path,
    ) -> Result<Built, Error> {
        let id = match home {
            Some(home) if self.tree.hash_of(home)? == Some(*hash) => Some(home),
            _ => self.index.find(self.tree, version, hash, self.cancel)?,
        };
        let Some(id) = id else { return Ok(None) };
        let shape = Shape::stored(self.tree, id, &path.key)?.filter(|shape| shape.hash == *hash);
        if !self.tree.has_sound_right_edge(id)? {
            return Ok(None);
        }
        Ok(shape.zip(self.tree.edge_key(id, 1)?))
    }
}
