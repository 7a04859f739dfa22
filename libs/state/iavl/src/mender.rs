//! Closes breaches: from the fast index, then from surviving nodes, then from other nodes.

use std::rc::Rc;

use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::Error;

use crate::fast::decode_entry;
use crate::graft::{Graft, HashIndex};
use crate::node::{Hash, Node, NodeId, empty_hash};
use crate::path::Path;
use crate::shape::{Body, Shape, balanced_pairs};
use crate::survivors::{Belief, MAX_KEYS, Survivors};
use crate::sweep::Piece;
use crate::tree::{Root, Tree, Write, reference_to, stop_if};
use crate::writer::ShapeWriter;

/// How far below a breach altered nodes are looked for in one go.
const MAX_LEVELS: u8 = 6;
/// Bounds the candidates that are made for one node from those for its children.
const MAX_PAIRS: usize = 100_000;

/// Gives the path to the first leaf whose key is not below the given one, in a version of another
/// node's tree. Version 0 is its newest.
pub type TreeSource<'a> = Box<dyn Fn(u64, &[u8]) -> Option<Path> + 'a>;

/// Works out the writes for the breaches of one sweep.
pub struct Mender<'a> {
    tree: &'a Tree,
    /// The versions that are being mended, oldest first, and their hashes.
    roots: &'a [(u64, Hash)],
    /// The node that the last restored record refers to.
    last_reference: Option<NodeId>,
    sources: &'a [TreeSource<'a>],
    cancel: &'a CancellationToken,
    writer: ShapeWriter<'a>,
    index: HashIndex,
}

/// Where lost inner nodes are made from.
type Pool<'a> = Option<(&'a Survivors, Belief)>;

