//! Reads what each index claims to cover, and judges the claims by the sums.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use reknit_freezer::Numbers;
use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use serde::Serialize;

use super::history::HistoryIndex;
use super::kind::Index;
use super::logs::{self, LogIndex};
use super::sums::{IndexSums, add};
use super::{downloads, transactions};
use crate::chain::Chain;
use crate::history::History;
use crate::history_item::HistoryKind;

/// What the indexes' markers claim that they cover.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Indexes {
    /// The blocks whose transactions can be looked up.
    transactions: Range<u64>,
    logs: Option<LogIndex>,
    histories: BTreeMap<HistoryKind, HistoryIndex>,
    /// The headers that a sync has downloaded.
    downloads: Range<u64>,
}

impl Indexes {
    /// Reads the markers. One that is absent or undecodable claims nothing, and geth starts afresh.
    pub fn inspect(
        store: &dyn Snapshot,
        chain: &Chain,
        histories: &[History],
    ) -> Result<Self, StoreError> {
        let mut indexes = Self { downloads: downloads::claimed(store)?, ..Self::default() };
        if chain.profile.has_geths_indexes {
            indexes.transactions = transactions::claimed(store, chain)?;
            indexes.logs = LogIndex::inspect(store, chain)?;
        }
        for history in histories {
            if let Some(index) = HistoryIndex::inspect(store, history)? {
                indexes.histories.insert(history.kind, index);
            }
        }
        Ok(indexes)
    }

    /// Whether the sums for `earlier` still serve, since each claim is the same or has gone.
    pub fn claims_no_more_than(&self, earlier: &Self) -> bool {
        (self.transactions.is_empty() || self.transactions == earlier.transactions)
            && (self.logs.is_none() || self.logs == earlier.logs)
            && (self.downloads.is_empty() || self.downloads == earlier.downloads)
            && self.histories.iter().all(|(kind, own)| earlier.histories.get(kind) == Some(own))
    }

    /// The blocks that the indexes cover.
    pub fn blocks(&self) -> Numbers {
        let mut blocks = Numbers::from(self.transactions.clone());
        if let Some(logs) = &self.logs {
            blocks.insert_range(logs.blocks.clone());
        }
        blocks
    }

    /// All that the sums of these blocks depend on, besides the blocks.
    pub(crate) fn claims_on(
        &self,
        store: &dyn Snapshot,
        numbers: &Range<u64>,
    ) -> Result<impl Serialize + use<>, StoreError> {
        // A block's logs are judged by where the next block's begin.
        let with_next = numbers.start..numbers.end + 1;
        let runs = |own: &Range<u64>| {
            Vec::from_iter(Numbers::from(own.clone()).within(with_next.clone()).runs())
        };
        let logs = self.logs.as_ref().map_or(Vec::new(), |logs| runs(&logs.blocks));
        let pointers = if logs.is_empty() {
            BTreeMap::new()
        } else {
            logs::read_pointers(store, with_next.clone())?
        };
        Ok((runs(&self.transactions), logs, pointers))
    }

    /// The items of the state history that its index covers.
    pub fn items(&self) -> Numbers {
        let index = self.histories.get(&HistoryKind::State);
        Numbers::from(index.map_or(0..0, |index| index.items.clone()))
    }

    /// Adds an entry of the key-value store, whose kind is [`crate::KeyKind::Index`].
    pub fn add_entry(&self, key: &[u8], value: &[u8], sums: &mut IndexSums) {
        match key.first() {
            Some(b'l') => transactions::add_entry(&self.transactions, key, value, sums),
            Some(b'S') => downloads::add_entry(&self.downloads, key, sums),
            Some(b'f') => self.logs.iter().for_each(|index| index.add_entry(key, value, sums)),
            Some(b'm') => {
                self.histories.values().for_each(|index| index.add_entry(key, value, sums))
            }
            _ => {}
        }
    }

    pub(crate) fn add_history_item(&self, number: u64, parts: &[&[u8]], sums: &mut IndexSums) {
        if let Some(index) = self.histories.get(&HistoryKind::State) {
            index.add_item(number, parts, sums);
        }
    }

    /// The indexes that are damaged. One that needs a damaged block or item is not judged.
    pub fn judge(
        &self,
        store: &dyn Snapshot,
        chain: &Chain,
        sums: &IndexSums,
        cancel: &CancellationToken,
    ) -> Result<BTreeSet<Index>, ReadError> {
        let mut damaged = BTreeSet::new();
        if transactions::lacks_any(store, chain, &self.transactions, sums, cancel)? {
            damaged.insert(Index::Transactions);
        }
        if let Some(logs) = &self.logs {
            let is_summed = Numbers::from(logs.blocks.clone()).without(&sums.blocks).is_empty();
            let is_broken = sums.broken.contains(&Index::Logs);
            if is_broken || is_summed && sums.logs != 0 || !logs.has_sound_maps(store)? {
                damaged.insert(Index::Logs);
            }
        }
        for (kind, index) in &self.histories {
            if index.is_damaged(sums) {
                damaged.insert(Index::of_history(*kind));
            }
        }
        if downloads::lacks_any(&self.downloads, sums) {
            damaged.insert(Index::Downloads);
        }
        Ok(damaged)
    }

    /// Whether [`Self::judge`] had all that it needs.
    pub fn is_fully_summed(&self, sums: &IndexSums) -> bool {
        self.blocks().without(&sums.blocks).is_empty()
            && self.items().without(&sums.items).is_empty()
    }
}

/// Adds the blocks of one pass to the sums.
pub(crate) struct BlockSummer<'a> {
    indexes: &'a Indexes,
    sums: &'a mut IndexSums,
    /// The log index's pointers for the pass's blocks, and for the one after them.
    pointers: BTreeMap<u64, u64>,
    /// The current block's transactions, which count only if its receipts are sound too.
    pending: u64,
}

impl<'a> BlockSummer<'a> {
    pub fn new(
        store: &dyn Snapshot,
        numbers: &Range<u64>,
        (indexes, sums): (&'a Indexes, &'a mut IndexSums),
    ) -> Result<Self, StoreError> {
        let pointers = match indexes.logs {
            Some(_) => logs::read_pointers(store, numbers.start..numbers.end + 1)?,
            None => BTreeMap::new(),
        };
        Ok(Self { indexes, sums, pointers, pending: 0 })
    }

    /// Takes a sound body.
    pub fn add_transactions(&mut self, number: u64, body: &[u8]) {
        self.pending = 0;
        if self.indexes.transactions.contains(&number) && !self.sums.blocks.contains(number) {
            self.pending = transactions::sum_of_block(number, body);
        }
    }

    /// Takes the number of topics of each log in the same block's sound receipts.
    pub fn add_logs(&mut self, number: u64, topic_counts: &[u8]) {
        if self.sums.blocks.contains(number) {
            return;
        }
        self.sums.blocks.insert(number);
        if self.pending != 0 {
            let group = self.sums.transactions.entry(transactions::group_of(number)).or_default();
            add(group, self.pending);
        }
        if let Some(logs) = self.indexes.logs.as_ref().filter(|logs| logs.blocks.contains(&number))
        {
            logs.add_block(number, topic_counts, &self.pointers, self.sums);
        }
    }
}
