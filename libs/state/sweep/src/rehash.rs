//! Proves most of a flat state without reading its trie, by hashing it.
//!
//! In the hash scheme a sweep looks up every node. But where the flat state gives the hash that
//! the trie names for a subtree, and none of that subtree's nodes is a hole, it would find nothing.

use std::collections::HashSet;

use reknit_kv::{CancellationToken, ReadError};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part, packed};

use crate::flat::{FlatCursors, FlatExtent};
use crate::flat_hasher::FlatHasher;
use crate::nodes::NodeCursors;
use crate::reader::{Scheme, StateReader};
use crate::span::{Position, Span};
use crate::walk::Sweep;

/// Flat entries up to which an unproven subtree is swept whole. That is cheaper than hashing each
/// of its children.
const FEW_ENTRIES: u64 = 64;

impl Sweep<'_> {
    /// The parts of `span` in which a sweep may find a fault of the trie or the flat state, in
    /// order. It has read the flat entries of all others.
    ///
    /// `holes` must have the hash of every missing or wrong node that the root leads to.
    pub fn unproven(
        &self,
        span: Span,
        holes: &HashSet<B256>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Span>, ReadError> {
        let is_whole = self.flat == Some(&FlatExtent::Whole);
        if self.state.scheme() != Scheme::Hash || !is_whole || self.root == EMPTY_ROOT_HASH {
            return Ok(vec![span]);
        }
        let mut rehash = Rehash {
            sweep: self,
            nodes: NodeCursors::new(self.state, span, cancel),
            span,
            holes,
            cancel,
            unproven: Vec::new(),
            next: Some(span.first),
        };
        rehash.visit(&Item::root(self.root))?;
        if let Some(first) = rehash.next
            && first <= span.last
        {
            rehash.unproven.push(Span { first, ..span });
        }
        Ok(rehash.unproven)
    }
}

/// The hash that the flat state gives the account trie's node at `top`, with no trie to compare it
/// with. None if an account and its slots disagree.
pub fn hash_flat_state(
    state: &dyn StateReader,
    top: Nibbles,
    cancel: &CancellationToken,
) -> Result<Option<B256>, ReadError> {
    let mut flat = FlatCursors::new(state, Span::below(None, &top), &FlatExtent::Whole, cancel);
    FlatHasher::new(&mut flat, &mut |_, _| Ok(())).hash_accounts(state, top)
}

struct Rehash<'a> {
    sweep: &'a Sweep<'a>,
    nodes: NodeCursors<'a>,
    span: Span,
    holes: &'a HashSet<B256>,
    cancel: &'a CancellationToken,
    unproven: Vec<Span>,
    /// The first position after the last proven subtree.
    next: Option<Position>,
}

/// The result of hashing the flat state below a node.
struct Hashed {
    is_proven: bool,
    entries: u64,
}

impl Rehash<'_> {
    /// Each level lengthens a path, so this recurses at most 130 deep.
    fn visit(&mut self, node: &Item) -> Result<(), ReadError> {
        let subtree = Span::below(node.owner, &node.path);
        if !self.span.overlaps(&subtree) {
            return Ok(());
        }
        if self.cancel.is_cancelled() {
            return Err(ReadError::Cancelled);
        }
        if self.span.encloses(&subtree) {
            let hashed = self.hash(node, subtree)?;
            if hashed.is_proven {
                self.mark_proven(node, subtree);
            }
            if hashed.is_proven || hashed.entries <= FEW_ENTRIES {
                return Ok(());
            }
        }
        self.children(node)?.iter().try_for_each(|child| self.visit(child))
    }

    /// The children of `node`. Empty if the node is faulty, which the sweep will report.
    fn children(&self, node: &Item) -> Result<Vec<Item>, ReadError> {
        let mut value = Vec::new();
        let mut children = Vec::new();
        if self.nodes.look_up(node, &mut value)?.is_some() {
            return Ok(children);
        }
        let decoded = for_each_part(node.path, &value, |path, part| match (part, node.owner) {
            (Part::Child(hash), owner) => children.push(Item::node(hash, owner, path)),
            (Part::Leaf(leaf), None) => {
                if let Some(account) = Account::decode(leaf)
                    && account.has_storage()
                {
                    let owner = Some(packed(&path));
                    children.push(Item::node(account.storage_root, owner, Nibbles::new()));
                }
            }
            (Part::Leaf(_), Some(_)) => {}
        });
        Ok(decoded.map(|()| children).unwrap_or_default())
    }

    /// Records that `subtree` is proven, and that the gap before it is not.
    fn mark_proven(&mut self, node: &Item, mut subtree: Span) {
        // An account shares its position with its slot zero, and its storage does not prove it.
        if node.owner.is_some() && subtree.first.slot.is_zero() {
            subtree.first.slot = B256::with_last_byte(1);
        }
        if let (Some(first), Some(last)) = (self.next, subtree.first.previous())
            && first <= last
        {
            self.unproven.push(Span { first, last });
        }
        self.next = subtree.last.next();
    }

    fn hash(&self, node: &Item, subtree: Span) -> Result<Hashed, ReadError> {
        let mut flat = FlatCursors::new(self.sweep.state, subtree, &FlatExtent::Whole, self.cancel);
        let mut has_hole = false;
        let sink = &mut |item: Item, _: &[u8]| {
            has_hole |= self.holes.contains(&item.hash);
            Ok(())
        };
        let mut hasher = FlatHasher::new(&mut flat, sink);
        let hash = match node.owner {
            Some(owner) => Some(hasher.hash_slots(owner, node.path)?),
            None => hasher.hash_accounts(self.sweep.state, node.path)?,
        };
        let mut entries = hasher.entries;
        if hash.is_none() {
            // Hashing stopped early, so some entries are not counted yet.
            entries += flat.count_left(FEW_ENTRIES)?;
        }
        Ok(Hashed { is_proven: hash == Some(node.hash) && !has_hole, entries })
    }
}
