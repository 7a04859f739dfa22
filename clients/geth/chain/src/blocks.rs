//! Reads the parts of blocks from wherever they belong.

use std::collections::BTreeMap;
use std::ops::Range;

use alloy_primitives::B256;
use reknit_freezer::{Reader, Table};
use reknit_kv::{KeyRange, Snapshot, StoreError};

use crate::header::Header;
use crate::keys;
use crate::part::{BlockId, Part};

/// Reads the parts of blocks.
pub struct Blocks<'a> {
    store: Option<&'a dyn Snapshot>,
    readers: BTreeMap<Part, Reader<'a>>,
    /// The first block that is not frozen. With `None`, a part may be in either place.
    frozen: Option<u64>,
    value: Vec<u8>,
}

impl<'a> Blocks<'a> {
    /// Reads the blocks before `frozen` from the freezer, and the others from the key-value store.
    pub(crate) fn split_at(
        store: &'a dyn Snapshot,
        tables: &'a BTreeMap<Part, Table>,
        frozen: u64,
        end: u64,
    ) -> Self {
        let readers = tables.iter().map(|(part, table)| (*part, table.reader(end))).collect();
        Self { store: Some(store), readers, frozen: Some(frozen), value: Vec::new() }
    }

    /// Reads each part from the key-value store if it is there, and otherwise from the freezer.
    pub fn anywhere(store: &'a dyn Snapshot, tables: &'a BTreeMap<Part, Table>) -> Self {
        Self { store: Some(store), ..Self::frozen(tables) }
    }

    /// Reads from the freezer alone.
    pub fn frozen(tables: &'a BTreeMap<Part, Table>) -> Self {
        let readers = tables.iter().map(|(part, table)| (*part, table.reader(0)));
        Self { store: None, readers: readers.collect(), frozen: None, value: Vec::new() }
    }

    /// The hash of the first block, if its canonical hash and header agree.
    pub fn genesis(&mut self) -> Result<Option<B256>, StoreError> {
        Ok(self.canonical_header(0)?.map(|header| header.hash))
    }

    /// The header that the canonical hash of a height names, if that is stored and sound.
    pub fn canonical_header(&mut self, number: u64) -> Result<Option<Header>, StoreError> {
        match self.canonical(number)? {
            Some(hash) => self.header(BlockId { number, hash }),
            None => Ok(None),
        }
    }

    /// The header before this one, if that is stored and sound.
    pub fn parent(&mut self, child: &Header) -> Result<Option<Header>, StoreError> {
        match child.number.checked_sub(1) {
            Some(number) => self.header(BlockId { number, hash: child.parent }),
            None => Ok(None),
        }
    }

    /// A block as `geth import` reads it, if its header and body are stored.
    pub fn whole_block(&mut self, block: BlockId) -> Result<Option<Vec<u8>>, StoreError> {
        let Some(header) = self.get(Part::Header, block)?.map(<[u8]>::to_vec) else {
            return Ok(None);
        };
        Ok(self.get(Part::Body, block)?.and_then(|body| crate::body::whole_block(&header, body)))
    }

    /// A part as it is stored. What comes from the freezer may be another block's at that height.
    pub fn get(&mut self, part: Part, block: BlockId) -> Result<Option<&[u8]>, StoreError> {
        let is_frozen = self.frozen.map(|frozen| block.number < frozen && part != Part::Number);
        if is_frozen != Some(true)
            && let Some(store) = self.store
            && let Some(value) = store.get(&keys::of(part, block))?
        {
            self.value = value;
            return Ok(Some(&self.value));
        }
        match self.readers.get_mut(&part) {
            Some(reader) if is_frozen != Some(false) => Ok(reader.get(block.number)?),
            _ => Ok(None),
        }
    }

    /// The reader of each of the freezer's tables.
    pub(crate) fn readers(&mut self) -> impl Iterator<Item = (&Part, &mut Reader<'a>)> {
        self.readers.iter_mut()
    }

    /// The hash that is stored for a height.
    pub fn canonical(&mut self, number: u64) -> Result<Option<B256>, StoreError> {
        let stored = self.get(Part::Hash, BlockId { number, hash: B256::ZERO })?;
        Ok(stored.and_then(|hash| B256::try_from(hash).ok()).filter(|hash| !hash.is_zero()))
    }

    /// The height that is stored for a hash.
    pub fn number(&mut self, hash: B256) -> Result<Option<u64>, StoreError> {
        let stored = self.get(Part::Number, BlockId { number: 0, hash })?;
        Ok(stored.and_then(|number| number.try_into().ok()).map(u64::from_be_bytes))
    }

    /// The block's header, if that is stored and sound.
    pub fn header(&mut self, block: BlockId) -> Result<Option<Header>, StoreError> {
        let header = self.get(Part::Header, block)?.and_then(Header::decode);
        Ok(header.filter(|header| header.hash == block.hash && header.number == block.number))
    }

    /// The header that is stored for a height: that of its canonical hash, or else any.
    pub(crate) fn header_at(
        &mut self,
        number: u64,
        hash: Option<B256>,
    ) -> Result<Option<Header>, StoreError> {
        let block = BlockId { number, hash: hash.unwrap_or_default() };
        let mut header = self.get(Part::Header, block)?.and_then(Header::decode);
        let may_be_stored = self.frozen.is_none_or(|frozen| number >= frozen);
        if header.is_none()
            && may_be_stored
            && let Some(store) = self.store
        {
            let mut cursor = store.cursor(&KeyRange::under(&keys::height(number)));
            while header.is_none()
                && let Some((key, value)) = cursor.next()?
            {
                if keys::height_in(key).is_some() {
                    header = Header::decode(value);
                }
            }
        }
        Ok(header.filter(|header| header.number == number))
    }

    /// The highest block in a range that has a canonical hash.
    pub(crate) fn last_hash(&mut self, numbers: Range<u64>) -> Result<Option<BlockId>, StoreError> {
        for number in numbers.rev() {
            if let Some(hash) = self.canonical(number)? {
                return Ok(Some(BlockId { number, hash }));
            }
        }
        Ok(None)
    }

    /// The highest block in a range that has a header, and that either its canonical hash or a
    /// frozen child names.
    pub(crate) fn last_proved(
        &mut self,
        numbers: Range<u64>,
    ) -> Result<Option<BlockId>, StoreError> {
        let mut named_by_child = None;
        for number in numbers.rev() {
            if let Some(header) = self.canonical_header(number)? {
                return Ok(Some(header.id()));
            }
            let frozen = self.get(Part::Header, BlockId { number, hash: B256::ZERO })?;
            let frozen = frozen.and_then(Header::decode).filter(|header| header.number == number);
            if let Some(header) = frozen.filter(|header| Some(header.hash) == named_by_child) {
                return Ok(Some(header.id()));
            }
            named_by_child = frozen.map(|header| header.parent);
        }
        Ok(None)
    }

    /// The highest block in a range whose canonical hash and header agree.
    pub fn last_canonical(&mut self, numbers: Range<u64>) -> Result<Option<BlockId>, StoreError> {
        for number in numbers.rev() {
            if let Some(header) = self.canonical_header(number)? {
                return Ok(Some(header.id()));
            }
        }
        Ok(None)
    }
}
