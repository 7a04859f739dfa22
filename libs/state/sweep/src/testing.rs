//! Seeded states in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use alloy_primitives::keccak256;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_kv::{Cursor, Entry, KeyRange, StoreError};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Kind, TrieBuilder};

use crate::column::{Column, node_key};
use crate::reader::{Scheme, StateReader};

/// A column, and a key in it.
pub type Key = (Column, Vec<u8>);

pub fn account_key(account: B256) -> Key {
    (Column::Accounts, account.to_vec())
}

pub fn slot_key(account: B256, slot: B256) -> Key {
    (Column::Slots, [account.0, slot.0].concat())
}

pub fn code_key(hash: B256) -> Key {
    (Column::Codes, hash.to_vec())
}

/// A state with one map for all columns, and with full accounts in its flat state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryState {
    pub scheme: Scheme,
    pub entries: BTreeMap<Key, Vec<u8>>,
}

impl MemoryState {
    pub fn new(scheme: Scheme) -> Self {
        Self { scheme, entries: BTreeMap::new() }
    }

    pub fn key_of(&self, item: &Item) -> Key {
        match (item.kind, self.scheme) {
            (Kind::Code, _) => code_key(item.hash),
            (Kind::Node, Scheme::Path) => {
                (Column::of_nodes(item.owner), node_key(item.owner, &item.path))
            }
            (Kind::Node, Scheme::Hash) => (Column::AccountNodes, item.hash.to_vec()),
        }
    }

    pub fn range(&self, column: Column, range: KeyRange) -> impl Iterator<Item = Entry<'_>> {
        self.entries
            .range((column, range.from.clone())..)
            .take_while(move |(key, _)| key.0 == column && range.contains(&key.1))
            .map(|((_, key), value)| (key.as_slice(), value.as_slice()))
    }

    pub fn put(&mut self, key: Key, value: impl AsRef<[u8]>) {
        self.entries.insert(key, value.as_ref().into());
    }

    pub fn remove(&mut self, key: &Key) -> Vec<u8> {
        self.entries.remove(key).expect("the key is stored")
    }
}

impl StateReader for MemoryState {
    fn scheme(&self) -> Scheme {
        self.scheme
    }

    fn item(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.entries.get(&self.key_of(item)).filter(|value| !value.is_empty()).cloned())
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        cursor_over(self.range(column, range.clone()))
    }

    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>> {
        Account::decode(stored)
    }
}

/// A cursor that gives the entries of an iterator.
pub fn cursor_over<'a>(entries: impl Iterator<Item = Entry<'a>> + 'a) -> Box<dyn Cursor + 'a> {
    struct IterCursor<'a>(Box<dyn Iterator<Item = Entry<'a>> + 'a>);

    impl Cursor for IterCursor<'_> {
        fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
            Ok(self.0.next())
        }
    }
    Box::new(IterCursor(Box::new(entries.fuse())))
}

/// An account with no storage and no code, as a leaf holds it. No seeded state has it.
pub fn empty_account() -> Vec<u8> {
    Account::decode_slim(&[0xc4, 0x80, 0x80, 0x80, 0x80]).expect("it has four fields").encode()
}

/// A sound state, and a record of all that is in it.
#[derive(Debug, Clone)]
pub struct State {
    pub store: MemoryState,
    pub root: B256,
    pub nodes: Vec<Item>,
    /// Each account, with the hash of its code if it has any.
    pub accounts: BTreeMap<B256, Option<B256>>,
    /// Each account and slot.
    pub slots: Vec<(B256, B256)>,
}

impl State {
    /// Keys often share long prefixes, which makes extensions and inline nodes. The middle account
    /// has as many slots as there are accounts.
    pub fn generate(seed: u64, accounts: usize, scheme: Scheme) -> Self {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut state = Self {
            store: MemoryState::new(scheme),
            root: B256::ZERO,
            nodes: Vec::new(),
            accounts: BTreeMap::new(),
            slots: Vec::new(),
        };
        let mut leaves = Vec::new();
        for (index, key) in clustered_keys(rng, accounts).into_iter().enumerate() {
            let slots = match rng.random_range(0..4) {
                _ if index == accounts / 2 => accounts,
                0 => rng.random_range(1..12),
                _ => 0,
            };
            leaves.push((key, state.add_account(rng, key, slots)));
        }
        state.root = state.add_trie(None, &leaves);
        state
    }

    fn add_account(&mut self, rng: &mut ChaCha8Rng, key: B256, slots: usize) -> Vec<u8> {
        let mut leaves = Vec::new();
        for slot in clustered_keys(rng, slots) {
            let value = vec![rng.random_range(1..0x80)];
            self.store.put(slot_key(key, slot), &value);
            self.slots.push((key, slot));
            leaves.push((slot, value));
        }
        let slim = [0xc4, rng.random_range(1..0x80), rng.random_range(1..0x80), 0x80, 0x80];
        let mut account = Account::decode_slim(&slim).expect("it has four fields");
        account.storage_root = self.add_trie(Some(key), &leaves);
        if rng.random_ratio(1, 3) {
            let code = vec![0x60; 40 * rng.random_range(1..20)];
            account.code_hash = keccak256(&code);
            self.store.put(code_key(account.code_hash), code);
        }
        self.store.put(account_key(key), account.encode());
        let code_hash = if account.has_code() { Some(account.code_hash) } else { None };
        self.accounts.insert(key, code_hash);
        account.encode()
    }

    fn add_trie(&mut self, owner: Option<B256>, leaves: &[(B256, Vec<u8>)]) -> B256 {
        let sink = &mut |node: Item, value: &[u8]| {
            self.store.put(self.store.key_of(&node), value);
            self.nodes.push(node);
            Ok::<_, Infallible>(())
        };
        let mut trie = TrieBuilder::new(owner);
        for (key, value) in leaves {
            let Ok(()) = trie.add(*key, value, sink);
        }
        trie.finish(sink).unwrap_or(EMPTY_ROOT_HASH)
    }
}

/// Sorted and distinct. Some are the lowest or the highest key, or nearly so.
fn clustered_keys(rng: &mut ChaCha8Rng, count: usize) -> Vec<B256> {
    let mut keys = BTreeSet::new();
    let mut key = B256::ZERO;
    while keys.len() < count {
        let kept = if rng.random_ratio(1, 4) { rng.random_range(1..32) } else { 0 };
        match rng.random_range(0..40) {
            0 => key[kept..].fill(0),
            1 => key[kept..].fill(0xff),
            _ => rng.fill_bytes(&mut key[kept..]),
        }
        keys.insert(key);
    }
    keys.into_iter().collect()
}
