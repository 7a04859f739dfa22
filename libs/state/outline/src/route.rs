//! How a descent came to a node. That is far shorter than its place, and the store gives the rest.
//!
//! A route is the index of the top that it starts from, and then the index of a child for each step.

use alloy_primitives::keccak256;
use reknit_kv::StoreError;
use reknit_sweep::{Defect, Fault};
use reknit_trie::{Item, children};

use crate::store::HashStore;

const TOP_BYTES: usize = 3;
pub const MAX_TOPS: usize = 1 << (8 * TOP_BYTES);
/// No state is this deep, so a longer route passes a malformed node.
pub const MAX_ROUTE_BYTES: usize = 160;

pub fn route_to_top(index: usize) -> [u8; TOP_BYTES] {
    let [_, route @ ..] = (index as u32).to_be_bytes();
    route
}

/// Follows routes by lookups. In sorted order, each costs only the steps in which it differs.
pub struct Follower<'a> {
    store: &'a dyn HashStore,
    tops: &'a [Item],
    /// The last route, as far as it led to sound nodes.
    route: Vec<u8>,
    /// The children of each of those.
    trail: Vec<Vec<Item>>,
}

/// What a route leads to.
pub enum Arrival<'a> {
    Sound {
        children: &'a [Item],
    },
    /// The fault of the node itself, or of one on the way.
    Hole(Fault),
}

impl<'a> Follower<'a> {
    pub fn new(store: &'a dyn HashStore, tops: &'a [Item]) -> Self {
        Self { store, tops, route: Vec::new(), trail: Vec::new() }
    }

    pub fn follow(&mut self, route: &[u8]) -> Result<Arrival<'_>, StoreError> {
        let astray = || StoreError::from("a node has changed while it was read");
        let common = self.route.iter().zip(route).take_while(|(old, new)| old == new).count();
        self.trail.truncate((common + 1).saturating_sub(TOP_BYTES));
        route.clone_into(&mut self.route);
        let (&[high, middle, low], steps) = route.split_first_chunk().ok_or_else(astray)?;
        while self.trail.len() <= steps.len() {
            let item = match self.trail.last() {
                None => self.tops.get(u32::from_be_bytes([0, high, middle, low]) as usize),
                Some(siblings) => siblings.get(usize::from(steps[self.trail.len() - 1])),
            };
            let item = *item.ok_or_else(astray)?;
            match self.open(&item)? {
                Ok(children) => self.trail.push(children),
                Err(defect) => return Ok(Arrival::Hole(Fault::of_item(&item, defect))),
            }
        }
        Ok(Arrival::Sound { children: &self.trail[steps.len()] })
    }

    fn open(&self, item: &Item) -> Result<Result<Vec<Item>, Defect>, StoreError> {
        Ok(match self.store.value(item)? {
            None => Err(Defect::Missing),
            Some(value) if keccak256(&value) != item.hash => Err(Defect::Wrong),
            Some(value) => children(item, &value).map_err(|_| Defect::Malformed),
        })
    }
}
