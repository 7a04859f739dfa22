//! Collects what lies below a lost node, and assembles the node from it. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use alloy_primitives::{B256, keccak256};
use reknit_heal::{Item, Keying};
use reknit_trie::{KEY_NIBBLES, Nibbles, Part, TrieBuilder, for_each_part};

/// Which nodes on disk stand for their subtrees. The others count only as hints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Any that decodes. This reads least, and fails if one is altered.
    All,
    /// Those whose hash a hint names.
    Vouched,
}

/// One attempt to rebuild a node.
///
/// A *hint* is any node that may show the shape below a place: a peer's newer version, or the
/// altered bytes on disk. Nothing here is believed until the result has the right hash.
pub struct Plan {
    lost: Item,
    scheme: Keying,
    trust: Trust,
    /// The children that hints have named.
    vouched: BTreeSet<(Nibbles, B256)>,
    /// Whole subtrees, each by the hash of the branch at its top, and leaves.
    pieces: BTreeMap<Nibbles, Piece>,
    /// Keys that may have a leaf.
    keys: BTreeSet<Nibbles>,
    /// Places to read next, each with the hash that a hint gave, or zero if it is a guess.
    to_read: BTreeMap<Nibbles, B256>,
    read: BTreeSet<Nibbles>,
}

impl Plan {
    pub fn new(lost: Item, scheme: Keying, trust: Trust) -> Self {
        Self {
            lost,
            scheme,
            trust,
            vouched: BTreeSet::new(),
            pieces: BTreeMap::new(),
            keys: BTreeSet::new(),
            read: BTreeSet::new(),
            to_read: [(lost.path, lost.hash)].into(),
        }
    }

    /// The places whose values on disk [`Self::found`] needs next. Empty when it needs no more.
    pub fn next_reads(&mut self) -> Vec<Item> {
        let places = std::mem::take(&mut self.to_read).into_iter();
        let places = places.filter(|(path, _)| self.read.insert(*path));
        places.map(|(path, hash)| Item::node(hash, self.lost.owner, path)).collect()
    }

    /// Takes the value on disk for `item`, and tells whether a peer's hint for its place would help.
    pub fn found(&mut self, Item { path, hash, .. }: Item, value: Option<&[u8]>) -> bool {
        let held = value.and_then(|value| parts(path, value));
        let is_trusted = |value| {
            path != self.lost.path
                && (self.trust == Trust::All || self.vouched.contains(&(path, keccak256(value))))
        };
        match (held, value) {
            (Some(held), Some(value)) if is_trusted(value) => {
                // A branch stands for itself. A leaf or an extension is cut to fit by the builder.
                match <[_; 1]>::try_from(held) {
                    Ok([(below, part)]) => self.pieces.insert(below, part),
                    Err(_) => self.pieces.insert(path, Piece::Child(keccak256(value))),
                };
                return false;
            }
            (Some(_), Some(value)) => self.hint(path, value),
            (_, None) if hash.is_zero() => return false,
            _ => {}
        }
        if self.scheme == Keying::Path && path.len() < KEY_NIBBLES {
            for nibble in 0..16 {
                self.to_read.entry(path.join(&Nibbles::from_nibbles([nibble]))).or_default();
            }
        }
        true
    }

    /// Takes a node that sits, or once sat, at `path`: the lost node's place, or above or below it.
    pub fn hint(&mut self, path: Nibbles, node: &[u8]) {
        let parts = parts(path, node).unwrap_or_default();
        for (path, part) in parts.into_iter().filter(|(path, _)| path.starts_with(&self.lost.path))
        {
            match part {
                Piece::Leaf(_) => _ = self.keys.insert(path),
                Piece::Child(hash) => {
                    self.to_read.insert(path, hash);
                    self.vouched.insert((path, hash));
                }
            }
        }
    }

    /// The keys whose values the flat state must give: the hinted ones and `more`, less those
    /// that a piece covers.
    pub fn open_keys(&self, more: impl Iterator<Item = Nibbles>) -> Vec<Nibbles> {
        let is_covered = |key: &Nibbles| {
            self.pieces.range(..=*key).next_back().is_some_and(|(path, _)| key.starts_with(path))
        };
        self.keys.iter().copied().chain(more).filter(|key| !is_covered(key)).collect()
    }

    /// The lost node, if the pieces and these leaves give its hash.
    pub fn assemble(mut self, leaves: Vec<(Nibbles, Vec<u8>)>) -> Option<Vec<u8>> {
        self.pieces.extend(leaves.into_iter().map(|(key, value)| (key, Piece::Leaf(value))));
        let mut top_node = None;
        let sink = &mut |item: Item, node: &[u8]| {
            if item == self.lost {
                top_node = Some(node.to_vec());
            }
            Ok::<(), Infallible>(())
        };
        let mut builder = TrieBuilder::below(self.lost.owner, self.lost.path);
        for (path, piece) in &self.pieces {
            if builder.accepts(path) {
                let Ok(()) = builder.add_part(*path, piece.as_part(), sink);
            }
        }
        let Ok(_) = builder.finish(sink);
        top_node
    }
}

