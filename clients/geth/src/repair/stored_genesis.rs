//! The genesis state that geth keeps in its database, as a source of nodes and code.

use std::sync::OnceLock;

use reknit_chain::keys::GENESIS_STATE_PREFIX;
use reknit_ethereum::GenesisState;
use reknit_kv::{KeyRange, StoreError};
use reknit_lsm::Database;
use reknit_mend::RecoverySource;
use reknit_trie::Item;

/// The accounts of the genesis, which geth stores as JSON. They are read when first needed.
pub struct StoredGenesis {
    database: Database,
    state: OnceLock<GenesisState>,
}

impl StoredGenesis {
    pub fn new(database: Database) -> Self {
        Self { database, state: OnceLock::new() }
    }

    fn read(&self) -> Option<GenesisState> {
        let range = KeyRange::under(GENESIS_STATE_PREFIX);
        let mut cursor = self.database.cursor(&range.from, &range.to);
        GenesisState::read(cursor.next().ok()??.1).ok()
    }
}

impl RecoverySource for StoredGenesis {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.state.get_or_init(|| self.read().unwrap_or_default()).value(item)
    }
}
