//! Walks a table's index, from block to block.

use std::sync::Arc;

use super::block::{self, Handle, Row, Step};
use super::index::Index;
use super::store::Store;
use super::{Layout, Table, TableMeta, filter};
use crate::damage::DamageKind;
use crate::error::Result;
use crate::key::{KeyRange, Trailer};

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
        let table = store.table(meta)?;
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
            self.blocks = Some(self.store.partition(self.meta, top, self.next_partition)?);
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
        let last = match self.meta.is_unbounded {
            true => self.separator(),
            false => self.separator().min(&self.meta.largest.user),
        };
        let lost = KeyRange::inclusive(first, last.max(first));
        self.store.note(
            self.meta,
            DamageKind::BadBlock,
            blocks.handle(position).offset,
            Some(lost),
        );
    }

    /// The newest version of `key`, for a walk that was started at it.
    pub fn find(&mut self, key: &[u8], use_filter: bool) -> Result<Option<(Trailer, Vec<u8>)>> {
        let filter = if use_filter { self.store.filter(self.meta, &self.table)? } else { None };
        while let Some(handle) = self.next()? {
            let may_contain =
                |filter| filter::may_contain(self.store.engine, filter, handle.offset, key);
            if filter.as_deref().is_none_or(may_contain)
                && let Some(found) = self.find_in_block(handle, key)?
            {
                return Ok(Some(found));
            }
            if self.separator() > key {
                break;
            }
        }
        Ok(None)
    }

    fn find_in_block(&self, handle: Handle, key: &[u8]) -> Result<Option<(Trailer, Vec<u8>)>> {
        if let Some(contents) = self.store.cached_block(self.meta, handle)?
            && let Some(length) = block::rows_length(&contents)
        {
            let mut row = Row::default();
            row.rewind(length);
            loop {
                match row.advance(&contents) {
                    Step::Malformed => break,
                    Step::End => return Ok(None),
                    _ if row.user_key() < key => {}
                    _ if row.user_key() > key => return Ok(None),
                    _ => return Ok(Some((row.trailer(), row.value(&contents).to_vec()))),
                }
            }
        }
        self.note_bad_block();
        Ok(None)
    }
}
