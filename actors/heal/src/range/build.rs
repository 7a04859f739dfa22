//! Builds the nodes that a range implies, and keeps those that the holes lead to.
//!
//! The leaves give every node left of the last one's path, and the proof gives that path. Neither
//! is trusted: a node counts only once a descent from a hole has come to its hash.

use std::convert::Infallible;
use std::ops::Range;

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Map;
use bytes::Bytes;
use reknit_trie::{Account, B256, Item, Nibbles, Part, TrieBuilder, for_each_part, packed};

use super::{LAST_KEY, last_key, share};
use crate::source::RangeReply;

type Leaf = (B256, Bytes);

/// A hole's node, and as much of its trie below it as one reply gave.
pub(crate) struct Subtree {
    /// In path order, so the hole's own comes first.
    pub nodes: Vec<(Item, Vec<u8>)>,
    /// All else that they refer to: nodes past the end of the range, storage tries and code.
    pub fringe: Vec<Item>,
    /// The indices of the nodes that are accounts.
    pub accounts: Vec<usize>,
}

/// What came of one range.
#[derive(Default)]
pub(crate) struct Haul {
    pub subtrees: Vec<Subtree>,
    /// The holes that it did nothing for.
    pub unreached: Vec<Item>,
    /// Whether the leaves below some hole are not those that its hash stands for.
    pub is_false: bool,
    /// The size of the leaves, as a server counts it.
    pub leaf_bytes: u64,
    /// The size of all leaves of the reply's last trie, if the rest is as dense.
    pub trie_bytes: f64,
}

enum Flaw {
    False,
    /// The hash is right, so the peer is not to blame.
    Malformed,
}

impl Haul {
    /// `reply` answers [`super::request_for`] these `holes`.
    pub fn new(holes: &[Item], reply: &RangeReply) -> Self {
        let mut haul = Self::default();
        let mut pool = Pool::default();
        for node in &reply.proof {
            pool.insert(keccak256(node), node);
        }
        let mut tries = reply.tries.iter();
        for holes in holes.chunk_by(|a, b| a.owner == b.owner) {
            let leaves = tries.next().map_or(&[][..], Vec::as_slice);
            let may_be_cut = tries.len() == 0 && !reply.proof.is_empty();
            haul.add_trie(holes, leaves, may_be_cut, &mut pool);
        }
        haul.is_false |= tries.len() > 0;
        haul
    }

    pub fn node_count(&self) -> usize {
        self.subtrees.iter().map(|subtree| subtree.nodes.len()).sum()
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let nodes = self.subtrees.iter().flat_map(|subtree| &subtree.nodes);
        nodes.map(|node| size_of_val(node) + node.1.len()).sum()
    }

    fn add_trie(&mut self, holes: &[Item], leaves: &[Leaf], may_be_cut: bool, pool: &mut Pool) {
        let is_sorted = leaves.is_sorted_by(|a, b| a.0 < b.0);
        self.is_false |= !is_sorted;
        let Some((last, _)) = leaves.last().filter(|_| is_sorted) else {
            return self.unreached.extend(holes);
        };
        let end = if may_be_cut { *last } else { LAST_KEY };
        let bytes: usize = leaves.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.leaf_bytes += bytes as u64;
        self.trie_bytes = bytes as f64 / share(packed(&holes[0].path), end).max(1e-12);
        for hole in holes {
            if packed(&hole.path) > end {
                self.unreached.push(*hole);
                continue;
            }
            match Subtree::build(hole, leaves_below(hole, leaves), end, pool) {
                Ok(subtree) => self.subtrees.push(subtree),
                Err(flaw) => {
                    self.is_false |= matches!(flaw, Flaw::False);
                    self.unreached.push(*hole);
                }
            }
        }
    }
}

fn leaves_below<'a>(hole: &Item, leaves: &'a [Leaf]) -> &'a [Leaf] {
    let first = packed(&hole.path);
    let last = last_key(&hole.path);
    let from = leaves.partition_point(|(key, _)| *key < first);
    let to = leaves.partition_point(|(key, _)| *key <= last);
    &leaves[from..to]
}

/// Nodes by hash, whether or not anything refers to them.
#[derive(Default)]
struct Pool {
    places: B256Map<Range<usize>>,
    bytes: Vec<u8>,
}

