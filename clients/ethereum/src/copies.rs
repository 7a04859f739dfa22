//! The copies of a state that every Ethereum client can be mended from.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use reknit_driver::Error;
use reknit_heal::{NodeStore, ParityStore};
use reknit_kv::StoreError;
use reknit_mend::RecoverySource;
use reknit_store::DataDir;
use reknit_trie::Item;

/// What an Ethereum client's `Client::open_copy` gives, so that any other can use it.
pub struct DatabaseCopy {
    /// Its nodes and code.
    pub state: Arc<dyn RecoverySource>,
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
