//! What is kept in memory of an open table.

use std::sync::Arc;

use super::block::Handle;
use super::block_checksum::BlockChecksum;
use super::index::{Index, IndexForm};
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
    pub checksum: BlockChecksum,
    pub index_form: IndexForm,
    pub side_blocks: SideBlocks,
}

/// The blocks that no key is lost with.
#[derive(Default)]
pub(crate) struct SideBlocks {
    /// A Bloom filter that lookups can use.
    pub filter: Option<Handle>,
    /// RocksDB's index of the parts of a filter.
    pub filter_index: Option<Handle>,
    /// Only their checksums are read.
    pub others: Vec<Handle>,
}

impl Table {
    /// A table of which only this much is known.
    pub fn salvaged(salvage: &Salvage) -> Self {
        Self {
            layout: Layout::Flat(Arc::clone(&salvage.index)),
            tombstones: Arc::clone(&salvage.tombstones),
            checksum: salvage.checksum,
            index_form: IndexForm::default(),
            side_blocks: SideBlocks::default(),
        }
    }

    pub fn empty() -> Self {
        Self::salvaged(&Salvage::default())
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
    pub checksum: BlockChecksum,
    /// Its blocks read as those of a known format. In Pebble, some value lacks the prefix byte that
    /// newer formats give to all.
    pub is_in_known_format: bool,
}
