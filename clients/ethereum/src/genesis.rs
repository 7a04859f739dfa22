//! The genesis state as a source of nodes and code.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use reknit_driver::Error;
use reknit_kv::StoreError;
use reknit_mend::RecoverySource;
use reknit_state::{ImportError, import};
use reknit_supervise::text::printable;
use reknit_trie::{B256, Item, Kind};
use serde::Deserialize;
use serde_json::value::RawValue;

/// Public networks' genesis states are a few MB. Of a larger one only the root node is kept.
const MAX_BYTES: usize = 64 << 20;

/// The nodes and codes of a genesis state, by their hashes.
#[derive(Default)]
pub struct GenesisState {
    /// Its root.
    pub root: B256,
    values: HashMap<B256, Vec<u8>>,
}

impl GenesisState {
    /// Builds the trie of a genesis file, or of its map of accounts. Blocks.
    pub fn read(json: &[u8]) -> Result<Self, ImportError> {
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

impl RecoverySource for GenesisState {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.values.get(&item.hash).cloned())
    }
}

/// What `geth init` takes.
pub struct GenesisFile {
    /// Its section `config`, as geth stores it.
    pub config: Vec<u8>,
    /// The state of its section `alloc`.
    pub state: GenesisState,
}

impl GenesisFile {
    /// Blocks.
    pub fn read(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Sections<'a> {
            #[serde(borrow)]
            config: &'a RawValue,
        }
        let refuse = |why: String| {
            let why = printable(why.chars());
            Error::Client(
                format!("it is neither a folder, an era1 file nor a genesis file: {why}").into(),
            )
        };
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