impl Pool {
    fn insert(&mut self, hash: B256, node: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(node);
        self.places.insert(hash, start..self.bytes.len());
    }

    fn get(&self, hash: &B256) -> Option<&[u8]> {
        self.places.get(hash).map(|place| &self.bytes[place.clone()])
    }

    /// Adds the nodes that `hole` would lead to if `leaves` were all that it has.
    fn grow(&mut self, hole: &Item, leaves: &[Leaf]) -> Result<(), Flaw> {
        self.places.reserve(leaves.len() * 3 / 2);
        let sink = &mut |item: Item, node: &[u8]| {
            self.insert(item.hash, node);
            Ok::<(), Infallible>(())
        };
        let mut builder = TrieBuilder::below(hole.owner, hole.path);
        for (key, value) in leaves {
            let Ok(()) = if hole.owner.is_some() {
                builder.add(*key, value, sink)
            } else {
                let account = Account::decode_slim(value).ok_or(Flaw::False)?;
                builder.add(*key, &account.encode(), sink)
            };
        }
        let Ok(_) = builder.finish(sink);
        Ok(())
    }
}

impl Subtree {
    /// `leaves` are said to be all that `hole` has up to the key `end`.
    fn build(hole: &Item, leaves: &[Leaf], end: B256, pool: &mut Pool) -> Result<Self, Flaw> {
        pool.grow(hole, leaves)?;
        let subtree = Self { nodes: Vec::new(), fringe: Vec::new(), accounts: Vec::new() };
        let mut descent = Descent { pool, unseen: leaves, end: Nibbles::unpack(end), subtree };
        descent.visit(*hole)?;
        if descent.unseen.is_empty() { Ok(descent.subtree) } else { Err(Flaw::False) }
    }
}

/// Every step leads to a leaf that was sent, or ends it. So the reply's size bounds its work, even
/// where nodes refer to the same child many times over.
struct Descent<'a> {
    pool: &'a Pool,
    unseen: &'a [Leaf],
    end: Nibbles,
    subtree: Subtree,
}

impl Descent<'_> {
    fn visit(&mut self, item: Item) -> Result<(), Flaw> {
        let node = self.pool.get(&item.hash).ok_or(Flaw::False)?;
        self.subtree.nodes.push((item, node.to_vec()));
        let mut result = Ok(());
        let parsed = for_each_part(item.path, node, |path, part| {
            if result.is_ok() {
                result = self.follow(item.owner, path, part);
            }
        });
        parsed.map_err(|_| Flaw::Malformed)?;
        result
    }

    fn follow(&mut self, owner: Option<B256>, path: Nibbles, part: Part<'_>) -> Result<(), Flaw> {
        let is_in_range = path <= self.end;
        match (part, owner) {
            (Part::Child(hash), _) if is_in_range => self.visit(Item::node(hash, owner, path)),
            (Part::Child(hash), _) => {
                self.subtree.fringe.push(Item::node(hash, owner, path));
                Ok(())
            }
            (Part::Leaf(value), None) => self.add_account(packed(&path), value),
            (Part::Leaf(value), Some(_)) if is_in_range => {
                self.tick_off(packed(&path), |sent| sent == value)
            }
            // An inline leaf beside the last one's path.
            (Part::Leaf(_), Some(_)) => Ok(()),
        }
    }

    fn add_account(&mut self, key: B256, value: &[u8]) -> Result<(), Flaw> {
        let account = Account::decode(value).ok_or(Flaw::Malformed)?;
        self.tick_off(key, |sent| Account::decode_slim(sent) == Some(account))?;
        self.subtree.accounts.push(self.subtree.nodes.len() - 1);
        if account.has_code() {
            self.subtree.fringe.push(Item::code(account.code_hash, key));
        }
        if account.has_storage() {
            self.subtree.fringe.push(Item::node(account.storage_root, Some(key), Nibbles::new()));
        }
        Ok(())
    }

    /// The trie's next leaf has to be the next that was sent.
    fn tick_off(&mut self, key: B256, is_equal: impl Fn(&[u8]) -> bool) -> Result<(), Flaw> {
        match self.unseen.split_off_first() {
            Some((sent_key, sent)) if *sent_key == key && is_equal(sent) => Ok(()),
            _ => Err(Flaw::False),
        }
    }
}
