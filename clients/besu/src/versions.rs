//! All that a Bonsai database still has of any state, as a source for a repair.

use std::sync::{Arc, OnceLock};

use alloy_primitives::map::{B256Map, B256Set};
use alloy_primitives::{B256, keccak256};
use reknit_driver::Error;
use reknit_ethereum::{MendableState, StateKeys};
use reknit_kv::{Cursor, KeyRange, StoreError};
use reknit_mend::RecoverySource;
use reknit_sweep::{Column, StateReader};
use reknit_trie::{Item, Kind};

use crate::bonsai::{Bonsai, is_in_column, slot_as_leaf};
use crate::files::{Family, Files, as_hash};
use crate::roll::KEPT_LOGS;
use crate::trie_log;

/// Each takes about 100 bytes of memory.
const MAX_CODE_OWNERS: usize = 500_000;
/// What is kept of the trie logs, from the newest back.
const MAX_LOGGED_BYTES: usize = 48 << 20;
const LOGGED_VALUE_OVERHEAD: usize = 100;

/// Every value in any of its files, also one that was replaced or deleted since.
pub struct Versions {
    bonsai: Bonsai,
    /// Where code is keyed by account: an account that has each code.
    code_owners: OnceLock<B256Map<B256>>,
}

impl Versions {
    pub fn new(bonsai: Bonsai) -> Self {
        Self { bonsai, code_owners: OnceLock::new() }
    }

    fn find(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let key = StateKeys::item(&self.bonsai, item);
        Ok(self
            .bonsai
            .files
            .database
            .find_version(&key, &mut |value| keccak256(value) == item.hash)?)
    }

    fn list_code_owners(&self) -> B256Map<B256> {
        let mut owners = B256Map::default();
        let listed = self.bonsai.files.scan(Family::Code, &KeyRange::ALL, &mut |key, code| {
            owners.extend(as_hash(key).map(|owner| (keccak256(code), owner)));
            owners.len() < MAX_CODE_OWNERS
        });
        // The check has read these keys, and has reported whatever kept it from that.
        listed.ok();
        owners
    }
}

impl RecoverySource for Versions {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let found = self.find(item)?;
        if found.is_none() && item.kind == Kind::Code && self.bonsai.has_code_by_account() {
            let owner = self.code_owners.get_or_init(|| self.list_code_owners()).get(&item.hash);
            return owner.map_or(Ok(None), |owner| self.find(&Item::code(item.hash, *owner)));
        }
        Ok(found)
    }

    fn entries(
        &self,
        column: Column,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let (KeyRange { from, to }, mut leaf) = (self.bonsai.range(column, range), Vec::new());
        Ok(self.bonsai.files.database.for_each_version(&from, &to, &mut |key, value| {
            if column == Column::Slots {
                slot_as_leaf(value, &mut leaf);
                return visit(&key[1..], &leaf);
            }
            !is_in_column(column, &key[1..]) || visit(&key[1..], value)
        })?)
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Option<Box<dyn Cursor + 'a>> {
        Some(self.bonsai.cursor(column, range))
    }

    fn size(&self, column: Column, range: &KeyRange) -> u64 {
        self.bonsai.size(column, range)
    }
}

impl MendableState for Bonsai {
    fn keys(&self) -> &dyn StateKeys {
        self
    }

    fn versions(&self) -> Arc<dyn RecoverySource> {
        Arc::new(Versions::new(self.clone()))
    }
}

/// The accounts, slots and code in the newest trie logs.
#[derive(Default)]
pub struct LoggedValues {
    /// In key order. Of one key's values, the newest comes first.
    leaves: Vec<(Column, Vec<u8>, Vec<u8>)>,
    codes: B256Map<Vec<u8>>,
}

impl LoggedValues {
    /// Those of each of `blocks`, and of the blocks before them.
    pub fn read(files: &Files, blocks: impl Iterator<Item = B256>) -> Result<Self, Error> {
        let (mut values, mut bytes, mut seen) = (Self::default(), 0, B256Set::default());
        for mut block in blocks {
            while bytes < MAX_LOGGED_BYTES
                && seen.len() < 2 * KEPT_LOGS as usize
                && seen.insert(block)
            {
                let stored = files.get(Family::TrieLogs, block.as_slice())?.unwrap_or_default();
                let count = values.leaves.len();
                trie_log::decode(&stored, block)
                    .iter()
                    .flatten()
                    .for_each(|changes| values.add(changes));
                bytes += stored.len() + (values.leaves.len() - count) * LOGGED_VALUE_OVERHEAD;
                let Some(header) = files.header(block)? else { break };
                block = header.parent;
            }
        }
        values.leaves.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        values.leaves.dedup();
        Ok(values)
    }

    fn add(&mut self, changes: &trie_log::Changes<'_>) {
        let mut add_leaf = |column, key: Vec<u8>, change: &trie_log::Change<'_>| {
            let present = change.iter().rev().filter(|value| !value.is_empty());
            self.leaves.extend(present.map(|value| (column, key.clone(), value.to_vec())));
        };
        changes
            .account
            .iter()
            .for_each(|change| add_leaf(Column::Accounts, changes.key.to_vec(), change));
        for (slot, change) in &changes.slots {
            add_leaf(Column::Slots, [changes.key, *slot].concat(), change);
        }
        self.codes
            .extend(changes.code.iter().flatten().map(|code| (keccak256(code), code.to_vec())));
    }
}

impl RecoverySource for LoggedValues {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.codes.get(&item.hash).cloned())
    }

    fn entries(
        &self,
        column: Column,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        let first =
            self.leaves.partition_point(|(own, key, _)| (*own, key) < (column, &range.from));
        let is_within =
            |(own, key, _): &&(Column, Vec<u8>, Vec<u8>)| *own == column && range.contains(key);
        self.leaves[first..].iter().take_while(is_within).all(|(_, key, value)| visit(key, value));
        Ok(())
    }
}
