//! Forest's nodes and code, which share one family and are keyed by their hashes.

use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_ethereum::{Entry, FillableStore};
use reknit_kv::{KeyRange, StoreError};
use reknit_lsm::Layer;
use reknit_mend::RecoverySource;
use reknit_outline::HashStore;
use reknit_trie::{B256, Item, Kind};

use crate::files::{Family, Files, as_hash};

pub struct Forest(pub Files);

impl HashStore for Forest {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.get(Family::Forest, item.hash.as_slice())?)
    }

    fn scan(
        &self,
        _: Kind,
        hashes: &KeyRange,
        visit: &mut dyn FnMut(B256, &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let visit =
            &mut |key: &[u8], value: &[u8]| as_hash(key).is_none_or(|hash| visit(hash, value));
        Ok(self.0.scan(Family::Forest, hashes, visit)?)
    }

    fn size(&self, _: Kind, hashes: &KeyRange) -> u64 {
        self.0.size(Family::Forest, hashes)
    }
}

impl FillableStore for Forest {
    fn with(&self, layer: &Layer) -> Arc<dyn HashStore> {
        Arc::new(Self(self.0.with(layer)))
    }

    fn entry(&self, item: &Item, value: &[u8]) -> Entry {
        (self.0.key(Family::Forest, item.hash.as_slice()), value.to_vec())
    }
}

impl RecoverySource for Forest {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let key = self.0.key(Family::Forest, item.hash.as_slice());
        Ok(self.0.database.find_version(&key, &mut |value| keccak256(value) == item.hash)?)
    }
}
