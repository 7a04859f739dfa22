//! Reads subtrees in the order of their nodes' keys, and proves each node by its parent.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::Error;
use xxhash_rust::xxh3::xxh3_64;

use crate::node::{Hash, Node, NodeId, node_hash};
use crate::reader::VersionReader;
use crate::tree::{Tree, stop_if};

const NO_SLOT: u32 = u32::MAX;
/// Bounds the memory if damaged nodes lie about their sizes. No honest sweep comes near it.
const MAX_SLOTS: usize = 1 << 20;
/// Further breaches are only counted, and are met again once these are closed.
const MAX_BREACHES: usize = 4096;
/// Nodes to read between two looks at the cancellation token, each of which takes a mutex.
const NODES_PER_POLL: usize = 4096;

/// A subtree, and the hash that it must have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    /// Its top node.
    pub id: NodeId,
    /// That node's hash.
    pub hash: Hash,
    /// The keys of the store that belong below it.
    pub keys: KeyRange,
    /// Its leaves, or 0 if they are not known.
    pub size: u64,
}

impl Piece {
    /// A whole tree.
    pub fn whole(id: NodeId, hash: Hash) -> Self {
        Self { id, hash, keys: KeyRange::ALL, size: 0 }
    }
}

/// A subtree whose hash is proved, but which its top node and that node's children do not give.
#[derive(Debug, Clone)]
pub struct Breach {
    /// The subtree.
    pub piece: Piece,
    /// The node that is lost, or else the top one. No version from this node's on is whole.
    pub suspect: NodeId,
}

/// Where a sweep stops descending.
#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    /// Subtrees with at most this many leaves become [`Sweep::pieces`].
    pub piece_size: u64,
    /// Nodes of older versions are taken as sound.
    pub oldest_version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Lost,
    Leaf,
    Inner,
    /// An inner node beyond the limits. Only its left edge is read, for its least key.
    Border,
}

/// What a sweep keeps of a node.
struct Slot {
    id: NodeId,
    hash: Hash,
    size: u64,
    key_digest: u64,
    /// Of a leaf, its value's digest. Of an inner node, its least key's, or 0 if that is lost.
    digest: u64,
    parent: u32,
    children: [u32; 2],
    height: u8,
    kind: Kind,
    is_proved: bool,
}

/// A pointer that is still to be followed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pointer {
    nonce: u32,
    parent: u32,
    /// Which child it is or, without a parent, which of the sweep's tops.
    position: u32,
}

/// A leaf, by the digests of its key and its value.
pub(crate) struct LeafDigest {
    pub id: NodeId,
    pub key: u64,
    pub value: u64,
}

/// What one pass over some subtrees found.
#[derive(Default)]
pub struct Sweep {
    slots: Vec<Slot>,
    top_slots: Vec<u32>,
    /// The nodes that it proved or tried to.
    pub nodes_read: u64,
    /// Nodes that are lost, malformed or at odds with a hash.
    pub broken: u64,
    /// The topmost places with such nodes.
    pub breaches: Vec<Breach>,
    /// Inner nodes whose key is not the least of their right subtree. Empty if any is broken.
    pub wrong_keys: Vec<NodeId>,
    /// The proved subtrees that were left for other sweeps.
    pub pieces: Vec<Piece>,
}

impl Sweep {
    /// Reads and proves `tops`, which may share nodes.
    pub fn run(
        tree: &Tree,
        tops: &[Piece],
        limits: Limits,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let leaves = tops.iter().map(|top| top.size).fold(0, u64::saturating_add);
        let mut sweep = Self {
            slots: Vec::with_capacity(2 * leaves.min(MAX_SLOTS as u64 / 2) as usize),
            top_slots: vec![NO_SLOT; tops.len()],
            ..Self::default()
        };
        sweep.read(tree, tops, limits, cancel)?;
        sweep.prove(tree, tops, limits)?;
        if sweep.broken == 0 {
            sweep.compare_keys();
        }
        Ok(sweep)
    }

