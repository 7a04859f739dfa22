//! Fukuii's nodes and code, out of their wrappers.

use std::path::Path;
use std::sync::Arc;

use reknit_driver::Error;
use reknit_heal::{B256, Item, Kind};
use reknit_kv::{KeyRange, StoreError};
use reknit_mend::RecoverySource;
use reknit_outline::HashStore;

use crate::database::{CODE, Database, NODES};
use crate::error::NoState;
use crate::inspect::inspect;
use crate::wrapper::Wrapper;

pub struct Reader {
    pub database: Arc<Database>,
    pub wrapper: Wrapper,
}

impl Reader {
    /// Opens a database to take values from.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let database = Database::open(folder)?.map_err(|_| NoState::Unopened)?;
        let state = inspect(&database)??;
        Ok(Self { database: Arc::new(database), wrapper: state.wrapper })
    }

    /// What Fukuii cannot unwrap is a wrong node, even if it is the bare one.
    pub fn unwrap<'a>(&self, kind: Kind, stored: &'a [u8]) -> &'a [u8] {
        if kind == Kind::Node { self.wrapper.node(stored).unwrap_or_default() } else { stored }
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
        if self.database.has(family(kind)) {
            self.database.scan(family(kind), hashes, &mut |key, stored| {
                B256::try_from(key).ok().is_none_or(|hash| visit(hash, self.unwrap(kind, stored)))
            })?;
        }
        Ok(())
    }

    /// Hashes are spread evenly.
    fn size(&self, kind: Kind, hashes: &KeyRange) -> u64 {
        let place = |key: &[u8]| {
            key.iter().take(4).rev().fold(0.0, |rest, byte| (rest + f64::from(*byte)) / 256.0)
        };
        let end = if hashes.to.is_empty() { 1.0 } else { place(&hashes.to) };
        (self.database.size(family(kind)) as f64 * (end - place(&hashes.from))) as u64
    }
}

impl RecoverySource for Reader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        HashStore::value(self, item)
    }
}