/// The parts of the node at `path`, each with its own path. None if it is no such node.
fn parts(path: Nibbles, node: &[u8]) -> Option<Vec<(Nibbles, Piece)>> {
    let mut pieces = Vec::new();
    for_each_part(path, node, |path, part| pieces.push((path, Piece::from(part)))).ok()?;
    Some(pieces)
}

/// A [`Part`] that owns its value.
enum Piece {
    Leaf(Vec<u8>),
    Child(B256),
}

impl From<Part<'_>> for Piece {
    fn from(part: Part<'_>) -> Self {
        match part {
            Part::Leaf(value) => Self::Leaf(value.into()),
            Part::Child(hash) => Self::Child(hash),
        }
    }
}

impl Piece {
    fn as_part(&self) -> Part<'_> {
        match self {
            Self::Leaf(value) => Part::Leaf(value),
            Self::Child(hash) => Part::Child(*hash),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloy_trie::HashBuilder;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    type Trie = BTreeMap<Nibbles, Vec<u8>>;

    /// Keys over a small alphabet, some nearly equal, give extensions and inline leaves.
    fn add_leaves(trie: &mut Trie, count: usize, random: &mut ChaCha8Rng) {
        for _ in 0..count {
            let mut key = [0; KEY_NIBBLES];
            for at in [0, 1, 3, 4, 20] {
                key[at] = random.random_range(0..3);
            }
            trie.insert(
                Nibbles::from_nibbles(key),
                vec![random.random(); random.random_range(1..33)],
            );
        }
    }

    /// The hashed nodes of a trie, by path.
    fn nodes(leaves: &Trie) -> Trie {
        let mut builder =
            HashBuilder::default().with_proof_retainer(leaves.keys().copied().collect());
        leaves.iter().for_each(|(key, value)| builder.add_leaf(*key, value));
        builder.root();
        let nodes = builder.take_proof_nodes().into_inner().into_iter();
        nodes.filter(|(_, node)| node.len() >= 32).map(|(path, node)| (path, node.into())).collect()
    }

    fn rebuild(mut plan: Plan, disk: &Trie, flat: &Trie, peer: &Trie) -> Option<Vec<u8>> {
        let above = peer.iter().rfind(|(path, _)| plan.lost.path.starts_with(path));
        above.into_iter().for_each(|(path, node)| plan.hint(*path, node));
        while let items = plan.next_reads()
            && !items.is_empty()
        {
            for item in items {
                let value = match plan.scheme {
                    Keying::Path => disk.get(&item.path),
                    Keying::Hash => disk.values().find(|node| keccak256(node) == item.hash),
                };
                if plan.found(item, value.map(Vec::as_slice)) {
                    peer.get(&item.path).into_iter().for_each(|node| plan.hint(item.path, node));
                }
            }
        }
        let keys = plan.open_keys([].into_iter()).into_iter();
        plan.assemble(keys.filter_map(|key| Some((key, flat.get(&key)?.clone()))).collect())
    }

    #[test]
    fn rebuilds_any_node_of_a_trie_that_has_since_grown_and_changed() {
        for (seed, scheme) in (0..12).zip([Keying::Path, Keying::Hash].into_iter().cycle()) {
            let (mut random, mut flat) = (ChaCha8Rng::seed_from_u64(seed), Trie::new());
            add_leaves(&mut flat, 40, &mut random);
            let mut newer = flat.clone();
            add_leaves(&mut newer, 15, &mut random);
            let (whole, peer) = (nodes(&flat), nodes(&newer));
            for (path, node) in &whole {
                let mut disk = whole.clone();
                disk.retain(|other, _| other != path && random.random_ratio(4, 5));
                let plan = Plan::new(Item::node(keccak256(node), None, *path), scheme, Trust::All);
                assert_eq!(rebuild(plan, &disk, &flat, &peer).as_ref(), Some(node), "seed {seed}");
            }
        }
    }

    #[test]
    fn sees_through_an_altered_child_and_never_gives_a_wrong_node() {
        let leaf = |first| (Nibbles::unpack([first; 32]), vec![first; 32]);
        let mut flat = Trie::from([leaf(0x11), leaf(0x22)]);
        let mut disk = nodes(&flat);
        let root = disk.remove(&Nibbles::new()).unwrap();
        *disk.values_mut().next().unwrap().last_mut().unwrap() ^= 1;
        let plan = |trust| Plan::new(Item::root(keccak256(&root)), Keying::Path, trust);

        assert_eq!(rebuild(plan(Trust::All), &disk, &flat, &Trie::new()), None);
        assert_eq!(rebuild(plan(Trust::Vouched), &disk, &flat, &Trie::new()), Some(root.clone()));
        flat.pop_first();
        assert_eq!(rebuild(plan(Trust::Vouched), &disk, &flat, &Trie::new()), None);
    }
}
