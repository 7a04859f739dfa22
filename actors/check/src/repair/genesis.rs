//! The genesis as a source: the state that geth keeps of it, or the operator's genesis file.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use reknit_chain::keys::GENESIS_STATE_PREFIX;
use reknit_lsm::Database;
use reknit_mend::Spare;
use reknit_state::{ImportError, import};
use reknit_sweep::{KeyRange, StoreError};
use reknit_trie::{B256, Item, Kind};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::Error;

/// Public networks' genesis states are a few MB. Of a larger one only the root node is kept.
const MAX_BYTES: usize = 64 << 20;

/// The nodes and codes of a genesis state, by their hashes.
#[derive(Default)]
pub struct GenesisState {
    pub root: B256,
    values: HashMap<B256, Vec<u8>>,
}

impl GenesisState {
    fn read(json: &[u8]) -> Result<Self, ImportError> {
        let mut values = HashMap::new();
        let mut bytes = 0;
        let keep = &mut |item: Item, value: &[u8]| {
            bytes += value.len() + 64;
            if bytes < MAX_BYTES || item.kind == Kind::Node && item == Item::root(item.hash) {
                values.insert(item.hash, value.to_vec());
            }
            Ok(())
        };
        let root = import(json, &std::env::temp_dir(), keep)?.root;
        Ok(Self { root, values })
    }
}

impl Spare for GenesisState {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.values.get(&item.hash).cloned())
    }

    fn entries(
        &self,
        _: &KeyRange,
        _: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(())
    }
}

/// What `geth init` takes.
pub struct GenesisFile {
    /// Its section `config`, as geth stores it.
    pub config: Vec<u8>,
    pub state: GenesisState,
}

impl GenesisFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Sections<'a> {
            #[serde(borrow)]
            config: &'a RawValue,
        }
        let refuse =
            |why: String| Error::NoGenesisFile(reknit_supervise::text::printable(why.chars()));
        let bytes = fs::read(path).map_err(Error::io(path))?;
        let text = std::io::read_to_string(reknit_store::file::decode_text(&bytes[..]));
        let text = text.map_err(|error| refuse(error.to_string()))?;
        let sections: Sections<'_> =
            serde_json::from_str(&text).map_err(|error| refuse(error.to_string()))?;
        let state =
            GenesisState::read(text.as_bytes()).map_err(|error| refuse(error.to_string()))?;
        Ok(Self { config: sections.config.get().into(), state })
    }
}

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

impl Spare for StoredGenesis {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.state.get_or_init(|| self.read().unwrap_or_default()).value(item)
    }

    fn entries(
        &self,
        _: &KeyRange,
        _: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(())
    }
}
