//! Compares a node of a new root with what the old root has at the same place.

use reknit_trie::{B256, Item, Kind};

use crate::error::Error;
use crate::store::NodeStore;

/// The old root's deepest node at or above a new node's place, in the same trie.
///
/// It may lie above, because a new key can split a leaf or an extension and so move it down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Base {
    pub hash: B256,
    pub depth: u8,
}

impl Base {
    pub fn of(old: &Item) -> Self {
        Self { hash: old.hash, depth: old.path.len() as u8 }
    }

    fn item_above(self, new: &Item) -> Item {
        Item::node(self.hash, new.owner, new.path.slice(..new.path.len().min(self.depth.into())))
    }
}

pub(crate) enum Difference {
    /// The old root has the same hash at the same place.
    None,
    /// It differs, but some of what lies below it may not.
    Changed(Base),
    /// The old root has nothing at or below that place to compare with.
    New,
    /// An old node that the comparison needs is not held.
    Unknown(Item),
}

/// The old side of the comparison, for the children of one new node.
pub(crate) struct OldSide<'a> {
    store: &'a dyn NodeStore,
    base: Item,
    /// The children of old nodes read so far.
    read: Vec<(Item, Option<Vec<Item>>)>,
}

impl<'a> OldSide<'a> {
    pub fn new(store: &'a dyn NodeStore, parent: &Item, base: Base) -> Self {
        Self { store, base: base.item_above(parent), read: Vec::new() }
    }

    pub fn reads(&self) -> u64 {
        self.read.iter().filter(|(_, children)| children.is_some()).count() as u64
    }

    pub fn compare(&mut self, new: &Item) -> Result<Difference, Error> {
        let mut old = self.base;
        while !old.is_at(new) {
            let Some(children) = self.children(&old)? else { return Ok(Difference::Unknown(old)) };
            match children.iter().find(|child| child.covers(new)) {
                Some(child) => old = *child,
                None if children.iter().any(|child| new.covers(child)) => break,
                None => return Ok(Difference::New),
            }
        }
        Ok(match new.kind {
            _ if old == *new => Difference::None,
            Kind::Code => Difference::New,
            Kind::Node => Difference::Changed(Base::of(&old)),
        })
    }

    fn children(&mut self, old: &Item) -> Result<Option<&[Item]>, Error> {
        let known = self.read.iter().position(|(node, _)| node == old);
        let index = known.unwrap_or(self.read.len());
        if known.is_none() {
            let value = self.store.check(old)?.sound();
            let children = value.map(|value| reknit_trie::children(old, &value));
            self.read.push((*old, children.transpose().map_err(Error::malformed(old))?));
        }
        Ok(self.read[index].1.as_deref())
    }
}
