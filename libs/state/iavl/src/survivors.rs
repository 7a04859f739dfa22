//! Finds what is left below lost nodes, and the subtrees that can be made of it.
//!
//! A tree has one leaf with each key, and one inner node with each key but the least. So of all
//! stored nodes with some key, only the newest leaf and the newest inner node can be in use. Each is
//! either that, or the stale forerunner of a lost one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::Error;

use crate::fast::decode_entry;
use crate::node::{Node, NodeId};
use crate::shape::{Body, Shape, balanced_pairs};
use crate::sweep::Piece;
use crate::tree::Tree;

/// Bounds the keys of one scan, at about 70 MB.
pub const MAX_KEYS: u64 = 400_000;
/// With more subtrees to join, the ways to join them are too many to try.
const MAX_SUBTREES: usize = 48;
/// Up to this many subtrees, each is also tried as a stale node over two sound ones.
const MAX_SUBTREES_TO_SPLIT: usize = 6;
/// Bounds the inner nodes that are tried for one list of subtrees.
const MAX_JOINS: usize = 40_000;

#[derive(Default)]
struct AtKey {
    is_indexed: bool,
    leaf: Option<NodeId>,
    inner: Option<(NodeId, u8)>,
}

/// How far the fast index is believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Belief {
    /// Its keys, its values and its versions.
    Versions,
    /// Its keys and values, as after it was rebuilt.
    Values,
    /// Only where it has an entry, as if it had lost some.
    Nothing,
}

/// The newest nodes with each key of one damaged subtree.
#[derive(Default)]
pub struct Survivors(BTreeMap<Vec<u8>, AtKey>);

impl Survivors {
    /// Scans the store once for all `pieces`, which are sorted by their first keys.
    pub fn gather(
        tree: &Tree,
        pieces: &[&Piece],
        cancel: &CancellationToken,
    ) -> Result<Vec<Self>, Error> {
        let mut all: Vec<Self> = pieces.iter().map(|_| Self::default()).collect();
        let mut room = MAX_KEYS;
        let prefix = tree.fast_prefix();
        for (piece, survivors) in pieces.iter().zip(&mut all) {
            let range = piece.keys.with_prefix(&prefix);
            let mut cursor = tree.database.cursor(&range.from, &range.to);
            while let Some((key, _)) = cursor.next()?
                && let Some(at_key) = survivors.entry(&key[prefix.len()..], &mut room)
            {
                at_key.is_indexed = true;
            }
        }
        let newest = pieces.iter().map(|piece| piece.id.version).max().unwrap_or(0);
        tree.for_each_node(0..=newest, cancel, |id, node| {
            let after = pieces.partition_point(|piece| piece.keys.from.as_slice() <= node.key());
            let Some(index) = after.checked_sub(1) else { return };
            let (piece, id) = (pieces[index], NodeId { nonce: id.nonce.max(1), ..id });
            if piece.keys.contains(node.key())
                && id.version <= piece.id.version
                && id != piece.id
                && let Some(at_key) = all[index].entry(node.key(), &mut room)
            {
                match node {
                    Node::Leaf { .. } => at_key.leaf = Some(id),
                    Node::Inner { height, .. } => at_key.inner = Some((id, height)),
                }
            }
        })?;
        Ok(all)
    }

    fn entry(&mut self, key: &[u8], room: &mut u64) -> Option<&mut AtKey> {
        if !self.0.contains_key(key) {
            *room = room.checked_sub(1)?;
            self.0.insert(key.to_vec(), AtKey::default());
        }
        self.0.get_mut(key)
    }

    /// Candidates for the lost inner node `id`, below which `keys` belong.
    pub fn assemble(
        &self,
        tree: &Tree,
        id: NodeId,
        keys: &KeyRange,
        belief: Belief,
    ) -> Result<Vec<Rc<Shape>>, Error> {
        let Some(subtrees) = self.cover(tree, id, keys, belief)? else { return Ok(Vec::new()) };
        let mut shapes = join(&subtrees, id.version);
        if subtrees.len() <= MAX_SUBTREES_TO_SPLIT {
            for (index, subtree) in subtrees.iter().enumerate() {
                if let Some(halves) = halves_of(tree, subtree)? {
                    let mut finer = subtrees.clone();
                    finer.splice(index..=index, halves);
                    shapes.extend(join(&finer, id.version));
                }
            }
        }
        Ok(shapes.into_iter().map(|shape| Rc::new(Rc::unwrap_or_clone(shape).at(id))).collect())
    }

