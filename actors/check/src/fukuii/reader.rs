//! Fukuii's nodes and code, out of their wrappers.

use std::path::Path;
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_heal::{Item, Keying, Kind, NodeReader};
use reknit_mend::Spare;
use reknit_sweep::{KeyRange, StoreError};

use super::database::Database;
use super::survey::survey;
use super::wrapper::Wrapper;
use crate::error::{Error, NoState};
use crate::locate;

pub struct Reader {
    pub(super) database: Arc<Database>,
    pub(super) wrapper: Wrapper,
}

impl Reader {
    /// Opens a database to take values from.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        locate::ensure_stopped(folder)?;
        let database = Database::open(folder)?.map_err(|_| Error::NoState(NoState::Unopened))?;
        let state = survey(&database)?.map_err(Error::NoState)?;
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

impl Spare for Reader {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let value = self.values(&[*item])?.pop().flatten();
        Ok(value.filter(|value| keccak256(value) == item.hash))
    }

    fn entries(
        &self,
        _: &KeyRange,
        _: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(())
    }
}