    /// The faults of all kinds.
    pub fn faults(&self) -> u64 {
        self.broken + self.wrong_keys.len() as u64
    }

    /// Fills the slots, each parent before its children.
    fn read(
        &mut self,
        tree: &Tree,
        tops: &[Piece],
        limits: Limits,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let mut waiting: BTreeMap<u64, Vec<Reverse<Pointer>>> = BTreeMap::new();
        for (position, top) in (0..).zip(tops) {
            let pointer = Pointer { nonce: top.id.nonce, parent: NO_SLOT, position };
            waiting.entry(top.id.version).or_default().push(Reverse(pointer));
        }
        let mut reader = VersionReader::new(tree);
        while let Some((version, pointers)) = waiting.pop_last() {
            let mut pointers = BinaryHeap::from(pointers);
            while let Some(Reverse(pointer)) = pointers.pop() {
                let id = NodeId { version, nonce: pointer.nonce };
                if self.slots.len().is_multiple_of(NODES_PER_POLL) {
                    stop_if(cancel)?;
                }
                // Pointers to a shared node come one after the other.
                if self.slots.last().is_none_or(|last| last.id != id) {
                    let has_room = self.slots.len() < MAX_SLOTS;
                    let node = if has_room { reader.get(id)?.and_then(Node::decode) } else { None };
                    let parent = self.slots.len() as u32;
                    for (position, child) in (0..).zip(self.add(id, pointer.parent, node, limits)) {
                        let pointer = Reverse(Pointer { nonce: child.nonce, parent, position });
                        if child.version == version {
                            pointers.push(pointer);
                        } else {
                            waiting.entry(child.version).or_default().push(pointer);
                        }
                    }
                }
                let (slot, position) = (self.slots.len() as u32 - 1, pointer.position as usize);
                match self.slots.get_mut(pointer.parent as usize) {
                    Some(parent) => parent.children[position] = slot,
                    None => self.top_slots[position] = slot,
                }
            }
        }
        Ok(())
    }

    /// Adds a slot for `node`, and gives the children to follow.
    fn add(
        &mut self,
        id: NodeId,
        parent: u32,
        node: Option<Node<'_>>,
        limits: Limits,
    ) -> impl Iterator<Item = NodeId> + use<> {
        let mut slot = Slot {
            id,
            hash: Hash::default(),
            size: 0,
            key_digest: 0,
            digest: 0,
            parent,
            children: [NO_SLOT; 2],
            height: 0,
            kind: Kind::Lost,
            is_proved: false,
        };
        let (mut pointers, mut followed) = ([id; 2], 0);
        // Heights must fall, or damaged pointers could lead in a circle.
        let ceiling = self.slots.get(parent as usize).map_or(u8::MAX, |parent| parent.height);
        if let Some(node) = node.filter(|node| node.height() < ceiling) {
            (slot.hash, slot.height, slot.size) =
                (node.hash(id.version), node.height(), node.size());
            slot.key_digest = xxh3_64(node.key());
            match node {
                Node::Leaf { value, .. } => (slot.kind, slot.digest) = (Kind::Leaf, xxh3_64(value)),
                Node::Inner { children, .. }
                    if children.iter().all(|child| child.version <= id.version) =>
                {
                    // A size of 0 is damage, and must not pass for a piece where none are cut.
                    let is_piece = (1..=limits.piece_size).contains(&slot.size);
                    let is_border = is_piece || id.version < limits.oldest_version;
                    (slot.kind, followed) =
                        if is_border { (Kind::Border, 1) } else { (Kind::Inner, 2) };
                    pointers = children;
                }
                Node::Inner { .. } => {}
            }
        }
        self.slots.push(slot);
        pointers.into_iter().take(followed)
    }

