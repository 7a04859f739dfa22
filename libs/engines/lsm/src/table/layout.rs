//! What is kept in memory of an open table.

use std::sync::Arc;

use super::block::Handle;
use super::index::Index;
use crate::tombstones::Tombstones;

pub(crate) enum Layout {
    /// An index of the data blocks.
    Flat(Arc<Index>),
    /// An index of such indexes.
    Partitioned(Index),
}

/// What is needed to find a table's keys.
pub(crate) struct Table {
    pub layout: Layout,
    pub tombstones: Arc<Tombstones>,
    pub filter: Option<Handle>,
}

impl Table {
    pub fn empty() -> Self {
        Self { layout: Layout::Flat(Arc::default()), tombstones: Arc::default(), filter: None }
    }

    pub fn weight(&self) -> usize {
        let index = match &self.layout {
            Layout::Flat(index) => index.weight(),
            Layout::Partitioned(index) => index.weight(),
        };
        size_of::<Self>() + index + self.tombstones.weight()
    }
}

/// What a search without the index has found of a damaged table.
#[derive(Default)]
pub(crate) struct Salvage {
    /// The sound data blocks, each with its last key.
    pub index: Arc<Index>,
    pub tombstones: Arc<Tombstones>,
    /// Some value lacks the prefix byte that newer table formats give to all.
    pub is_in_geths_format: bool,
}
