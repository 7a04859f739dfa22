//! Proves each write in the journal from the root of its layer.
//!
//! The journal has no checksum, and geth takes any that decodes. One flipped bit in it becomes a
//! wrong state.

use alloy_primitives::keccak256;
use reknit_sweep::{Changes, keys};
use reknit_trie::{Account, B256, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part};

use crate::error::Error;
use crate::files::Files;
use crate::survey::records::Records;
use crate::survey::trie_journal::{Outline, TrieJournal};

/// The index of the first layer with a write that its root contradicts.
pub fn first_wrong_layer(
    files: &dyn Files,
    outline: &Outline,
    disk: B256,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<Option<usize>, Error> {
    let journal = TrieJournal::read(files)?;
    let buffer_id = outline.layers.first().map(|buffer| Records(files).state_id(buffer.root));
    if outline.id > 0 && buffer_id.transpose()?.flatten().is_some_and(|id| id != outline.id) {
        return Ok(Some(0));
    }
    let mut all = Changes::new();
    let mut previous_root = disk;
    for (index, layer) in outline.layers.iter().enumerate() {
        let mut written = Vec::new();
        journal.layer_changes(outline, index, &mut |key, value| {
            all.insert(key.clone(), value.to_vec());
            written.push(key);
        });
        // In this order, each key shares most of its way with the one before.
        written.sort_unstable();
        let has_root_node = written.first().is_some_and(|key| *key == [keys::ACCOUNT_NODE]);
        if !has_root_node && layer.root != previous_root {
            return Ok(Some(index));
        }
        let mut prover =
            Prover { files, changes: &all, root: layer.root, ways: Default::default() };
        for key in &written {
            if is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            if !prover.accepts(key, &all[key])? {
                return Ok(Some(index));
            }
        }
        previous_root = layer.root;
    }
    Ok(None)
}

/// What a state has at a path.
enum Found {
    Node,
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

impl Prover<'_> {
    /// An empty value is a deletion.
    fn accepts(&mut self, key: &[u8], value: &[u8]) -> Result<bool, Error> {
        let is_node = [keys::ACCOUNT_NODE, keys::STORAGE_NODE].contains(&key[0]);
        let (owner, rest) = match key[0] {
            keys::ACCOUNT_NODE | keys::FLAT_ACCOUNT => (None, &key[1..]),
            _ => (Some(B256::from_slice(&key[1..33])), &key[33..]),
        };
        let path = if is_node { Nibbles::from_nibbles(rest) } else { Nibbles::unpack(rest) };
        Ok(match self.find(owner, path, is_node)? {
            Found::Node | Found::Hole => true,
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
        let mut next = way.is_empty().then(|| Item::node(root, owner, Nibbles::new()));
        loop {
            if let Some(item) = next.take() {
                let key = keys::node(owner, &item.path);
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
                return Ok(Found::Node);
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
