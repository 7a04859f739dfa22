//! Proves the newest items of the state history by rolling back through them, in memory.
//!
//! A reorg that is deeper than the journal makes geth do the same, and it stops for good if an item
//! does not lead to the root that it names.

use alloy_primitives::keccak256;
use reknit_chain::{History, OldAccount, Transition, old_values, state_keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, Changes};
use reknit_trie::{
    Account, B256, Change, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part, update_trie,
};

use crate::files::Files;

/// The depth of reorg for which geth keeps states ready.
pub const REORG_DEPTH: u64 = 128;

/// The newest of the last items that does not lead back to its parent. `nodes` are those of
/// the journal's write buffer. It ends at a damaged item or node, which other tasks report.
pub fn first_wrong_item(
    files: &dyn Files,
    history: &History,
    nodes: Changes,
    cancel: &CancellationToken,
) -> Result<Option<u64>, Error> {
    let Some(mut root) = history.root else { return Ok(None) };
    let mut trie = Trie { files, nodes };
    let mut reader = history.reader(0);
    for number in history.needed().rev().take(REORG_DEPTH as usize) {
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        let Some(parts) = reader.whole(number)? else { break };
        let Some((step, accounts)) = Transition::decode(parts[0]).zip(old_values(&parts)) else {
            break;
        };
        if step.root != root {
            break;
        }
        match trie.undo(step, &accounts)? {
            Undone::To(parent) if parent == step.parent => root = parent,
            Undone::Hole => break,
            _ => return Ok(Some(number)),
        }
    }
    Ok(None)
}

enum Undone {
    To(B256),
    /// An account's old slots do not give its old storage root.
    Contradiction,
    Hole,
}

/// The trie on disk, with newer and older nodes over it.
struct Trie<'a> {
    files: &'a dyn Files,
    nodes: Changes,
}

impl Trie<'_> {
    fn undo(&mut self, step: Transition, accounts: &[OldAccount<'_>]) -> Result<Undone, Error> {
        let mut leaves: Vec<(Nibbles, Vec<u8>)> = Vec::new();
        for old in accounts {
            let owner = keccak256(old.address);
            let account = Account::decode_slim(old.value);
            if account.is_none() && !old.value.is_empty() {
                return Ok(Undone::Contradiction);
            }
            let Some(storage_root) = self.storage_root(step.root, owner)? else {
                return Ok(Undone::Hole);
            };
            let path_of = |slot: B256| {
                Nibbles::unpack(if step.version == 0 { slot } else { keccak256(slot) })
            };
            let slots = old.slots.iter().map(|(slot, value)| (path_of(*slot), *value));
            let top = Item::node(storage_root, Some(owner), Nibbles::new());
            let Some(old_root) = self.update(top, slots.collect())? else {
                return Ok(Undone::Hole);
            };
            if old_root != account.map_or(EMPTY_ROOT_HASH, |account| account.storage_root) {
                return Ok(Undone::Contradiction);
            }
            leaves.push((
                Nibbles::unpack(owner),
                account.map(|own| own.encode()).unwrap_or_default(),
            ));
        }
        let changes = leaves.iter().map(|(path, value)| (*path, &value[..])).collect();
        Ok(self.update(Item::root(step.root), changes)?.map_or(Undone::Hole, Undone::To))
    }

    fn update(&mut self, top: Item, mut changes: Vec<Change<'_>>) -> Result<Option<B256>, Error> {
        changes.sort_unstable();
        let mut written = Changes::new();
        let keep = &mut |item: Item, node: &[u8]| {
            written.insert(state_keys::node(item.owner, &item.path), node.to_vec());
            Ok(())
        };
        let root = update_trie(top, &changes, &mut |item| self.node(item), keep)?;
        self.nodes.extend(written);
        Ok(root)
    }

    fn node(&self, item: &Item) -> Result<Option<Vec<u8>>, Error> {
        let key = state_keys::node(item.owner, &item.path);
        let node = match self.nodes.get(&key) {
            Some(node) => Some(node.clone()),
            None => self.files.get(&key)?,
        };
        Ok(node.filter(|node| keccak256(node) == item.hash))
    }

    /// None at a hole.
    fn storage_root(&self, root: B256, owner: B256) -> Result<Option<B256>, Error> {
        let path = Nibbles::unpack(owner);
        let mut storage_root = EMPTY_ROOT_HASH;
        let mut next = if root == EMPTY_ROOT_HASH { None } else { Some(Item::root(root)) };
        while let Some(item) = next.take() {
            let Some(node) = self.node(&item)? else { return Ok(None) };
            let decoded = for_each_part(item.path, &node, |at, part| match part {
                Part::Child(hash) if path.starts_with(&at) => {
                    next = Some(Item::node(hash, None, at))
                }
                Part::Leaf(leaf) if at == path => {
                    storage_root =
                        Account::decode(leaf).map_or(EMPTY_ROOT_HASH, |own| own.storage_root);
                }
                _ => {}
            });
            if decoded.is_err() {
                return Ok(None);
            }
        }
        Ok(Some(storage_root))
    }
}
