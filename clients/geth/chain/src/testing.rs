//! A snapshot in memory, and seeded states under geth's keys.

use std::collections::BTreeMap;

use reknit_kv::{Cursor, Entry, KeyRange, Snapshot, StoreError};
use reknit_sweep::testing::{State, cursor_over};
use reknit_sweep::{Column, Scheme};
use reknit_trie::Account;

use crate::state_keys;

#[derive(Debug, Clone, Default)]
pub struct MemoryStore(pub BTreeMap<Vec<u8>, Vec<u8>>);

impl MemoryStore {
    pub fn range(&self, range: &KeyRange) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        let range = range.clone();
        self.0
            .range(range.from.clone()..)
            .take_while(move |(key, _)| range.contains(key))
            .map(|(key, value)| (key.as_slice(), value.as_slice()))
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

impl Snapshot for MemoryStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.0.get(key).cloned())
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        cursor_over(self.range(range))
    }
}

/// A seeded state as geth would store it.
pub fn snapshot_of(state: &State) -> MemoryStore {
    let mut snapshot = MemoryStore::default();
    for ((column, key), value) in &state.store.entries {
        let prefixed = [&[state_keys::prefix(*column)], key.as_slice()].concat();
        match column {
            Column::AccountNodes if state.store.scheme == Scheme::Hash => snapshot.put(key, value),
            Column::Accounts => {
                let account = Account::decode(value).expect("the state is sound");
                snapshot.put(prefixed, account.encode_slim());
            }
            _ => snapshot.put(prefixed, value),
        }
    }
    snapshot
}