    /// Hands the proof down from the tops, and notes where it breaks.
    fn prove(&mut self, tree: &Tree, tops: &[Piece], limits: Limits) -> Result<(), Error> {
        for (top, index) in tops.iter().zip(&self.top_slots) {
            let slot = &mut self.slots[*index as usize];
            if slot.kind != Kind::Lost && slot.hash == top.hash {
                slot.is_proved = true;
            } else {
                self.broken += 1;
                self.breaches.push(Breach { piece: top.clone(), suspect: top.id });
            }
        }
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if slot.kind != Kind::Inner {
                if slot.kind == Kind::Lost || slot.id.version < limits.oldest_version {
                    continue;
                }
                if slot.size > limits.piece_size {
                    self.nodes_read += 1;
                } else if slot.is_proved {
                    self.pieces.push(self.piece_at(tree, tops, index)?);
                }
                continue;
            }
            self.nodes_read += 1;
            let [left, right] = slot.children.map(|child| &self.slots[child as usize]);
            let lost = [left, right].map(|child| child.kind == Kind::Lost);
            let hash = node_hash(slot.height, slot.size, slot.id.version, &left.hash, &right.hash);
            if lost == [false; 2] && hash == slot.hash {
                let (children, is_proved) = (slot.children, slot.is_proved);
                for child in children {
                    self.slots[child as usize].is_proved |= is_proved;
                }
                continue;
            }
            self.broken += if lost == [true; 2] { 2 } else { 1 };
            if slot.is_proved && self.breaches.len() < MAX_BREACHES {
                let suspect = match lost {
                    [true, true] => left.id.min(right.id),
                    [true, false] => left.id,
                    [false, true] => right.id,
                    [false, false] => slot.id,
                };
                self.breaches.push(Breach { piece: self.piece_at(tree, tops, index)?, suspect });
            }
        }
        Ok(())
    }

    /// Slots keep no keys, so this reads again the ancestors that bound the subtree.
    fn piece_at(&self, tree: &Tree, tops: &[Piece], index: usize) -> Result<Piece, Error> {
        let mut bounds = [None, None];
        let mut below = index as u32;
        while let Some(parent) = self.slots.get(self.slots[below as usize].parent as usize) {
            let bound = &mut bounds[usize::from(parent.children[0] == below)];
            if bound.is_none() {
                *bound = tree.with_node(parent.id, |node| node.key().to_vec())?;
            }
            below = self.slots[below as usize].parent;
        }
        let top = self.top_slots.iter().position(|slot| *slot == below);
        let outer = top.map(|top| tops[top].keys.clone()).unwrap_or_default();
        let [from, to] = bounds;
        let keys = KeyRange { from: from.unwrap_or(outer.from), to: to.unwrap_or(outer.to) };
        let Slot { id, hash, size, .. } = self.slots[index];
        Ok(Piece { id, hash, keys, size })
    }

    fn compare_keys(&mut self) {
        for index in (0..self.slots.len()).rev() {
            let least_key = |child: u32| match self.slots.get(child as usize) {
                Some(child) if child.kind == Kind::Leaf => child.key_digest,
                other => other.map_or(0, |child| child.digest),
            };
            let slot = &self.slots[index];
            if !matches!(slot.kind, Kind::Inner | Kind::Border) {
                continue;
            }
            let [left, right] = slot.children.map(least_key);
            if right != 0 && right != slot.key_digest {
                self.wrong_keys.push(slot.id);
            }
            self.slots[index].digest = left;
        }
    }

    /// The leaves in the order of their keys. The sweep must have had one top, and no fault.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = LeafDigest> {
        let mut stack = self.top_slots.clone();
        std::iter::from_fn(move || {
            loop {
                let slot = self.slots.get(stack.pop()? as usize)?;
                if slot.kind == Kind::Leaf {
                    return Some(LeafDigest {
                        id: slot.id,
                        key: slot.key_digest,
                        value: slot.digest,
                    });
                }
                stack.extend(slot.children.iter().rev());
            }
        })
    }
}
