//! The older values that a geth's own files still hold, as sources for a repair.

use alloy_primitives::keccak256;
use reknit_chain::{column_cursor, state_keys};
use reknit_kv::{Cursor, KeyRange, Snapshot, StoreError};
use reknit_lsm::Database;
use reknit_mend::RecoverySource;
use reknit_sweep::{Column, Scheme};
use reknit_trie::Item;

use crate::journal::view::View;

/// Every value that a database still has in any of its files, in either scheme.
pub struct Versions(pub Database);

impl RecoverySource for Versions {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        // The bare hash is the hash scheme's key of a node, and an old database's key of a code.
        let keys = [&state_keys::item(Scheme::Path, item)[..], item.hash.as_slice()];
        for key in keys {
            if let Some(value) =
                self.0.find_version(key, &mut |value| keccak256(value) == item.hash)?
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn entries(
        &self,
        column: Column,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let range = range.with_prefix(&[state_keys::prefix(column)]);
        let visit = &mut |key: &[u8], value: &[u8]| visit(key.get(1..).unwrap_or_default(), value);
        Ok(self.0.for_each_version(&range.from, &range.to, visit)?)
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Option<Box<dyn Cursor + 'a>> {
        Some(column_cursor(&self.0, column, range))
    }

    fn size(&self, column: Column, range: &KeyRange) -> u64 {
        let range = range.with_prefix(&[state_keys::prefix(column)]);
        self.0.approximate_size(&range.from, &range.to)
    }
}

/// The values that the blocks in geth's journal have replaced.
pub struct Replaced(pub View);

impl RecoverySource for Replaced {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(&state_keys::item(Scheme::Path, item))
    }

    fn entries(
        &self,
        column: Column,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let range = range.with_prefix(&[state_keys::prefix(column)]);
        let mut cursor = self.0.cursor(&range);
        while let Some((key, value)) = cursor.next()?
            && visit(&key[1..], value)
        {}
        Ok(())
    }
}
