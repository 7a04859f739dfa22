//! Proves the newest items of the state history by rolling back through them.
//!
//! A reorg that is deeper than the journal makes geth do the same, and it stops for good if an item
//! does not lead to the root that it names.

use alloy_primitives::keccak256;
use alloy_primitives::map::{B256Map, Entry};
use reknit_chain::{History, OldAccount, Transition, old_values, state_keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, Overlay, Snapshot};
use reknit_trie::{
    Account, B256, Change, EMPTY_ROOT_HASH, Item, Nibbles, Part, for_each_part, update_trie,
};

use super::written_nodes::WrittenNodes;
use crate::files::{Files, scratch_for};

/// The depth of reorg for which geth keeps states ready.
pub const REORG_DEPTH: u64 = 128;

pub enum Rollback {
    Proved,
    /// It has ended at a damaged item or node, which other tasks report.
    Blocked,
    /// This item does not lead back to its parent.
    Wrong(u64),
}

/// Goes back through the last items, from the state on disk with the journal's `buffer` over it.
pub fn roll_back(
    files: &dyn Files,
    history: &History,
    buffer: &dyn Snapshot,
    cancel: &CancellationToken,
) -> Result<Rollback, Error> {
    let Some(mut root) = history.root else { return Ok(Rollback::Blocked) };
    let base = Overlay { store: files, changes: buffer };
    let mut trie = Trie { base, written: WrittenNodes::new(scratch_for(files)) };
    let mut reader = history.reader(0);
    for number in history.needed().rev().take(REORG_DEPTH as usize) {
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        let Some(parts) = reader.whole(number)? else { return Ok(Rollback::Blocked) };
        let Some((step, accounts)) = Transition::decode(parts[0]).zip(old_values(&parts)) else {
            return Ok(Rollback::Blocked);
        };
        if step.root != root {
            return Ok(Rollback::Blocked);
        }
        match trie.undo(step, &accounts)? {
            Undone::To(parent) if parent == step.parent => root = parent,
            Undone::Hole => return Ok(Rollback::Blocked),
            _ => return Ok(Rollback::Wrong(number)),
        }
    }
    Ok(Rollback::Proved)
}

/// The account nodes that one item's accounts have led through, by hash. Each is read and hashed
/// once, though it serves to find every storage root below it and then to update the trie.
type Opened = B256Map<Vec<u8>>;

enum Undone {
    To(B256),
    /// An account's old slots do not give its old storage root.
    Contradiction,
    Hole,
}

/// The newest state that has history, with older nodes over it.
struct Trie<'a> {
    base: Overlay<'a>,
    written: WrittenNodes,
}

impl Trie<'_> {
    fn undo(&mut self, step: Transition, accounts: &[OldAccount<'_>]) -> Result<Undone, Error> {
        let mut leaves: Vec<(Nibbles, Vec<u8>)> = Vec::new();
        let mut opened = Opened::default();
        for old in accounts {
            let owner = keccak256(old.address);
            let account = Account::decode_slim(old.value);
            if account.is_none() && !old.value.is_empty() {
                return Ok(Undone::Contradiction);
            }
            let Some(storage_root) = self.storage_root(step.root, owner, &mut opened)? else {
                return Ok(Undone::Hole);
            };
            let path_of = |slot: B256| {
                Nibbles::unpack(if step.version == 0 { slot } else { keccak256(slot) })
            };
            let slots = old.slots.iter().map(|(slot, value)| (path_of(*slot), *value));
            let top = Item::node(storage_root, Some(owner), Nibbles::new());
            let Some(old_root) = self.update(top, slots.collect(), Opened::default())? else {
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
        Ok(self.update(Item::root(step.root), changes, opened)?.map_or(Undone::Hole, Undone::To))
    }

    fn update(
        &mut self,
        top: Item,
        mut changes: Vec<Change<'_>>,
        mut opened: Opened,
    ) -> Result<Option<B256>, Error> {
        changes.sort_unstable();
        let mut written = Vec::new();
        let keep = &mut |item: Item, node: &[u8]| {
            written.push((state_keys::node(item.owner, &item.path), node.to_vec()));
            Ok(())
        };
        let read = &mut |item: &Item| match opened.remove(&item.hash) {
            Some(node) => Ok(Some(node)),
            None => self.node(item),
        };
        let root = update_trie(top, &changes, read, keep)?;
        written.iter().for_each(|(key, node)| self.written.insert(key, node));
        Ok(root)
    }

    fn node(&self, item: &Item) -> Result<Option<Vec<u8>>, Error> {
        let key = state_keys::node(item.owner, &item.path);
        let node = match self.written.get(&key)? {
            Some(node) => Some(node),
            None => self.base.get(&key)?,
        };
        Ok(node.filter(|node| keccak256(node) == item.hash))
    }

    /// None at a hole.
    fn storage_root(
        &self,
        root: B256,
        owner: B256,
        opened: &mut Opened,
    ) -> Result<Option<B256>, Error> {
        let path = Nibbles::unpack(owner);
        let mut storage_root = EMPTY_ROOT_HASH;
        let mut next = if root == EMPTY_ROOT_HASH { None } else { Some(Item::root(root)) };
        while let Some(item) = next.take() {
            let node = match opened.entry(item.hash) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let Some(node) = self.node(&item)? else { return Ok(None) };
                    place.insert(node)
                }
            };
            let decoded = for_each_part(item.path, node, |at, part| match part {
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
