//! Changes some leaves of a trie, reading only the nodes on the way to them.

use alloy_primitives::B256;
use alloy_trie::{EMPTY_ROOT_HASH, Nibbles};

use crate::builder::{Sink, TrieBuilder};
use crate::item::Item;
use crate::node::{Part, for_each_part};

/// A leaf's key and its new value. An empty value deletes it.
pub type Change<'a> = (Nibbles, &'a [u8]);

/// Gives the node with an item's hash, or None if it is lost.
pub type ReadNode<'a, E> = dyn FnMut(&Item) -> Result<Option<Vec<u8>>, E> + 'a;

/// Gives the root that `changes` lead to from `root`, and `sink` the new nodes. None if a node on
/// the way is lost. The changes must be in order, with one for each key.
pub fn update_trie<E>(
    root: Item,
    changes: &[Change<'_>],
    read: &mut ReadNode<'_, E>,
    sink: &mut Sink<'_, E>,
) -> Result<Option<B256>, E> {
    if changes.is_empty() {
        return Ok(Some(root.hash));
    }
    let mut update = Update { builder: TrieBuilder::new(root.owner), changes, read, sink };
    if root.hash != EMPTY_ROOT_HASH && !update.open(&root)? {
        return Ok(None);
    }
    update.insert_while(|_| true)?;
    update.builder.finish(update.sink).map(Some)
}

struct Update<'a, 'r, 's, E> {
    builder: TrieBuilder,
    /// Those that the builder has not had yet.
    changes: &'a [Change<'a>],
    read: &'a mut ReadNode<'r, E>,
    sink: &'a mut Sink<'s, E>,
}

impl<E> Update<'_, '_, '_, E> {
    /// Gives the builder all below a node. False if a node is lost.
    fn open(&mut self, node: &Item) -> Result<bool, E> {
        let Some(value) = (self.read)(node)? else { return Ok(false) };
        let mut parts = Vec::new();
        if for_each_part(node.path, &value, |path, part| parts.push((path, part))).is_err() {
            return Ok(false);
        }
        let changes = self.changes;
        let is_changed = |path: &Nibbles| {
            let first = changes.partition_point(|(key, _)| key < path);
            changes.get(first).is_some_and(|(key, _)| key.starts_with(path))
        };
        // If one child is left alone, it may merge with the path above it, and must be opened too.
        let untouched = parts.iter().filter(|(path, _)| !is_changed(path)).count();
        let may_merge = untouched == 1 && parts.len() > 1;
        for (path, part) in parts {
            self.insert_while(|key| *key < path)?;
            match part {
                Part::Leaf(_) if is_changed(&path) => {}
                Part::Child(hash) if is_changed(&path) || may_merge => {
                    if !self.open(&Item::node(hash, node.owner, path))? {
                        return Ok(false);
                    }
                }
                _ => self.builder.add_part(path, part, self.sink)?,
            }
        }
        Ok(true)
    }

    fn insert_while(&mut self, is_due: impl Fn(&Nibbles) -> bool) -> Result<(), E> {
        while let Some(((key, value), rest)) = self.changes.split_first()
            && is_due(key)
        {
            if !value.is_empty() {
                self.builder.add_part(*key, Part::Leaf(value), self.sink)?;
            }
            self.changes = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashMap};
    use std::convert::Infallible;

    use alloy_primitives::keccak256;

    use super::*;

    fn build(leaves: &BTreeMap<B256, Vec<u8>>, nodes: &mut HashMap<B256, Vec<u8>>) -> B256 {
        let sink = &mut |item: Item, node: &[u8]| {
            nodes.insert(item.hash, node.to_vec());
            Ok::<_, Infallible>(())
        };
        let mut builder = TrieBuilder::new(None);
        leaves.iter().for_each(|(key, value)| builder.add(*key, value, sink).unwrap());
        builder.finish(sink).unwrap()
    }

    #[test]
    fn an_update_gives_the_root_of_the_changed_leaves() {
        for seed in 0..400_u32 {
            let draw = |index: u32| keccak256([seed.to_le_bytes(), index.to_le_bytes()].concat());
            // Few values for each byte make for extensions and small nodes.
            let key = |index: u32| {
                B256::from(draw(index % 40).map(|byte| byte & [0x11, 0x01][seed as usize % 2]))
            };
            let value = |index: u32| draw(index)[..1 + 31 * (index as usize % 2)].to_vec();
            let mut leaves: BTreeMap<_, _> =
                (0..seed % 30).map(|index| (key(index), value(index))).collect();
            let mut nodes = HashMap::new();
            let root = build(&leaves, &mut nodes);

            let change = |index: u32| {
                let is_deletion = draw(index)[1] % 3 > 0;
                (key(draw(index)[0].into()), if is_deletion { Vec::new() } else { value(index) })
            };
            let changes: BTreeMap<_, _> = (100..101 + seed % 23).map(change).collect();
            leaves.extend(changes.clone());
            leaves.retain(|_, value| !value.is_empty());
            let changes: Vec<Change<'_>> =
                changes.iter().map(|(key, value)| (Nibbles::unpack(key), &value[..])).collect();
            let read = &mut |item: &Item| Ok::<_, Infallible>(nodes.get(&item.hash).cloned());
            let updated = update_trie(Item::root(root), &changes, read, &mut |_, _| Ok(()));
            assert_eq!(updated.unwrap(), Some(build(&leaves, &mut HashMap::new())), "seed {seed}");
        }
    }
}
