//! A store in memory, and seeded states in it.

use std::collections::{BTreeMap, btree_map};
use std::convert::Infallible;
use std::ops::Bound;

use alloy_primitives::keccak256;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, KECCAK_EMPTY, TrieBuilder};

use crate::{Cursor, Entry, KeyRange, Scheme, Store, StoreError, keys};

#[derive(Debug, Clone, Default)]
pub struct MemoryStore(pub BTreeMap<Vec<u8>, Vec<u8>>);

impl MemoryStore {
    pub fn range(&self, range: &KeyRange) -> btree_map::Range<'_, Vec<u8>, Vec<u8>> {
        let end = match range.to.as_slice() {
            [] => Bound::Unbounded,
            to => Bound::Excluded(to),
        };
        self.0.range::<[u8], _>((Bound::Included(range.from.as_slice()), end))
    }

    pub fn size(&self, range: &KeyRange) -> u64 {
        self.range(range).map(|(key, value)| (key.len() + value.len()) as u64).sum()
    }

    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.insert(key.as_ref().into(), value.as_ref().into());
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Vec<u8> {
        self.0.remove(key.as_ref()).expect("the key is stored")
    }
}

impl Store for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.get(key).cloned())
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        Box::new(self.range(range))
    }
}

impl Cursor for btree_map::Range<'_, Vec<u8>, Vec<u8>> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        Ok(Iterator::next(self).map(|(key, value)| (key.as_slice(), value.as_slice())))
    }
}

/// A sound state, and a record of all that is in it.
#[derive(Debug, Clone)]
pub struct State {
    pub store: MemoryStore,
    pub scheme: Scheme,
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
            store: MemoryStore::default(),
            scheme,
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

    pub fn key_of(&self, node: &Item) -> Vec<u8> {
        match self.scheme {
            Scheme::Path => keys::node(node.owner, &node.path),
            Scheme::Hash => node.hash.to_vec(),
        }
    }

    fn add_account(&mut self, rng: &mut ChaCha8Rng, key: B256, slots: usize) -> Vec<u8> {
        let mut leaves = Vec::new();
        for slot in clustered_keys(rng, slots) {
            let value = vec![rng.random_range(1..0x80)];
            self.store.put(keys::flat_slot(key, slot), &value);
            self.slots.push((key, slot));
            leaves.push((slot, value));
        }
        let slim = [0xc4, rng.random_range(1..0x80), rng.random_range(1..0x80), 0x80, 0x80];
        let mut account = Account::decode_slim(&slim).expect("it has four fields");
        account.storage_root = self.add_trie(Some(key), &leaves);
        if rng.random_ratio(1, 3) {
            let code = vec![0x60; 40 * rng.random_range(1..20)];
            account.code_hash = keccak256(&code);
            self.store.put(keys::code(account.code_hash), code);
        }
        self.store.put(keys::flat_account(key), account.encode_slim());
        self.accounts.insert(key, Some(account.code_hash).filter(|hash| *hash != KECCAK_EMPTY));
        account.encode()
    }

    fn add_trie(&mut self, owner: Option<B256>, leaves: &[(B256, Vec<u8>)]) -> B256 {
        let sink = &mut |node: Item, value: &[u8]| {
            self.store.put(self.key_of(&node), value);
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
    let mut keys = std::collections::BTreeSet::new();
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
