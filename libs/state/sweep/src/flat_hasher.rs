//! Builds the tries that flat entries stand for, to learn their hashes.

use std::convert::Infallible;

use reknit_kv::ReadError;
use reknit_trie::{B256, Batch, EMPTY_ROOT_HASH, Nibbles, Pending, Sink, TrieBuilder};

use crate::flat::FlatCursors;
use crate::reader::StateReader;

pub struct FlatHasher<'a, 'c> {
    flat: &'a mut FlatCursors<'c>,
    sink: &'a mut Sink<'a, Infallible>,
    batch: Batch,
    /// The storage tries that wait in the batch, each with the root that its account names.
    storage_tries: Vec<(Pending, B256)>,
    has_wrong_storage: bool,
    /// The entries that it has read.
    pub entries: u64,
}

impl<'a, 'c> FlatHasher<'a, 'c> {
    /// `sink` takes every node.
    pub fn new(flat: &'a mut FlatCursors<'c>, sink: &'a mut Sink<'a, Infallible>) -> Self {
        let (batch, storage_tries) = Default::default();
        Self { flat, sink, batch, storage_tries, has_wrong_storage: false, entries: 0 }
    }

    /// Hashes the flat accounts below `top`. `None` if an account and its slots disagree.
    pub fn hash_accounts(
        &mut self,
        state: &dyn StateReader,
        top: Nibbles,
    ) -> Result<Option<B256>, ReadError> {
        let mut trie = TrieBuilder::below(None, top);
        while let Some((key, stored)) = self.flat.accounts.next_if(|_| true)? {
            self.entries += 1;
            let key = B256::new(key);
            let Some(account) = state.decode_account(stored) else { return Ok(None) };
            let storage_root = account.storage_root;
            self.batch.add(&mut trie, key, &account.encode());
            if storage_root != EMPTY_ROOT_HASH {
                let pending = self.add_slots(key, Nibbles::new())?;
                self.storage_tries.push((pending, storage_root));
            }
            self.hash_if_full();
            if self.has_wrong_storage {
                return Ok(None);
            }
        }
        // A slot that is left over belongs to no storage trie. The cursor stopped at it.
        if self.flat.slots.next_if(|_| true)?.is_some() {
            return Ok(None);
        }
        let pending = self.batch.finish(trie);
        let hash = self.redeem(pending);
        Ok(if self.has_wrong_storage { None } else { Some(hash) })
    }

    pub fn hash_slots(&mut self, owner: B256, top: Nibbles) -> Result<B256, ReadError> {
        let pending = self.add_slots(owner, top)?;
        Ok(self.redeem(pending))
    }

    fn add_slots(&mut self, owner: B256, top: Nibbles) -> Result<Pending, ReadError> {
        let mut trie = TrieBuilder::below(Some(owner), top);
        while let Some((key, value)) = self.flat.slots.next_if(|key| key.starts_with(&owner.0))? {
            self.entries += 1;
            self.batch.add(&mut trie, B256::from_slice(&key[32..]), value);
            self.hash_if_full();
        }
        Ok(self.batch.finish(trie))
    }

    fn redeem(&mut self, pending: Pending) -> B256 {
        self.hash();
        self.batch.redeem(pending)
    }

    #[inline]
    fn hash_if_full(&mut self) {
        if self.batch.is_full() {
            self.hash();
        }
    }

    fn hash(&mut self) {
        let Ok(()) = self.batch.hash(self.sink);
        for (pending, expected) in self.storage_tries.drain(..) {
            self.has_wrong_storage |= self.batch.redeem(pending) != expected;
        }
    }
}
