//! Packs entries of the queue and the frontier into blocks, one stored record each.
//!
//! One record per entry would make the walk thirty times slower.

use reknit_trie::{B256, Item, Kind, Nibbles};

use crate::diff::Base;
use crate::error::Error;

const IS_CODE: u8 = 1;
const HAS_OWNER: u8 = 2;
const SAME_OWNER: u8 = 4;
const HAS_BASE: u8 = 8;

/// A place that still needs work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub item: Item,
    /// Set while a pivot move fetches the difference between two roots.
    pub base: Option<Base>,
}

impl From<Item> for Entry {
    fn from(item: Item) -> Self {
        Self { item, base: None }
    }
}

/// Encoded entries. Each is a flag byte, the hash, the owner unless it repeats, the path's length
/// and its packed nibbles, and any base.
#[derive(Debug, Clone, Default)]
pub struct Block {
    pub bytes: Vec<u8>,
    pub len: usize,
    last_owner: Option<B256>,
}

impl Block {
    pub fn from_bytes(bytes: Vec<u8>, len: usize) -> Self {
        Self { bytes, len, last_owner: None }
    }

    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut block = Self::default();
        entries.into_iter().for_each(|entry| block.push(entry));
        block
    }

    #[inline]
    pub fn push(&mut self, Entry { item, base }: &Entry) {
        let same_owner = item.owner.is_some() && item.owner == self.last_owner;
        let flag = |bit: u8, set: bool| if set { bit } else { 0 };
        self.bytes.push(
            flag(IS_CODE, item.kind == Kind::Code)
                | flag(HAS_OWNER, item.owner.is_some())
                | flag(SAME_OWNER, same_owner)
                | flag(HAS_BASE, base.is_some()),
        );
        self.bytes.extend_from_slice(item.hash.as_slice());
        if let Some(owner) = item.owner.filter(|_| !same_owner) {
            self.bytes.extend_from_slice(owner.as_slice());
        }
        self.last_owner = item.owner;
        let mut packed = [0; 32];
        item.path.pack_to(&mut packed);
        self.bytes.push(item.path.len() as u8);
        self.bytes.extend_from_slice(&packed[..item.path.byte_len()]);
        if let Some(base) = base {
            self.bytes.extend_from_slice(base.hash.as_slice());
            self.bytes.push(base.depth);
        }
        self.len += 1;
    }

    pub fn entries(&self) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        self.decode_into(&mut entries)?;
        Ok(entries)
    }

    pub fn decode_into(&self, entries: &mut Vec<Entry>) -> Result<(), Error> {
        let mut bytes = &self.bytes[..];
        let mut owner = None;
        entries.reserve(self.len);
        while !bytes.is_empty() {
            let entry = decode_entry(&mut bytes, owner)
                .ok_or_else(|| Error::Untrusted("a record cannot be decoded".into()))?;
            owner = entry.item.owner;
            entries.push(entry);
        }
        Ok(())
    }
}

#[inline]
fn decode_entry(bytes: &mut &[u8], last_owner: Option<B256>) -> Option<Entry> {
    let word = |bytes: &mut &[u8]| bytes.split_off(..32).map(B256::from_slice);
    let flags = *bytes.split_off_first()?;
    let hash = word(bytes)?;
    let owner = match flags & (HAS_OWNER | SAME_OWNER) {
        0 => None,
        HAS_OWNER => Some(word(bytes)?),
        _ => Some(last_owner?),
    };
    let nibbles = usize::from(*bytes.split_off_first().filter(|length| **length <= 64)?);
    let mut path = Nibbles::unpack(bytes.split_off(..nibbles.div_ceil(2))?);
    path.truncate(nibbles);
    let base = match flags & HAS_BASE {
        0 => None,
        _ => Some(Base { hash: word(bytes)?, depth: *bytes.split_off_first()? }),
    };
    let mut item = Item::node(hash, owner, path);
    if flags & IS_CODE != 0 {
        item.kind = Kind::Code;
    }
    Some(Entry { item, base })
}

/// Fills blocks of a fixed number of entries.
#[derive(Debug)]
pub struct Blocks {
    block_len: usize,
    full: Vec<Block>,
    open: Block,
    full_bytes: usize,
}

impl Blocks {
    pub fn new(block_len: usize) -> Self {
        Self { block_len, full: Vec::new(), open: Block::default(), full_bytes: 0 }
    }

    #[inline]
    pub fn push(&mut self, entry: &Entry) {
        self.open.push(entry);
        if self.open.len >= self.block_len {
            self.full_bytes += self.open.bytes.len();
            // Room for the record's trailer too, so that storing it copies nothing.
            let next = Vec::with_capacity(self.open.bytes.len() * 9 / 8);
            self.full.push(std::mem::replace(&mut self.open, Block::from_bytes(next, 0)));
        }
    }

    pub fn bytes(&self) -> usize {
        self.full_bytes + self.open.bytes.len()
    }

    pub fn finish(self) -> impl Iterator<Item = Block> {
        self.full.into_iter().chain((self.open.len > 0).then_some(self.open))
    }
}
