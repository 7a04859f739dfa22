//! Finds what a state has at a place, by descending from its root.

use reknit_trie::{B256, Item, children};

use crate::error::Error;
use crate::store::{Held, NodeStore};

/// What a state refers to at a place.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reference {
    /// The item at that very place.
    At(Item),
    /// It has none there. These are its highest items below the place.
    Below(Vec<Item>),
    /// This node above the place is a hole, so nothing more is known.
    Hole(Item, Held<()>),
}

/// Keeps the nodes of its last descent, so places in path order share their ancestors' reads.
pub(crate) struct Locator<'a> {
    store: &'a dyn NodeStore,
    root: B256,
    descent: Vec<Step>,
    pub reads: u64,
}

struct Step {
    node: Item,
    value: Vec<u8>,
}

impl<'a> Locator<'a> {
    pub fn new(store: &'a dyn NodeStore, root: B256) -> Self {
        Self { store, root, descent: Vec::new(), reads: 0 }
    }

    /// Reads the nodes above `place`, whose hash does not count.
    pub fn reference(&mut self, place: &Item) -> Result<Reference, Error> {
        while self.descent.last().is_some_and(|step| !step.node.covers(place)) {
            self.descent.pop();
        }
        loop {
            let next = match self.descent.last() {
                None => Item::root(self.root),
                Some(Step { node, .. }) if node.is_at(place) => *node,
                Some(Step { node, value }) => {
                    let mut children = children(node, value).map_err(Error::malformed(node))?;
                    let Some(next) = children.iter().find(|child| child.covers(place)) else {
                        children.retain(|child| place.covers(child));
                        return Ok(Reference::Below(children));
                    };
                    *next
                }
            };
            if next.is_at(place) {
                return Ok(Reference::At(next));
            }
            match self.read(&next)? {
                Held::Sound(_) => {}
                Held::Missing => return Ok(Reference::Hole(next, Held::Missing)),
                Held::Corrupt => return Ok(Reference::Hole(next, Held::Corrupt)),
            }
        }
    }

    /// The value of the item that [`Self::reference`] has just found.
    pub fn read(&mut self, item: &Item) -> Result<Held<&[u8]>, Error> {
        if self.descent.last().is_none_or(|step| step.node != *item) {
            self.reads += 1;
            match self.store.check(item)? {
                Held::Sound(value) => self.descent.push(Step { node: *item, value }),
                Held::Missing => return Ok(Held::Missing),
                Held::Corrupt => return Ok(Held::Corrupt),
            }
        }
        Ok(self.descent.last().map_or(Held::Missing, |step| Held::Sound(&step.value)))
    }

    /// Whether the last descent came to the leaf of `account`, or into its storage.
    #[cfg(feature = "serve")]
    pub fn has_reached(&self, account: B256) -> bool {
        self.descent.last().is_some_and(|Step { node, value }| {
            let leaf = reknit_trie::for_each_child(node, value, drop).ok().flatten();
            node.owner.or(leaf) == Some(account)
        })
    }
}
