//! The records of a walk's lists, and the tally that shows whether one was lost.

use reknit_kv::CancellationToken;
use reknit_trie::Item;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::block::Block;
use crate::error::Error;
use crate::store::{Batch, NodeStore, Record, Table};

/// Records fetched from the store at once, about 2 MB.
pub const RECORDS_PER_READ: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    /// Items to read: first in, first out, or each level in the order of its hashes.
    Queue,
    /// Items to fetch, in path order.
    Frontier,
    /// References that were not followed. A walk skips those that the visited set has seen, and
    /// a diff those that the old root has nothing to compare with.
    Skipped,
    /// Nodes of a new root, to be put in their places in a store keyed by path.
    Staged,
}

impl List {
    pub const ALL: [Self; 4] = [Self::Queue, Self::Frontier, Self::Skipped, Self::Staged];

    fn table(self) -> Table {
        if self == Self::Frontier { Table::Frontier } else { Table::Queue }
    }
}

/// What is needed to delete a record.
#[derive(Debug, Clone)]
pub struct Receipt {
    list: List,
    pub key: Vec<u8>,
    len: usize,
    checksum: u64,
}

impl Receipt {
    /// The record's number in its generation, in the order of writing.
    pub fn sequence(&self) -> u64 {
        self.key.last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }
}

/// A record read back and checked.
#[derive(Debug, Clone)]
pub struct Page {
    pub receipt: Receipt,
    /// How many steps of the walk led here, for the log.
    pub level: u8,
    pub block: Block,
}

/// The account of all records whose keys begin with one generation number.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lists {
    generation: u64,
    next_sequence: u64,
    /// Entries in each list.
    lens: [u64; 4],
    /// The wrapping sum of the records' checksums.
    digest: u64,
}

impl Lists {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The sequence number of the record that was added last.
    pub fn last_sequence(&self) -> u64 {
        self.next_sequence
    }

    /// Whether no record was ever added.
    pub fn is_unused(&self) -> bool {
        self.next_sequence == 0
    }

    pub fn is_empty(&self) -> bool {
        self.lens == [0; 4]
    }

    pub fn len(&self, list: List) -> u64 {
        self.lens[list as usize]
    }

    /// Whether nothing is left to read or fetch.
    pub fn is_drained(&self) -> bool {
        self.len(List::Queue) == 0 && self.len(List::Frontier) == 0
    }

    /// The key before all records of `list`.
    pub fn start(&self, list: List) -> Vec<u8> {
        [&self.generation.to_be_bytes()[..], &[list as u8]].concat()
    }

    /// Adds `block` at the end of a first-in, first-out list.
    pub fn append(&mut self, batch: &mut Batch, list: List, level: u8, block: Block) {
        let key = self.new_key(list, &[]);
        self.put(batch, list, key, level, block);
    }

    /// Adds a page, whose first item is `first`, to the frontier.
    pub fn insert_page(&mut self, batch: &mut Batch, first: &Item, block: Block) -> Receipt {
        let key = self.new_key(List::Frontier, &first.place_key());
        self.put(batch, List::Frontier, key, 0, block)
    }

    /// Replaces a record's entries.
    pub fn rewrite(&mut self, batch: &mut Batch, old: &Receipt, block: Block) -> Receipt {
        self.forget(old);
        self.put(batch, old.list, old.key.clone(), 0, block)
    }

    pub fn remove(&mut self, batch: &mut Batch, receipt: &Receipt) {
        self.forget(receipt);
        batch.records.push((receipt.list.table(), receipt.key.clone(), None));
    }

