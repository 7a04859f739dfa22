//! Finds what a state has at a place, by descending from its root.

use alloy_primitives::B256;

use crate::error::Error;
use crate::item::Item;
use crate::store::{Held, NodeStore};
use crate::trie::for_each_child;

pub(crate) enum Located<'a> {
    Found(&'a Item, &'a [u8]),
    /// The state provably has no hashed node there.
    Nowhere,
    /// The place is in the storage of an account that does not exist.
    NoAccount,
    /// It, or a node above it, is absent here.
    Missing,
    /// It, or a node above it, has the wrong hash here.
    Corrupt(Item),
}

/// Keeps the nodes of its last descent, so places in path order share their ancestors' reads.
pub(crate) struct Locator<'a> {
    store: &'a dyn NodeStore,
    root: B256,
    descent: Vec<(Item, Vec<u8>)>,
    pub reads: u64,
}

impl<'a> Locator<'a> {
    pub fn new(store: &'a dyn NodeStore, root: B256) -> Self {
        Self { store, root, descent: Vec::new(), reads: 0 }
    }

    /// Only the owner and the path of `place` count.
    pub fn locate(&mut self, place: &Item) -> Result<Located<'_>, Error> {
        while self.descent.pop_if(|(node, _)| !node.covers(place)).is_some() {}
        loop {
            let next = match self.descent.last() {
                None => Item::root(self.root),
                Some((node, _)) if node.is_at(place) => break,
                Some((node, value)) => {
                    let mut next = None;
                    let account = for_each_child(node, value, |child| {
                        if next.is_none() && child.covers(place) {
                            next = Some(child);
                        }
                    })?;
                    match next {
                        Some(next) => next,
                        None if node.owner.or(account) == place.owner || place.owner.is_none() => {
                            return Ok(Located::Nowhere);
                        }
                        None => return Ok(Located::NoAccount),
                    }
                }
            };
            self.reads += 1;
            match self.store.check(&next)? {
                Held::Sound(value) => self.descent.push((next, value)),
                Held::Missing => return Ok(Located::Missing),
                Held::Corrupt => return Ok(Located::Corrupt(next)),
            }
        }
        Ok(self
            .descent
            .last()
            .map_or(Located::Missing, |(node, value)| Located::Found(node, value)))
    }
}
