//! Blocks from the operator's own files: older values of this database, backups and other nodes.

use std::collections::BTreeMap;

use reknit_chain::{BlockId, Blocks, Offer, Part, Supplier, keys};
use reknit_freezer::Table;
use reknit_lsm::Database;
use reknit_sweep::{KeyRange, StoreError};

/// A freezer, with the key-value store that goes with it if there is one.
pub struct BlockCopy {
    database: Option<Database>,
    tables: BTreeMap<Part, Table>,
}

impl BlockCopy {
    pub fn new(database: Option<Database>, tables: BTreeMap<Part, Table>) -> Self {
        Self { database, tables }
    }

    /// Offers each value that any file still has for the key, until one is taken.
    fn offer_versions(
        &self,
        key: &[u8],
        offer: &mut dyn FnMut(&[u8]) -> Result<bool, StoreError>,
    ) -> Result<bool, StoreError> {
        let Some(database) = &self.database else { return Ok(false) };
        let range = KeyRange::only(key);
        let mut taken = Ok(false);
        database.for_each_version(&range.from, &range.to, &mut |_, value| {
            taken = offer(value);
            matches!(taken, Ok(false))
        })?;
        taken
    }
}

impl Supplier for &BlockCopy {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        let mut frozen = Blocks::frozen(&self.tables);
        for (index, block) in wanted.iter().copied().enumerate() {
            if self.offer_versions(&keys::of(part, block), &mut |value| offer(index, value))? {
                continue;
            }
            // A fork's receipts are taken on trust, so they must be those of this very block.
            if part == Part::Receipts
                && frozen.canonical(block.number)? != Some(block.hash)
                && frozen.header(block)?.is_none()
            {
                continue;
            }
            if let Some(value) = frozen.get(part, block)? {
                offer(index, value)?;
            }
        }
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        true
    }
}