    /// Subtrees that together have each live key once, in order. Newer ones are preferred, since a
    /// node is stale once anything below it has changed.
    fn cover(
        &self,
        tree: &Tree,
        lost: NodeId,
        keys: &KeyRange,
        belief: Belief,
    ) -> Result<Option<Vec<Rc<Shape>>>, Error> {
        let in_range = self.0.range(keys.from.clone()..).take_while(|(key, _)| keys.contains(key));
        let is_live = |at: &AtKey| at.is_indexed || belief == Belief::Nothing && at.leaf.is_some();
        let live: Vec<_> = in_range.filter(|(_, at_key)| is_live(at_key)).collect();
        let mut candidates = Vec::new();
        for (position, (key, at_key)) in live.iter().enumerate() {
            let version = leaf_at(tree, key, at_key, lost, belief)?.map(|leaf| leaf.version);
            candidates.extend(version.map(|version| (version, 0, position, None)));
            if let Some((id, height)) = at_key.inner.filter(|(id, _)| id.version <= lost.version) {
                candidates.push((id.version, height, position, Some(id)));
            }
        }
        candidates.sort_by_key(|(version, height, ..)| Reverse((*version, *height)));

        let mut is_covered = vec![false; live.len()];
        let mut chosen = BTreeMap::new();
        for (_, _, position, inner) in candidates {
            if is_covered[position] || inner == Some(lost) {
                continue;
            }
            let (span, shape) = if let Some(id) = inner {
                let Some(span) = span_of(tree, id, position, &live)? else { continue };
                let shape = Shape::stored(tree, id, live[span.start].0)?;
                (span, shape)
            } else {
                let (key, at_key) = live[position];
                (position..position + 1, leaf_at(tree, key, at_key, lost, belief)?)
            };
            if let Some(shape) = shape
                && !is_covered[span.clone()].contains(&true)
            {
                chosen.insert(span.start, Rc::new(shape));
                is_covered[span].fill(true);
                if chosen.len() > MAX_SUBTREES {
                    return Ok(None);
                }
            }
        }
        Ok(if is_covered.contains(&false) { None } else { Some(chosen.into_values().collect()) })
    }
}

/// The stored leaf with `key`, or a new one if the fast index knows of a later write.
fn leaf_at(
    tree: &Tree,
    key: &[u8],
    at_key: &AtKey,
    lost: NodeId,
    belief: Belief,
) -> Result<Option<Shape>, Error> {
    let stored = at_key.leaf.map(|id| Shape::stored(tree, id, key)).transpose()?.flatten();
    let entry = tree.database.get(&[&tree.fast_prefix(), key].concat())?;
    let Some((version, value)) = entry.as_deref().and_then(decode_entry) else { return Ok(stored) };
    let is_current = |stored: &Shape| {
        let is_rewritten = (stored.version + 1..=lost.version).contains(&version);
        let has_value = Shape::leaf(stored.version, key, value).hash == stored.hash;
        match belief {
            Belief::Versions => has_value && !is_rewritten,
            Belief::Values => has_value,
            Belief::Nothing => !is_rewritten,
        }
    };
    let new = || Shape::leaf(version.min(lost.version), key, value);
    Ok(Some(stored.filter(is_current).unwrap_or_else(new)))
}

/// The positions in `live` of the leaves below `id`, whose own key is at `position`. None if the
/// node has other leaves than those.
fn span_of(
    tree: &Tree,
    id: NodeId,
    position: usize,
    live: &[(&Vec<u8>, &AtKey)],
) -> Result<Option<std::ops::Range<usize>>, Error> {
    let size_of = |id| tree.with_node(id, |node| node.size());
    let (Some(size), Some([left, right])) = (size_of(id)?, tree.children_of(id)?) else {
        return Ok(None);
    };
    let left_size = size_of(left)?.or(size_of(right)?.and_then(|right| size.checked_sub(right)));
    let start = left_size.and_then(|left_size| (position as u64).checked_sub(left_size));
    let Some(start) = start.filter(|start| size > 1 && start + size <= live.len() as u64) else {
        return Ok(None);
    };
    let span = start as usize..(start + size) as usize;
    for (side, edge) in [span.start, span.end - 1].into_iter().enumerate() {
        if tree.edge_key(id, side)?.is_some_and(|key| key != *live[edge].0) {
            return Ok(None);
        }
    }
    Ok(Some(span))
}

fn halves_of(tree: &Tree, shape: &Shape) -> Result<Option<[Rc<Shape>; 2]>, Error> {
    let Body::Stored(id) = shape.body else { return Ok(None) };
    let key = tree.with_node(id, |node| node.key().to_vec())?;
    let (Some([left, right]), Some(key)) = (tree.children_of(id)?, key) else { return Ok(None) };
    let halves =
        Shape::stored(tree, left, &shape.least_key)?.zip(Shape::stored(tree, right, &key)?);
    Ok(halves.map(|(left, right)| [Rc::new(left), Rc::new(right)]))
}

/// The balanced trees over `subtrees`. The top is of `version`. Nodes between are too, or else, in
/// a short list, as old as their newer child.
fn join(subtrees: &[Rc<Shape>], version: u64) -> Vec<Rc<Shape>> {
    let count = subtrees.len();
    if count < 2 {
        return Vec::new();
    }
    let mut joins = 0;
    // `trees[length - 1][start]` holds the trees over that many subtrees from `start` on.
    let mut trees = vec![subtrees.iter().map(|subtree| vec![subtree.clone()]).collect::<Vec<_>>()];
    for length in 2..=count {
        let mut row = Vec::new();
        for start in 0..=count - length {
            let mut joined = Vec::new();
            for split in 1..length {
                let (lefts, rights) =
                    (&trees[split - 1][start], &trees[length - split - 1][start + split]);
                for (left, right) in balanced_pairs(lefts, rights) {
                    joins += 1;
                    if joins > MAX_JOINS {
                        return Vec::new();
                    }
                    joined.push(Rc::new(Shape::inner(version, left, right)));
                    let oldest = left.version.max(right.version);
                    if oldest < version && length < count && count <= MAX_SUBTREES_TO_SPLIT {
                        joined.push(Rc::new(Shape::inner(oldest, left, right)));
                    }
                }
            }
            row.push(joined);
        }
        trees.push(row);
    }
    trees.pop().and_then(|mut row| row.pop()).unwrap_or_default()
}
