//! Mends one fault, by the cheapest source that has its value.

use std::collections::{HashMap, HashSet};

use alloy_primitives::keccak256;
use reknit_sweep::{
    Defect, Error, Fault, KeyRange, Scheme, StoreError, Sweep, keys, read_code, read_node,
};
use reknit_trie::{Account, B256, Item, Kind, for_each_child};

use crate::{rebuild, search};

/// Another copy of some state, of any age, and perhaps damaged too.
pub trait Spare: Send + Sync {
    /// The value of `item`, if it has one with that hash.
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// Visits what it has in a range of geth's keys, in any order, until `visit` returns false.
    fn entries(
        &self,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError>;
}

/// What a written value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    /// A trie node.
    Node,
    /// A contract's code.
    Code,
    /// An account or a slot of the flat state.
    Flat,
}

/// Takes a key and its right value, which is empty for a deletion.
pub type Write<'a> = dyn Fn(Value, &[u8], &[u8]) -> Result<(), StoreError> + 'a;

/// Its writes need not show in the store. A later sweep of the result finds what they uncover.
pub struct Mender<'a> {
    /// The sweep whose faults it mends.
    pub sweep: Sweep<'a>,
    /// In the order of trust.
    pub spares: &'a [&'a dyn Spare],
    /// Values from peers, by their hashes.
    pub fetched: &'a HashMap<B256, Vec<u8>>,
    /// What an earlier round found in no local copy.
    pub hopeless: &'a HashSet<Item>,
    /// Asked often.
    pub is_cancelled: &'a dyn Fn() -> bool,
    /// Where the values go.
    pub write: &'a Write<'a>,
}

impl Mender<'_> {
    /// Takes what [`Sweep::run_with_leaves`] reports, and tells whether it could be mended.
    pub fn mend(&self, fault: Fault, leaf: &[u8]) -> Result<bool, Error> {
        match fault {
            Fault::Node { defect: Defect::Malformed, .. } => return Ok(false),
            Fault::FlatAccount { account, .. } => {
                let slim = Account::decode(leaf).map(|account| account.encode_slim());
                (self.write)(Value::Flat, &keys::flat_account(account), &slim.unwrap_or_default())?;
            }
            Fault::FlatSlot { account, slot, .. } => {
                (self.write)(Value::Flat, &keys::flat_slot(account, slot), leaf)?;
            }
            _ => return fault.item().map_or(Ok(false), |item| self.fill(&item)),
        }
        Ok(true)
    }

    /// Writes `lost`, and all that is lost right below it and can be found.
    fn fill(&self, lost: &Item) -> Result<bool, Error> {
        self.ensure_running()?;
        if let Some(value) = self.fetched.get(&lost.hash) {
            return self.fill_with(lost, value);
        }
        if self.hopeless.contains(lost) {
            return Ok(false);
        }
        if lost.kind == Kind::Node {
            if let Some(node) = rebuild::from_children(self, lost)? {
                // All its children are stored.
                return self.write_item(lost, &node.value).map(|()| true);
            }
            if rebuild::from_flat(self, lost)? {
                return Ok(true);
            }
        }
        for spare in self.spares {
            if let Some(value) = spare.value(lost)?.filter(|value| keccak256(value) == lost.hash) {
                return self.fill_with(lost, &value);
            }
        }
        if lost.kind == Kind::Node
            && let Some(node) = search::search(self, lost)?
        {
            return self.fill_with(lost, &node.value);
        }
        Ok(false)
    }

    fn fill_with(&self, lost: &Item, value: &[u8]) -> Result<bool, Error> {
        self.write_item(lost, value)?;
        let mut children = Vec::new();
        // The next sweep reports a value that is no node.
        for_each_child(lost, value, |child| children.push(child)).ok();
        for child in &children {
            if !self.is_sound(child)? {
                self.fill(child)?;
            }
        }
        Ok(true)
    }

    pub(crate) fn is_sound(&self, item: &Item) -> Result<bool, Error> {
        let stored = match item.kind {
            Kind::Node => read_node(self.sweep.store, self.sweep.scheme, item)?,
            Kind::Code => read_code(self.sweep.store, item.hash)?,
        };
        Ok(stored.is_some_and(|value| keccak256(value) == item.hash))
    }

    pub(crate) fn write_item(&self, item: &Item, value: &[u8]) -> Result<(), Error> {
        let (kind, key) = match (item.kind, self.sweep.scheme) {
            (Kind::Code, _) => (Value::Code, keys::code(item.hash)),
            (Kind::Node, Scheme::Path) => (Value::Node, keys::node(item.owner, &item.path)),
            (Kind::Node, _) => (Value::Node, item.hash.to_vec()),
        };
        Ok((self.write)(kind, &key, value)?)
    }

    pub(crate) fn ensure_running(&self) -> Result<(), Error> {
        if (self.is_cancelled)() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
