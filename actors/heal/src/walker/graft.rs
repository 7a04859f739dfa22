//! Stores the nodes that ranges brought below their holes.

use alloy_primitives::map::{B256Set, HashSet};
use reknit_trie::{Content, Item, Kind};

use super::changes::Changes;
use super::state::Walker;
use crate::checkpoint::Event;
use crate::error::Error;
use crate::fetch::{FetchedRange, Verdict};
use crate::lists::Entry;
use crate::range::Subtree;
use crate::store::Held;

impl Walker {
    /// Adds the subtrees below the `filled` holes, whose own nodes are in the batch already.
    /// Returns their unresolved references.
    pub(super) fn graft(
        &mut self,
        ranges: Vec<FetchedRange>,
        mut filled: HashSet<Item>,
        changes: &mut Changes,
    ) -> Result<Vec<Entry>, Error> {
        let mut references = Vec::new();
        if ranges.is_empty() {
            return Ok(references);
        }
        let first_new = changes.batch.items.len();
        let batched = changes.batch.items.iter().filter(|(item, _)| item.kind == Kind::Node);
        let mut batched: B256Set = batched.map(|(item, _)| item.hash).collect();
        let node_count = ranges.iter().map(|range| range.result.node_count()).sum();
        batched.reserve(node_count);
        changes.batch.items.reserve(node_count);
        for FetchedRange { result, is_probe } in ranges {
            let mut verdict = Verdict::new(result.unreached, result.trie_bytes, is_probe);
            for subtree in result.subtrees {
                if !filled.remove(&subtree.nodes[0].0) {
                    continue;
                }
                references.extend(subtree.unresolved_refs.iter().copied().map(Entry::from));
                verdict.unresolved_refs.extend(&subtree.unresolved_refs);
                self.add_nodes(subtree, &mut batched, &mut verdict, changes)?;
            }
            self.verdicts.push(verdict);
        }
        let healed = (changes.batch.items.len() - first_new) as u64;
        self.counts.nodes_healed += healed;
        self.checkpoint.apply(Event::Healed(healed), &mut changes.batch)?;
        if !self.is_path_keyed() {
            self.queue_other_places(first_new, changes);
        }
        Ok(references)
    }

    /// The verdicts on the ranges that were stored since the last call.
    pub fn take_verdicts(&mut self) -> Vec<Verdict> {
        std::mem::take(&mut self.verdicts)
    }

    /// Writes those nodes of a subtree that the store lacks, except for its top node.
    fn add_nodes(
        &mut self,
        Subtree { mut nodes, accounts, .. }: Subtree,
        batched: &mut B256Set,
        verdict: &mut Verdict,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        let mut accounts = accounts.into_iter().filter(|index| *index > 0).peekable();
        for (index, (item, _)) in nodes.iter().enumerate().skip(1) {
            changes.shape.found(item);
            changes.shape.done(item, accounts.next_if_eq(&index).is_some());
        }
        verdict.nodes += nodes.len();
        nodes.remove(0);
        if !self.is_path_keyed() {
            nodes.retain(|(item, _)| batched.insert(item.hash));
        }
        let items: Vec<Item> = nodes.iter().map(|(item, _)| *item).collect();
        self.view().check_each(&items, |index, held| {
            let item = items[index];
            match held {
                Held::Sound(_) => {
                    self.counts.nodes_read += 1;
                    verdict.held += 1;
                    return Ok(());
                }
                Held::Corrupt => {
                    self.counts.corrupt += 1;
                    let fault = Event::HoleFound { item, is_corrupt: true };
                    self.checkpoint.apply(fault, &mut changes.batch)?;
                }
                Held::Missing => {}
            }
            changes.batch.items.push((item, std::mem::take(&mut nodes[index].1)));
            Ok(())
        })
    }

    /// Moves to the queue any other holes that have the hash of a new node. They no longer need
    /// fetching, but their children must be walked.
    fn queue_other_places(&mut self, first_new: usize, changes: &mut Changes) {
        let new_nodes = changes.batch.items[first_new..].iter();
        let contents: Vec<Content> = new_nodes.map(|(item, _)| item.content()).collect();
        let (lists, _) = self.checkpoint.walk_mut().active_mut();
        let resolved = self.window.resolve(lists, &mut changes.batch, &contents);
        changes.queued.extend(resolved.into_iter().map(|(entry, _)| entry));
    }
}
