//! Finds the value of a lost node or code, in the cheapest place that has it.

use std::collections::HashSet;
use std::sync::Arc;

use alloy_primitives::map::B256Map;
use reknit_kv::{CancellationToken, ReadError};
use reknit_sweep::{FlatBelow, Hole, StateReader};
use reknit_trie::Item;

use crate::candidates::Copies;
use crate::direct::rebuild_alone;
use crate::search::search;
use crate::source::{RecoverySource, find_value};
use crate::source_reader::SourceReader;
use crate::subtree::Subtree;

/// All that a round can take values from, besides the state itself.
#[derive(Default)]
pub struct Supply {
    /// Other copies of the state, the most trusted first.
    pub sources: Vec<Arc<dyn RecoverySource>>,
    /// Values from peers, by their hashes.
    pub fetched: B256Map<Vec<u8>>,
    /// Items that an earlier round found in no local copy. They are not searched for again.
    pub hopeless: HashSet<Item>,
}

/// What it took to find a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// A few reads, which every span that meets the node makes.
    Lookup,
    /// Building a small subtree from the flat state. Only the node's own span does this.
    SmallSubtree,
    /// Building a large one, or a search. The same holds.
    LargeSubtree,
}

pub struct Finder<'a> {
    state: &'a dyn StateReader,
    supply: &'a Supply,
    cancel: &'a CancellationToken,
    sources: SourceReader<'a>,
    /// Those that were built for the holes above the last one, from the top down.
    subtrees: Vec<Subtree>,
}

impl<'a> Finder<'a> {
    pub fn new(
        state: &'a dyn StateReader,
        supply: &'a Supply,
        cancel: &'a CancellationToken,
    ) -> Self {
        let sources = SourceReader::new(&supply.sources, cancel);
        Self { state, supply, cancel, sources, subtrees: Vec::new() }
    }

    pub fn find_code(&self, lost: &Item) -> Result<Option<Vec<u8>>, ReadError> {
        match self.supply.fetched.get(&lost.hash) {
            Some(code) => Ok(Some(code.clone())),
            None if self.supply.hopeless.contains(lost) => Ok(None),
            None => Ok(find_value(&self.supply.sources, lost)?),
        }
    }

    /// Puts the node in `value`, if it is found. Holes must come in path order.
    pub fn find_node(
        &mut self,
        hole: &Hole<'_>,
        value: &mut Vec<u8>,
    ) -> Result<Option<Effort>, ReadError> {
        let lost = hole.node;
        if let Some(fetched) = self.supply.fetched.get(&lost.hash) {
            value.clone_from(fetched);
            return Ok(Some(Effort::Lookup));
        }
        if let Some(effort) = self.take_built(lost, value) {
            return Ok(Some(effort));
        }
        if self.supply.hopeless.contains(lost) {
            return Ok(None);
        }
        if self.sources.ask_likeliest(lost, value)? {
            return Ok(Some(Effort::Lookup));
        }
        if self.cancel.is_cancelled() {
            return Err(ReadError::Cancelled);
        }
        if let Some(node) = rebuild_alone(self.state, hole)? {
            *value = node;
            return Ok(Some(Effort::Lookup));
        }
        // A source's node is cheaper than a large subtree, but then all below it may be lost too.
        if hole.is_in_span
            && !matches!(hole.flat, FlatBelow::Empty)
            && let Some(subtree) = Subtree::from_flat(self.state, lost, self.cancel)?
        {
            self.subtrees.push(subtree);
            return Ok(self.take_built(lost, value));
        }
        if let Some(node) = self.sources.ask_all(lost)? {
            *value = node;
            return Ok(Some(Effort::Lookup));
        }
        let copies =
            Copies { target: self.state, sources: &self.supply.sources, cancel: self.cancel };
        if hole.is_in_span
            && let Some(node) = search(&copies, lost)?
        {
            (*node.value).clone_into(value);
            return Ok(Some(Effort::LargeSubtree));
        }
        Ok(None)
    }

    fn take_built(&mut self, lost: &Item, value: &mut Vec<u8>) -> Option<Effort> {
        while self.subtrees.pop_if(|subtree| !subtree.top.covers(lost)).is_some() {}
        let subtree = self.subtrees.iter().rfind(|own| own.nodes.contains_key(&lost.hash))?;
        value.clone_from(&subtree.nodes[&lost.hash]);
        Some(if subtree.is_whole { Effort::SmallSubtree } else { Effort::LargeSubtree })
    }
}