    /// Up to `limit` records of `list`, from the key `from` on.
    pub fn read(
        &self,
        store: &dyn NodeStore,
        list: List,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Page>, Error> {
        let start = self.start(list);
        let records = store.records(list.table(), from.max(&start), limit).map_err(Error::store)?;
        let ours = records.into_iter().take_while(|(key, _)| key.starts_with(&start));
        ours.map(|record| decode(list, record)).collect()
    }

    /// Up to `limit` of the oldest records of a list that is not empty.
    pub fn oldest(
        &self,
        store: &dyn NodeStore,
        list: List,
        limit: usize,
    ) -> Result<Vec<Page>, Error> {
        let pages = self.read(store, list, &[], limit)?;
        if pages.is_empty() { Err(record_lost()) } else { Ok(pages) }
    }

    /// Every record of `list`, in key order.
    pub fn all<'a>(
        &self,
        store: &'a dyn NodeStore,
        list: List,
    ) -> impl Iterator<Item = Result<Page, Error>> + use<'a> {
        let lists = self.clone();
        let mut from = Some(Vec::new());
        let pages = std::iter::from_fn(move || {
            Some(match lists.read(store, list, &from.take()?, RECORDS_PER_READ) {
                Ok(records) => {
                    from = records.last().map(|last| key_after(&last.receipt.key));
                    records.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// Checks that the store holds exactly the records that were written.
    pub fn audit(&self, store: &dyn NodeStore, cancel: &CancellationToken) -> Result<(), Error> {
        let mut found = Self { lens: [0; 4], digest: 0, ..self.clone() };
        for record in List::ALL.into_iter().flat_map(|list| self.all(store, list)) {
            Error::stop_if(cancel)?;
            found.count(&record?.receipt);
        }
        if found == *self { Ok(()) } else { Err(record_lost()) }
    }

    pub(super) fn new_key(&mut self, list: List, place: &[u8]) -> Vec<u8> {
        self.next_sequence += 1;
        [&self.start(list), place, &self.next_sequence.to_be_bytes()].concat()
    }

    /// The value is the entries, their count, the level and a checksum.
    pub(super) fn put(
        &mut self,
        batch: &mut Batch,
        list: List,
        key: Vec<u8>,
        level: u8,
        block: Block,
    ) -> Receipt {
        let len = block.len;
        let mut value = block.bytes;
        value.extend((len as u16).to_be_bytes());
        value.push(level);
        let checksum = seal(&key, &mut value);
        let receipt = Receipt { list, key: key.clone(), len, checksum };
        self.count(&receipt);
        batch.records.push((list.table(), key, Some(value)));
        receipt
    }

    fn count(&mut self, receipt: &Receipt) {
        self.lens[receipt.list as usize] += receipt.len as u64;
        self.digest = self.digest.wrapping_add(receipt.checksum);
    }

    /// Wraps, so that a record that was never counted can't make a list look empty.
    fn forget(&mut self, receipt: &Receipt) {
        let len = &mut self.lens[receipt.list as usize];
        *len = len.wrapping_sub(receipt.len as u64);
        self.digest = self.digest.wrapping_sub(receipt.checksum);
    }
}

pub fn record_lost() -> Error {
    Error::Untrusted("a record of the queue or the frontier is lost or out of date".into())
}

pub fn key_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Appends a checksum of the key and the value, and returns it.
pub fn seal(key: &[u8], value: &mut Vec<u8>) -> u64 {
    let checksum = xxh3_64_with_seed(value, xxh3_64(key));
    value.extend(checksum.to_be_bytes());
    checksum
}

/// Removes the checksum and returns it, if it is right.
pub fn unseal(key: &[u8], value: &mut Vec<u8>) -> Option<u64> {
    let (body, checksum) = value.split_last_chunk()?;
    let checksum = u64::from_be_bytes(*checksum);
    let sound = checksum == xxh3_64_with_seed(body, xxh3_64(key));
    value.truncate(body.len());
    sound.then_some(checksum)
}

fn decode(list: List, (key, mut value): Record) -> Result<Page, Error> {
    let damaged = || Error::Untrusted("a record of the queue or the frontier is damaged".into());
    let checksum = unseal(&key, &mut value).ok_or_else(damaged)?;
    let &[high, low, level] = value.last_chunk().ok_or_else(damaged)?;
    value.truncate(value.len() - 3);
    let len = u16::from_be_bytes([high, low]).into();
    let receipt = Receipt { list, key, len, checksum };
    Ok(Page { receipt, level, block: Block::from_bytes(value, len) })
}

/// Deletes the records of `table` from the key `from` on, except those that `keep` chooses.
///
/// `keep` returns the key to go on from, which lets it pass over a whole generation unread.
pub fn purge(
    store: &dyn NodeStore,
    table: Table,
    mut from: Vec<u8>,
    keep: impl Fn(&[u8]) -> Option<Vec<u8>>,
) -> Result<(), Error> {
    let mut limit = 1;
    loop {
        let records = store.records(table, &from, limit).map_err(Error::store)?;
        if records.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::default();
        for (key, _) in records {
            let kept = keep(&key);
            from = kept.clone().unwrap_or_else(|| key_after(&key));
            if kept.is_some() {
                break;
            }
            batch.records.push((table, key, None));
        }
        limit = if batch.records.is_empty() { 1 } else { RECORDS_PER_READ };
        if !batch.records.is_empty() {
            store.apply(batch)?;
        }
    }
}
