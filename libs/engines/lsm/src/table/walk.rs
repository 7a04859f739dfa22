//! Walks a table's index, from block to block.

use std::sync::Arc;

use reknit_kv::KeyRange;

use super::block::Handle;
use super::index::Index;
use super::layout::{Layout, Table};
use super::meta::TableMeta;
use super::store::Store;
use crate::damage::DamageKind;
use crate::error::Result;

pub(crate) struct Walk<'a> {
    store: &'a Store,
    pub meta: &'a TableMeta,
    pub table: Arc<Table>,
    /// The partition after `blocks`.
    next_partition: usize,
    blocks: Option<Arc<Index>>,
    /// The block after the current one.
    next_block: usize,
}

impl<'a> Walk<'a> {
    /// Stands before the first block that may hold `key` or a later one.
    pub fn new(store: &'a Store, meta: &'a TableMeta, key: &[u8]) -> Result<Self> {
        Self::of_open_table(store, meta, store.table(meta)?, key)
    }

    pub fn of_open_table(
        store: &'a Store,
        meta: &'a TableMeta,
        table: Arc<Table>,
        key: &[u8],
    ) -> Result<Self> {
        let mut walk = Self { store, meta, table, next_partition: 0, blocks: None, next_block: 0 };
        walk.seek(key)?;
        Ok(walk)
    }

    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        match &self.table.layout {
            Layout::Flat(index) => self.blocks = Some(Arc::clone(index)),
            Layout::Partitioned(top) => {
                self.next_partition = top.position(key);
                self.enter_partition()?;
            }
        }
        self.next_block = self.blocks.as_ref().map_or(0, |blocks| blocks.position(key));
        Ok(())
    }

    pub fn next(&mut self) -> Result<Option<Handle>> {
        while let Some(blocks) = &self.blocks {
            if self.next_block < blocks.len() {
                self.next_block += 1;
                return Ok(Some(blocks.handle(self.next_block - 1)));
            }
            self.enter_partition()?;
        }
        Ok(None)
    }

    fn enter_partition(&mut self) -> Result<()> {
        (self.blocks, self.next_block) = (None, 0);
        if let Layout::Partitioned(top) = &self.table.layout
            && self.next_partition < top.len()
        {
            self.blocks =
                Some(self.store.partition(self.meta, &self.table, top, self.next_partition)?);
            self.next_partition += 1;
        }
        Ok(())
    }

    /// No key of the current block is greater, and no key of a later block is smaller.
    pub fn separator(&self) -> &[u8] {
        let current = self.blocks.as_ref().zip(self.next_block.checked_sub(1));
        current.map_or(&[], |(blocks, position)| blocks.key(position))
    }

    fn previous_separator(&self) -> Option<&[u8]> {
        if let Some(position) = self.next_block.checked_sub(2) {
            return Some(self.blocks.as_ref()?.key(position));
        }
        match &self.table.layout {
            Layout::Partitioned(top) => Some(top.key(self.next_partition.checked_sub(2)?)),
            Layout::Flat(_) => None,
        }
    }

    /// Notes that the current block is lost, with the keys that it may have held.
    pub fn note_bad_block(&self) {
        let Some((blocks, position)) = self.blocks.as_ref().zip(self.next_block.checked_sub(1))
        else {
            return;
        };
        let first = self.previous_separator().unwrap_or(&self.meta.smallest.user);
        let last = if self.meta.is_unbounded {
            self.separator()
        } else {
            self.separator().min(&self.meta.largest.user)
        };
        let lost = KeyRange::inclusive(first, last.max(first));
        self.store.note(
            self.meta,
            DamageKind::BadBlock,
            blocks.handle(position).offset,
            Some(lost),
        );
    }
}
