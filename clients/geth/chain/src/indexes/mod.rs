//! Proves geth's indexes from the blocks and the history that they are derived from.
//!
//! geth trusts an index, so a lost entry is a transaction or a log that it denies having. Looking up
//! each entry would take a random read. Instead the pass over the blocks sums up what the index
//! should hold, the pass over the keys sums up what it does hold, and the sums must agree.

mod downloads;
mod history;
mod logs;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use reknit_freezer::Numbers;
use reknit_sweep::{Error, Store, StoreError};
use serde::{Deserialize, Serialize};

use self::history::HistoryIndex;
use self::logs::LogIndex;
use crate::chain::Chain;
use crate::history::History;
use crate::history_item::HistoryKind;

/// What geth derives from other data, and builds again once its marker is reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Index {
    /// Transactions by their hashes.
    Transactions,
    /// The index of logs.
    Logs,
    /// The index of an archive node's state history.
    History,
    /// The index of an archive node's history of trie nodes.
    TrieNodeHistory,
    /// The flat state, where there is no trie to mend it from.
    FlatState,
    /// The headers that a sync has downloaded and not yet imported.
    Downloads,
}

impl Index {
    /// The key of its marker, and the value that resets it. An empty one deletes the marker.
    pub fn reset(self) -> (&'static [u8], &'static [u8]) {
        // Without its marker, geth would add to the old index of a history. One that it cannot
        // decode makes it clear that index first.
        const UNDECODABLE: &[u8] = &[0];
        match self {
            Self::Transactions => (b"TransactionIndexTail", &[]),
            Self::Logs => (b"fm-R", &[]),
            Self::History => (b"LastStateHistoryIndex", UNDECODABLE),
            Self::TrieNodeHistory => (b"LastTrienodeHistoryIndex", UNDECODABLE),
            Self::FlatState => (crate::keys::FLAT_ROOT, &[]),
            Self::Downloads => (b"SkeletonSyncStatus", &[]),
        }
    }

    /// The index of a history.
    pub fn of_history(kind: HistoryKind) -> Self {
        match kind {
            HistoryKind::State => Self::History,
            HistoryKind::TrieNode => Self::TrieNodeHistory,
        }
    }

    fn marker(self, store: &dyn Store) -> Result<Option<Vec<u8>>, StoreError> {
        store.get(self.reset().0)
    }
}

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

/// What an index should hold, less what it does hold. The order of adding changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexSums {
    /// For each group of blocks, since entries of abandoned blocks may stay, and are no damage.
    transactions: BTreeMap<u64, u64>,
    logs: u64,
    /// Entries for the state history's items.
    history_entries: u64,
    /// For each history, the blocks of its index as their lists describe them.
    history_lists: BTreeMap<HistoryKind, u64>,
    downloaded_headers: u64,
    /// The indexes with an entry that is wrong by itself.
    broken: BTreeSet<Index>,
    /// The blocks that are in these sums.
    pub blocks: Numbers,
    /// The items of the state history that are in these sums.
    pub items: Numbers,
}

impl IndexSums {
    /// Sums to which nothing is added for the blocks and items that `known` has.
    pub fn besides(known: &Self) -> Self {
        Self { blocks: known.blocks.clone(), items: known.items.clone(), ..Self::default() }
    }

    /// Adds what another pass has found.
    pub fn merge(&mut self, other: &Self) {
        for (group, sum) in &other.transactions {
            add(self.transactions.entry(*group).or_default(), *sum);
        }
        self.transactions.retain(|_, sum| *sum != 0);
        add(&mut self.logs, other.logs);
        add(&mut self.history_entries, other.history_entries);
        for (kind, sum) in &other.history_lists {
            add(self.history_lists.entry(*kind).or_default(), *sum);
        }
        self.downloaded_headers += other.downloaded_headers;
        self.broken.extend(&other.broken);
        self.blocks.merge(&other.blocks);
        self.items.merge(&other.items);
    }
}

fn add(sum: &mut u64, term: u64) {
    *sum = sum.wrapping_add(term);
}

fn subtract(sum: &mut u64, term: u64) {
    *sum = sum.wrapping_sub(term);
}

/// Spreads a number over all bits, so that different sets of numbers have different sums.
fn spread(number: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&number.to_le_bytes())
}

impl Indexes {
    /// Reads the markers. One that is absent or undecodable claims nothing, and geth starts afresh.
    pub fn inspect(
        store: &dyn Store,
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
        store: &dyn Store,
        chain: &Chain,
        sums: &IndexSums,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<BTreeSet<Index>, Error> {
        let mut damaged = BTreeSet::new();
        if transactions::lacks_any(store, chain, &self.transactions, sums, is_cancelled)? {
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
        store: &dyn Store,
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
