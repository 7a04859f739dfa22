//! Shows the hash scheme's nodes and code to a descent.

use std::sync::Arc;

use reknit_chain::{GethState, state_keys};
use reknit_kv::{KeyRange, StoreError};
use reknit_outline::HashStore;
use reknit_sweep::{Scheme, StateReader};
use reknit_trie::{B256, Item, Kind};

use crate::files::Files;

pub struct HashReader(pub Arc<dyn Files>);

/// What comes before the hash in a key.
fn prefix(kind: Kind) -> &'static [u8] {
    if kind == Kind::Code { &[state_keys::CODE] } else { &[] }
}

impl HashStore for HashReader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        GethState { snapshot: &*self.0, scheme: Scheme::Hash }.item(item)
    }

    fn scan(
        &self,
        kind: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let mut cursor = self.0.cursor(&hashes.with_prefix(prefix(kind)));
        while let Some((key, value)) = cursor.next()? {
            // Blocks and the flat state lie among the nodes, under keys of other lengths.
            if let Some(Ok(hash)) = key.strip_prefix(prefix(kind)).map(B256::try_from)
                && !visit(hash, value)
            {
                break;
            }
        }
        Ok(())
    }

    fn size(&self, kind: Kind, hashes: &KeyRange) -> u64 {
        self.0.size(&hashes.with_prefix(prefix(kind)))
    }
}
