//! A Besu's files as a source, for its own repair or another's.

use std::sync::Arc;

use reknit_chain::{BlockId, Offer, Part};
use reknit_driver::{Error, NamedCopy};
use reknit_ethereum::{BlockSource, DatabaseCopy, open_state_copy};
use reknit_kv::StoreError;
use reknit_mend::RecoverySource;

use crate::bonsai::Bonsai;
use crate::files::{Family, Files, Record};
use crate::forest::Forest;
use crate::versions::Versions;

/// The sources that the operator has named.
#[derive(Clone, Default)]
pub struct Copies {
    pub states: Vec<Arc<dyn RecoverySource>>,
    pub blocks: Vec<Arc<dyn BlockSource>>,
    /// The Besus among them.
    pub nodes: Vec<Files>,
}

impl Copies {
    /// Blocks.
    pub fn open(named: Vec<NamedCopy>) -> Result<Self, Error> {
        let mut copies = Self::default();
        for copy in named {
            let DatabaseCopy { state, blocks, files } = open_state_copy(copy)?;
            copies.states.push(state);
            copies.blocks.extend(blocks);
            copies.nodes.extend(files.downcast::<Files>().ok().map(|files| *files));
        }
        Ok(copies)
    }

    /// These, after the older values in the files that are being mended.
    pub fn after_own(&self, files: &Files) -> Result<Self, Error> {
        let mut copies = self.clone();
        copies.states.insert(0, state_source(files)?);
        copies.blocks.insert(0, Arc::new(files.clone()));
        copies.nodes.insert(0, files.clone());
        Ok(copies)
    }
}

pub fn state_source(files: &Files) -> Result<Arc<dyn RecoverySource>, Error> {
    if files.is_empty(Family::Forest)? && files.has(Family::Trie) {
        return Ok(Arc::new(Versions::new(Bonsai::open(files)?)));
    }
    Ok(Arc::new(Forest(files.clone())))
}

impl BlockSource for Files {
    fn supply(
        &self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        let record = match part {
            Part::Header => Record::Header,
            Part::Body => Record::Body,
            Part::Receipts => Record::Receipts,
            _ => return Ok(()),
        };
        for (index, block) in wanted.iter().enumerate() {
            let (key, mut taken) = (self.record_key(record, block.hash.as_slice()), Ok(false));
            self.database.find_version(&key, &mut |value| {
                taken = offer(index, value);
                !matches!(taken, Ok(false))
            })?;
            taken?;
        }
        Ok(())
    }
}
