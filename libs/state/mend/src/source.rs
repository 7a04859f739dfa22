//! Other copies of a state, from which lost values can be recovered.

use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_kv::{Cursor, KeyRange, StoreError};
use reknit_sweep::Column;
use reknit_trie::{Account, Item};

/// Another copy of some state. It may be of any age or client, and may be damaged too.
pub trait RecoverySource: Send + Sync {
    /// The value of `item`, if the source has one. The caller checks its hash.
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError>;

    /// Visits the entries of `column` in `range`, in any order, until `visit` returns false. The
    /// range and the entries are both in the column's keys. A key may come with several values.
    ///
    /// The default visits nothing, which suits a source that finds values only by their hashes.
    fn entries(
        &self,
        _column: Column,
        _range: &KeyRange,
        _visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(())
    }

    /// The newest entries of `column` in `range`, in order, if the source keeps them so. Many lost
    /// nodes in a row are then read in one scan.
    fn cursor<'a>(&'a self, _column: Column, _range: &KeyRange) -> Option<Box<dyn Cursor + 'a>> {
        None
    }

    /// About how many bytes it has of `column` in `range`, by which work is shared out.
    fn size(&self, _column: Column, _range: &KeyRange) -> u64 {
        0
    }

    /// Decodes a value that this source gave for [`Column::Accounts`]. The source does so and not
    /// the target, because they may be of different clients.
    ///
    /// The default reads both the trie's own encoding and the slim one.
    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>> {
        Account::decode_slim(stored)
    }
}

/// The first value among `sources` that has the item's hash.
pub fn find_value(
    sources: &[Arc<dyn RecoverySource>],
    item: &Item,
) -> Result<Option<Vec<u8>>, StoreError> {
    for source in sources {
        if let Some(value) = checked_value(&**source, item)? {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

/// What `source` has for `item`, if that has the item's hash.
pub(crate) fn checked_value(
    source: &dyn RecoverySource,
    item: &Item,
) -> Result<Option<Vec<u8>>, StoreError> {
    Ok(source.value(item)?.filter(|value| keccak256(value) == item.hash))
}
