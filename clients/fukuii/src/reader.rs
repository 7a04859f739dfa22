//! Fukuii's nodes and code, out of their wrappers.

use std::path::Path;
use std::sync::Arc;

use reknit_driver::Error;
use reknit_heal::{Item, Keying, Kind, NodeReader};
use reknit_kv::StoreError;
use reknit_mend::RecoverySource;

use crate::database::Database;
use crate::error::NoState;
use crate::inspect::inspect;
use crate::wrapper::Wrapper;

pub struct Reader {
    pub database: Arc<Database>,
    pub wrapper: Wrapper,
}

impl Reader {
    /// Opens a database to take values from.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let database = Database::open(folder)?.map_err(|_| NoState::Unopened)?;
        let state = inspect(&database)??;
        Ok(Self { database: Arc::new(database), wrapper: state.wrapper })
    }
}

impl NodeReader for Reader {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn prefers_hash_order(&self) -> bool {
        true
    }

    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let mut values = self.database.get_each(items)?;
        let nodes = items.iter().zip(&mut values).filter(|(item, _)| item.kind == Kind::Node);
        for stored in nodes.filter_map(|(_, value)| value.as_mut()) {
            // What Fukuii cannot unwrap is a wrong node, even if it is the bare one.
            *stored = self.wrapper.node(stored).unwrap_or_default().to_vec();
        }
        Ok(values)
    }
}

impl RecoverySource for Reader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.values(&[*item])?.pop().flatten())
    }
}
