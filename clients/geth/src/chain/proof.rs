//! Proves each write in the journal from the root of its layer.
//!
//! The journal has no checksum, and geth takes any that decodes. One flipped bit in it becomes a
//! wrong state.

use std::collections::HashSet;

use alloy_primitives::keccak256;
use reknit_chain::{state_id, state_keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, Changes};
use reknit_sweep::{Fault, judge_code};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part};

use crate::files::{Files, code_of};
use crate::inspect::trie_journal::{Outline, TrieJournal};

/// The index of the first layer with a value that its roots contradict. `record` takes each code
/// that an account of a sound layer has, and the database lacks.
pub fn first_wrong_layer(
    files: &dyn Files,
    (journal, outline): (&TrieJournal, &Outline),
    disk: B256,
    cancel: &CancellationToken,
    record: &mut dyn FnMut(Fault),
) -> Result<Option<usize>, Error> {
    let buffer_id = outline.layers.first().map(|buffer| state_id(files, buffer.root));
    if outline.id > 0 && buffer_id.transpose()?.flatten().is_some_and(|id| id != outline.id) {
        return Ok(Some(0));
    }
    let mut all = Changes::new();
    let mut previous_root = disk;
    let mut judged_codes = HashSet::new();
    for (index, layer) in outline.layers.iter().enumerate() {
        // In the order of a map, each key shares most of its way with the one before.
        let (mut new, mut old) = (Changes::new(), Changes::new());
        journal.layer_changes(
            outline,
            index,
            &mut |key, value| _ = new.insert(key, value.to_vec()),
            &mut |key, value| _ = old.insert(key, value.to_vec()),
        );
        if !new.contains_key(&[state_keys::ACCOUNT_NODE][..]) && layer.root != previous_root {
            return Ok(Some(index));
        }
        // The old values become state history. geth records no old node for some that it rewrites.
        old.retain(|key, value| !is_node(key) || !value.is_empty());
        if !Prover::new(files, &all, previous_root).accepts_all(old.iter(), cancel)? {
            return Ok(Some(index));
        }
        let written: Vec<Vec<u8>> = new.keys().cloned().collect();
        all.extend(new);
        let values = written.iter().map(|key| (key, &all[key]));
        if !Prover::new(files, &all, layer.root).accepts_all(values.clone(), cancel)? {
            return Ok(Some(index));
        }
        for (key, value) in values.filter(|(key, _)| key[0] == state_keys::FLAT_ACCOUNT) {
            if let Some(contract) = Account::decode_slim(value).filter(Account::has_code)
                && judged_codes.insert(contract.code_hash)
                && let Some(defect) = judge_code(&code_of(files), contract.code_hash)?
            {
                let account = Some(B256::from_slice(&key[1..]));
                record(Fault::Code { defect, hash: contract.code_hash, account });
            }
        }
        previous_root = layer.root;
    }
    Ok(None)
}

fn is_node(key: &[u8]) -> bool {
    [state_keys::ACCOUNT_NODE, state_keys::STORAGE_NODE].contains(&key[0])
}

/// What a state has at a path.
enum Found {
    Node(B256),
    Leaf(Vec<u8>),
    Nothing,
    /// The way there ends at a wrong node of the journal's.
    Contradiction,
    /// It ends at a hole on disk, which the check of the state reports.
    Hole,
}

struct Prover<'a> {
    files: &'a dyn Files,
    changes: &'a Changes,
    root: B256,
    /// The proved nodes on the last way down the account trie, and down a storage trie.
    ways: [Vec<(Item, Vec<u8>)>; 2],
}

impl<'a> Prover<'a> {
    fn new(files: &'a dyn Files, changes: &'a Changes, root: B256) -> Self {
        Self { files, changes, root, ways: Default::default() }
    }

    fn accepts_all<'v>(
        &mut self,
        values: impl Iterator<Item = (&'v Vec<u8>, &'v Vec<u8>)>,
        cancel: &CancellationToken,
    ) -> Result<bool, Error> {
        for (key, value) in values {
            if cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            if !self.accepts(key, value)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// An empty value is a deletion.
    fn accepts(&mut self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        let is_node = is_node(key);
        let (owner, rest) = match key[0] {
            state_keys::ACCOUNT_NODE | state_keys::FLAT_ACCOUNT => (None, &key[1..]),
            _ => (Some(B256::from_slice(&key[1..33])), &key[33..]),
        };
        let path = if is_node { Nibbles::from_nibbles(rest) } else { Nibbles::unpack(rest) };
        Ok(match self.find(owner, path, is_node)? {
            Found::Node(hash) => keccak256(value) == hash,
            Found::Hole => true,
            Found::Contradiction => false,
            Found::Nothing => value.is_empty(),
            Found::Leaf(leaf) if owner.is_some() => leaf == value,
            Found::Leaf(leaf) => Account::decode(&leaf) == Account::decode_slim(value),
        })
    }

    fn find(&mut self, owner: Option<B256>, path: Nibbles, is_node: bool) -> Result<Found, Error> {
        let root = match owner {
            None => self.root,
            Some(owner) => match self.find(None, Nibbles::unpack(owner), false)? {
                Found::Leaf(leaf) => {
                    Account::decode(&leaf).map_or(EMPTY_ROOT_HASH, |own| own.storage_root)
                }
                other => return Ok(other),
            },
        };
        if root == EMPTY_ROOT_HASH {
            return Ok(Found::Nothing);
        }
        let way = &mut self.ways[usize::from(owner.is_some())];
        way.retain(|(item, _)| item.owner == owner && path.starts_with(&item.path));
        let mut next =
            if way.is_empty() { Some(Item::node(root, owner, Nibbles::new())) } else { None };
        loop {
            if let Some(item) = next.take() {
                let key = state_keys::node(owner, &item.path);
                let (node, failure) = match self.changes.get(&key) {
                    Some(node) => (node.clone(), Found::Contradiction),
                    None => (self.files.get(&key)?.unwrap_or_default(), Found::Hole),
                };
                if keccak256(&node) != item.hash {
                    return Ok(failure);
                }
                way.push((item, node));
            }
            let (item, node) = &way[way.len() - 1];
            if is_node && item.path == path {
                return Ok(Found::Node(item.hash));
            }
            let mut found = Found::Nothing;
            let decoded = for_each_part(item.path, node, |at, part| match part {
                Part::Child(hash) if path.starts_with(&at) => {
                    next = Some(Item::node(hash, owner, at))
                }
                Part::Leaf(leaf) if at == path && !is_node => found = Found::Leaf(leaf.to_vec()),
                _ => {}
            });
            if next.is_none() {
                return Ok(if decoded.is_ok() { found } else { Found::Hole });
            }
        }
    }
}
