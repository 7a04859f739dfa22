//! The operator's own files as a source for all but the state: backups, other nodes, and the older
//! values in this database.

use std::collections::BTreeMap;

use reknit_chain::{
    Ancient, BlockId, Blocks, Chain, Hints, IndexSums, Indexes, Offer, Part, Supplier, keys,
};
use reknit_driver::Error;
use reknit_ethereum::BlockSource;
use reknit_freezer::Table;
use reknit_kv::{CancellationToken, KeyRange, StoreError};
use reknit_lsm::Database;

use crate::files::{Files, GethFiles};

/// Another node's files, or its freezers alone.
pub struct NodeCopy {
    pub files: Option<GethFiles>,
    pub ancient: Ancient,
}

impl NodeCopy {
    pub fn of_node(files: GethFiles) -> Self {
        Self { ancient: files.ancient().clone(), files: Some(files) }
    }

    pub fn of_freezers(ancient: Ancient) -> Self {
        Self { files: None, ancient }
    }

    pub fn blocks(&self) -> BlockCopy<'_> {
        let databases = self.files.iter().map(|files| &files.database).collect();
        BlockCopy { databases, tables: &self.ancient.chain }
    }

    /// Its newest block, if that descends from `tip` by at most `most` blocks, and all are sound.
    pub fn descendant_of(
        &self,
        tip: BlockId,
        most: u64,
        cancel: &CancellationToken,
    ) -> Result<Option<BlockId>, Error> {
        let Some(files) = &self.files else { return Ok(None) };
        let Some(chain) = Chain::inspect(files, &self.ancient, Hints::default())? else {
            return Ok(None);
        };
        let mut blocks = Blocks::in_place(files, &chain, 0);
        let newer = tip.number + 1..chain.full.min(chain.tip.number + 1);
        let is_near =
            !newer.is_empty() && newer.end - newer.start <= most && newer.start >= chain.tail;
        if !is_near
            || blocks.canonical_header(newer.start)?.is_none_or(|child| child.parent != tip.hash)
        {
            return Ok(None);
        }
        let no_sums = (&Indexes::default(), &mut IndexSums::default());
        if !chain
            .check(files, newer.clone(), no_sums, &mut Default::default(), cancel)?
            .blocks()
            .is_empty()
        {
            return Ok(None);
        }
        Ok(blocks.last_canonical(newer)?)
    }
}

impl BlockSource for NodeCopy {
    fn supply(
        &self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        // Another client may know only the hash of a header that it has lost.
        let mut wanted = wanted.to_vec();
        for files in self.files.iter().filter(|_| part == Part::Header) {
            for block in &mut wanted {
                let stored =
                    files.database.get(&keys::of(Part::Number, *block))?.unwrap_or_default();
                block.number = stored.try_into().map_or(block.number, u64::from_be_bytes);
            }
        }
        self.blocks().supply(part, &wanted, offer)
    }
}

/// A freezer, with the key-value stores that go with it.
pub struct BlockCopy<'a> {
    pub databases: Vec<&'a Database>,
    pub tables: &'a BTreeMap<Part, Table>,
}

impl BlockCopy<'_> {
    /// Offers each value that any file still has for the key, until one is taken.
    fn offer_versions(
        &self,
        key: &[u8],
        offer: &mut dyn FnMut(&[u8]) -> Result<bool, StoreError>,
    ) -> Result<bool, StoreError> {
        let range = KeyRange::only(key);
        for database in &self.databases {
            let mut taken = Ok(false);
            database.for_each_version(&range.from, &range.to, &mut |_, value| {
                taken = offer(value);
                matches!(taken, Ok(false))
            })?;
            if taken? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Supplier for BlockCopy<'_> {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        let mut frozen = Blocks::frozen(self.tables);
        for (index, block) in wanted.iter().copied().enumerate() {
            if self.offer_versions(&keys::of(part, block), &mut |value| offer(index, value))? {
                continue;
            }
            // A fork's own values are taken on trust, so they must be those of this very block.
            let is_proved = matches!(part, Part::Header | Part::Body);
            if !is_proved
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
