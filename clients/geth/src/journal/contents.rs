//! A scanned journal, whose entries can be read by key.

use std::sync::Arc;

use reknit_driver::Error;
use reknit_kv::KeyRange;
use reknit_sweep::Column;

use super::index::{Entry, Index, Version};
pub use super::scan::Side;
use super::scan::{Scanned, scan};
use super::source::Source;

#[derive(Default)]
pub struct Contents {
    source: Arc<Source>,
    pub(super) scanned: Scanned,
}

impl Contents {
    pub(super) fn scan(source: Arc<Source>) -> Result<Self, Error> {
        Ok(Self { scanned: scan(&source)?, source })
    }

    pub(super) fn index(&self, side: Side) -> &Index {
        match side {
            Side::New => &self.scanned.new,
            Side::Old => &self.scanned.old,
        }
    }

    pub(super) fn read(
        &self,
        side: Side,
        column: Column,
        entries: &[Entry],
        range: &KeyRange,
    ) -> Result<Vec<Version>, Error> {
        self.index(side).read(&self.source, column, entries, range)
    }
}
