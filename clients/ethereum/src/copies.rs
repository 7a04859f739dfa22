//! The copies of a state that every Ethereum client can be mended from.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use reknit_chain::{BlockId, Offer, Part};
use reknit_driver::{Error, NamedCopy};
use reknit_heal::{NodeStore, ParityStore};
use reknit_kv::StoreError;
use reknit_mend::RecoverySource;
use reknit_store::DataDir;
use reknit_trie::Item;

use crate::genesis::GenesisFile;

/// The blocks of another node.
pub trait BlockSource: Send + Sync {
    /// Offers what it has for the `wanted` blocks, in its client's own form.
    fn supply(
        &self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError>;
}

/// What an Ethereum client's `Client::open_copy` gives, so that any other can use it.
pub struct DatabaseCopy {
    /// Its nodes and code.
    pub state: Arc<dyn RecoverySource>,
    /// Its blocks, if another client can read them.
    pub blocks: Option<Arc<dyn BlockSource>>,
    /// Its files, in a type of the client's own, for a repair of the same client.
    pub files: Box<dyn Any + Send>,
}

impl DatabaseCopy {
    /// Takes `NamedCopy::database`. It fails for the database of another kind of chain.
    pub fn of(database: Box<dyn Any + Send>) -> Result<Self, Error> {
        let other_kind = |_| Error::Client("it is not an Ethereum client's database".into());
        Ok(*database.downcast().map_err(other_kind)?)
    }
}

/// Opens a client's database, a genesis file or a data directory of reknit's own. Blocks.
pub fn open_state_copy(copy: NamedCopy) -> Result<DatabaseCopy, Error> {
    let NamedCopy { path, database } = copy;
    let state_alone = |state| Ok(DatabaseCopy { state, blocks: None, files: Box::new(()) });
    let open = || {
        if let Some(store) = open_store_copy(&path)? {
            return state_alone(store);
        }
        if path.is_file() {
            return state_alone(Arc::new(GenesisFile::read(&path)?.state));
        }
        DatabaseCopy::of(database?)
    };
    open().map_err(|error: Error| Error::Source(path.clone(), Box::new(error)))
}

/// Opens `dir` as a source if it is a data directory of reknit's own. Blocks.
pub fn open_store_copy(dir: &Path) -> Result<Option<Arc<dyn RecoverySource>>, Error> {
    if !DataDir::is_at(dir) {
        return Ok(None);
    }
    Ok(Some(Arc::new(OwnStore(ParityStore::open(&DataDir::open(dir)?)?))))
}

struct OwnStore(ParityStore);

impl RecoverySource for OwnStore {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.read(item)
    }
}