impl<'a> Mender<'a> {
    /// A mender of the versions in `roots`, which has the oldest first.
    pub fn new(
        tree: &'a Tree,
        roots: &'a [(u64, Hash)],
        sources: &'a [TreeSource<'a>],
        cancel: &'a CancellationToken,
    ) -> Self {
        let [oldest, newest] = [roots.first(), roots.last()].map(|end| end.map_or(0, |end| end.0));
        let (writer, index) = (ShapeWriter::new(tree, oldest..=newest), HashIndex::default());
        Self { tree, roots, last_reference: None, sources, cancel, writer, index }
    }

    /// All that it has worked out.
    pub fn into_writes(self) -> Vec<Write> {
        self.writer.writes
    }

    /// Restores the record of the root of `version`, if the tree with `hash` is empty or its root
    /// is an older node. Gives whether it did.
    pub fn restore_reference(&mut self, version: u64, hash: &Hash) -> Result<bool, Error> {
        if *hash == empty_hash() {
            self.put_root(version, Vec::new());
            return Ok(true);
        }
        let mut candidates = Vec::from_iter(self.last_reference);
        for neighbour in [version.saturating_sub(1), version + 1] {
            let Root::At(root) = self.tree.root(neighbour)? else { continue };
            candidates.push(root);
            // Removing a leaf just below the root makes its sibling the root.
            candidates.extend(self.tree.children_of(root)?.into_iter().flatten());
        }
        for id in candidates {
            let is_named = self.tree.root(version)? == Root::At(id);
            if id.version < version && !is_named && self.tree.hash_of(id)? == Some(*hash) {
                self.put_root(version, reference_to(id));
                self.last_reference = Some(id);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn put_root(&mut self, version: u64, record: Vec<u8>) {
        let key = self.tree.node_key(NodeId::root_of(version));
        self.writer.writes.push(Write { key, value: Some(record) });
    }

    /// Gives an inner node the least key of its right subtree, which must be proved.
    pub fn correct_key(&mut self, id: NodeId) -> Result<(), Error> {
        if let Some(Node::Inner { height, size, hash, children, .. }) =
            self.tree.get(id)?.as_deref().and_then(Node::decode)
            && let Some(key) = self.tree.edge_key(children[1], 0)?
        {
            let node = Node::Inner { height, size, key: &key, hash, children };
            let key = self.writer.key_for(id)?;
            self.writer.writes.push(Write { key, value: Some(node.encode()) });
        }
        Ok(())
    }

    /// Mends the top of as many of `pieces` as it can.
    pub fn close(&mut self, pieces: &[&Piece]) -> Result<(), Error> {
        let mut open = Vec::new();
        for piece in pieces {
            match self.search(piece, None)? {
                Some(shape) => self.accept(piece, &shape)?,
                None => open.push(*piece),
            }
        }
        open.sort_by(|a, b| a.keys.from.cmp(&b.keys.from));
        let mut rest = open.as_slice();
        while !rest.is_empty() {
            let batch;
            (batch, rest) = rest.split_at(batch_length(rest));
            for (piece, survivors) in
                batch.iter().zip(Survivors::gather(self.tree, batch, self.cancel)?)
            {
                let shape = match self.reassemble(piece, &survivors)? {
                    None => self.graft(piece)?,
                    found => found,
                };
                if let Some(shape) = shape {
                    self.accept(piece, &shape)?;
                }
            }
        }
        Ok(())
    }

    fn accept(&mut self, piece: &Piece, shape: &Shape) -> Result<(), Error> {
        if shape.version == piece.id.version {
            return self.writer.write(shape, piece.id).map(drop);
        }
        // The root is an older node. If that is the root of a version at hand, it comes back there.
        let roots = self.roots.iter().filter(|(_, hash)| *hash == piece.hash);
        let versions: Vec<u64> = roots.map(|(version, _)| *version).collect();
        if piece.keys == KeyRange::ALL && versions.first().is_some_and(|own| *own > shape.version) {
            let id = self.writer.place(shape, None)?;
            self.writer.write(shape, id)?;
            versions.into_iter().for_each(|version| self.put_root(version, reference_to(id)));
        }
        Ok(())
    }

    fn reassemble(&self, piece: &Piece, survivors: &Survivors) -> Result<Option<Shape>, Error> {
        for belief in [Belief::Versions, Belief::Values, Belief::Nothing] {
            if let Some(shape) = self.search(piece, Some((survivors, belief)))? {
                return Ok(Some(shape));
            }
            // The top node's own pointers may be what is damaged.
            let shapes = survivors.assemble(self.tree, piece.id, &piece.keys, belief)?;
            if let Some(shape) = shapes.into_iter().find(|shape| shape.hash == piece.hash) {
                return Ok(Some(Rc::unwrap_or_clone(shape)));
            }
        }
        Ok(None)
    }

    fn graft(&mut self, piece: &Piece) -> Result<Option<Shape>, Error> {
        let newest = self.roots.last().map_or(0, |(version, _)| *version);
        for source in self.sources {
            for version in [newest, piece.id.version, 0] {
                let Self { tree, cancel, .. } = *self;
                let path_from = &|from: &[u8]| source(version, from);
                let graft = Graft { tree, index: &mut self.index, path_from, cancel, bytes: 0 };
                let shape = graft.build(piece.id, &piece.hash, &piece.keys.from)?;
                if shape.as_ref().is_some_and(|shape| shape.hash == piece.hash) {
                    return Ok(shape);
                }
            }
        }
        Ok(None)
    }

    fn search(&self, piece: &Piece, pool: Pool<'_>) -> Result<Option<Shape>, Error> {
        stop_if(self.cancel)?;
        let candidates = self.candidates(piece.id, &piece.keys, pool, 0)?;
        let is_new = |shape: &Shape| !matches!(shape.body, Body::Stored(_));
        let found = candidates.into_iter().find(|shape| shape.hash == piece.hash && is_new(shape));
        Ok(found.map(Rc::unwrap_or_clone))
    }

    /// What the node `id`, below which `keys` belong, may have been.
    fn candidates(
        &self,
        id: NodeId,
        keys: &KeyRange,
        pool: Pool<'_>,
        level: u8,
    ) -> Result<Vec<Rc<Shape>>, Error> {
        let mut shapes = Vec::from_iter(Shape::stored(self.tree, id, &keys.from)?.map(Rc::new));
        let bytes = self.tree.get(id)?;
        let node = bytes.as_deref().and_then(Node::decode);
        if let Some(Node::Inner { key, children: [left, right], .. }) = node {
            if level < MAX_LEVELS && (level == 0 || !self.tree.agrees_with_children(id)?) {
                let left_keys = KeyRange { from: keys.from.clone(), to: key.to_vec() };
                let right_keys = KeyRange { from: key.to_vec(), to: keys.to.clone() };
                let lefts = self.candidates(left, &left_keys, pool, level + 1)?;
                let rights = self.candidates(right, &right_keys, pool, level + 1)?;
                let pairs = balanced_pairs(&lefts, &rights).take(MAX_PAIRS);
                shapes.extend(
                    pairs.map(|(left, right)| Shape::inner(id.version, left, right).at(id).into()),
                );
            }
            return Ok(shapes);
        }
        shapes.extend(self.leaf_from_index(id, keys)?.map(Rc::new));
        if let (None, Some((survivors, belief))) = (node, pool) {
            shapes.extend(survivors.assemble(self.tree, id, keys, belief)?);
        }
        Ok(shapes)
    }

    fn leaf_from_index(&self, id: NodeId, keys: &KeyRange) -> Result<Option<Shape>, Error> {
        let prefix = self.tree.fast_prefix();
        let range = keys.with_prefix(&prefix);
        let mut cursor = self.tree.database.cursor(&range.from, &range.to);
        let Some((key, entry)) = cursor.next()? else { return Ok(None) };
        let leaf = |(_, value)| Shape::leaf(id.version, &key[prefix.len()..], value).at(id);
        Ok(decode_entry(entry).map(leaf))
    }
}

/// How many of `pieces` one scan can serve: at least one, and none whose keys overlap.
fn batch_length(pieces: &[&Piece]) -> usize {
    let mut leaves = pieces[0].size;
    let fits = |pair: &&[&Piece]| {
        leaves = leaves.saturating_add(pair[1].size);
        // Half is left for keys that were removed since.
        leaves <= MAX_KEYS / 2 && !pair[0].keys.overlaps(&pair[1].keys.from, &pair[1].keys.to)
    };
    1 + pieces.windows(2).take_while(fits).count()
}
