//! Fukuii's nodes and code, out of their wrappers.

use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_driver::Error;
use reknit_ethereum::{Entry, FillableStore};
use reknit_kv::{KeyRange, StoreError};
use reknit_lsm::Layer;
use reknit_mend::RecoverySource;
use reknit_outline::HashStore;
use reknit_trie::{B256, Item, Kind};

use crate::database::{CODE, Database, NODES};
use crate::error::NoState;
use crate::inspect::{State, inspect};

pub struct Reader {
    pub database: Database,
    pub state: State,
}

impl Reader {
    pub fn of(database: &Database) -> Result<Result<Arc<Self>, NoState>, Error> {
        Ok(inspect(database)?.map(|state| Arc::new(Self { database: database.clone(), state })))
    }

    /// What Fukuii cannot unwrap is a wrong node, even if it is the bare one.
    fn unwrap<'a>(&self, kind: Kind, stored: &'a [u8]) -> &'a [u8] {
        if kind == Kind::Node {
            self.state.wrapper.node(stored).unwrap_or_default()
        } else {
            stored
        }
    }

    /// The node in `stored`, if `key` is its hash.
    pub fn node_under<'a>(&self, key: &[u8], stored: &'a [u8]) -> Option<&'a [u8]> {
        self.state.wrapper.node(stored).filter(|node| keccak256(node) == key)
    }
}

fn family(kind: Kind) -> &'static str {
    if kind == Kind::Node { NODES } else { CODE }
}

impl HashStore for Reader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let stored = self.database.get(family(item.kind), item.hash.as_slice())?;
        Ok(stored.map(|stored| self.unwrap(item.kind, &stored).to_vec()))
    }

    fn scan(
        &self,
        kind: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(self.database.scan(family(kind), hashes, &mut |key, stored| {
            B256::try_from(key).ok().is_none_or(|hash| visit(hash, self.unwrap(kind, stored)))
        })?)
    }

    fn size(&self, kind: Kind, hashes: &KeyRange) -> u64 {
        self.database.size(family(kind), hashes)
    }
}

impl FillableStore for Reader {
    fn with(&self, layer: &Layer) -> Arc<dyn HashStore> {
        Arc::new(Self { database: self.database.with(layer), state: self.state })
    }

    fn entry(&self, item: &Item, value: &[u8]) -> Entry {
        let stored = match item.kind {
            Kind::Node => self.state.wrapper.wrap(value, self.state.number),
            Kind::Code => value.to_vec(),
        };
        (self.database.key(family(item.kind), item.hash.as_slice()), stored)
    }
}

impl RecoverySource for Reader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let key = self.database.key(family(item.kind), item.hash.as_slice());
        let is_right = |stored: &[u8]| keccak256(self.unwrap(item.kind, stored)) == item.hash;
        let stored = self.database.0.find_version(&key, &mut |stored| is_right(stored))?;
        Ok(stored.map(|stored| self.unwrap(item.kind, &stored).to_vec()))
    }
}
