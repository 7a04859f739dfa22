//! Turns what readers and fetchers brought into one commit.

use std::sync::Arc;

use alloy_primitives::map::HashSet;
use reknit_trie::{Content, Item, Kind};

use super::changes::Changes;
use super::state::Walker;
use crate::checkpoint::Event;
use crate::error::Error;
use crate::fetch::FetchedRange;
use crate::lists::{Blocks, Entry, List};
use crate::scan::{Chunk, Scan, expand};

/// What happened since the last step.
#[derive(Default)]
pub(crate) struct Input {
    pub scans: Vec<(Arc<Chunk>, Scan)>,
    /// Values that match their hashes.
    pub fetched: Vec<(Item, Vec<u8>)>,
    pub ranges: Vec<FetchedRange>,
    /// Holes that no peer has now, and that should make room for others.
    pub shelved: Vec<Content>,
    pub fault_reported: bool,
}

impl Input {
    /// Whether it may lead to new work.
    pub fn has_news(&self) -> bool {
        let has_values = !self.fetched.is_empty() || !self.ranges.is_empty();
        has_values || !self.scans.is_empty() || self.fault_reported
    }

    /// Takes all but the ranges that follow the first `range_bytes` of them.
    pub fn take(&mut self, range_bytes: usize) -> Self {
        let mut bytes = 0;
        let reaches_limit = |range: &FetchedRange| {
            bytes += range.result.node_bytes;
            bytes >= range_bytes
        };
        let last = self.ranges.iter().position(reaches_limit);
        let ranges = last.map(|last| self.ranges.split_off(last + 1)).unwrap_or_default();
        std::mem::replace(self, Self { ranges, ..Self::default() })
    }
}

impl Walker {
    pub(super) fn absorb(&mut self, input: Input) -> Result<(), Error> {
        if input.has_news() {
            let mut changes = Changes::default();
            if input.fault_reported {
                self.checkpoint.apply(Event::FaultReported, &mut changes.batch)?;
            }
            for (chunk, scan) in input.scans {
                self.absorb_scan(&chunk, scan, &mut changes)?;
            }
            self.absorb_fetched(input.fetched, input.ranges, &mut changes)?;
            self.commit(changes)?;
        }
        self.window.shelve(&input.shelved);
        Ok(())
    }

    fn absorb_scan(
        &mut self,
        chunk: &Chunk,
        scan: Scan,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        let (read, unread) = chunk.records.split_at(scan.records_read);
        self.queue.settle(read, unread.to_vec());
        self.counts.nodes_read += scan.nodes_read;
        changes.shape.merge(&scan.shape);

        let admitted = self.admit_all(scan.skippable, changes);
        let next_level = chunk.records[0].level.saturating_add(1);
        let (lists, _) = self.checkpoint.walk_mut().active_mut();
        for record in read {
            lists.remove(&mut changes.batch, &record.receipt);
        }
        for block in scan.children.finish().chain(admitted.finish()) {
            lists.append(&mut changes.batch, List::Queue, next_level, block);
        }
        if self.is_staging() {
            changes.staged.extend(scan.compared.into_iter().map(Entry::from));
        }
        if let Some(hole) = scan.unreadable_base {
            self.checkpoint.apply(Event::BaseUnreadable(hole), &mut changes.batch)?;
        }
        for (entry, held) in self.replace_stale_holes(scan.holes, changes)? {
            self.add_hole(entry, held, changes)?;
        }
        Ok(())
    }

    fn admit_all(&mut self, items: Vec<Item>, changes: &mut Changes) -> Blocks {
        let mut admitted = Blocks::new(self.block_len());
        for item in items {
            if !self.admit(item.into(), changes) {
                continue;
            }
            admitted.push(&item.into());
            let (_, estimate) = self.checkpoint.walk_mut().active_mut();
            if item.kind == Kind::Node && estimate.wants_tries(self.new_tries.len()) {
                self.new_tries.push(item);
            }
        }
        admitted
    }

    fn absorb_fetched(
        &mut self,
        mut fetched: Vec<(Item, Vec<u8>)>,
        ranges: Vec<FetchedRange>,
        changes: &mut Changes,
    ) -> Result<(), Error> {
        // A subtree's top is a fetched value like any other. The rest belongs to one place only.
        let mut tops = HashSet::<Item>::default();
        for subtree in ranges.iter().flat_map(|ranged| &ranged.result.subtrees) {
            tops.insert(subtree.nodes[0].0);
            fetched.push(subtree.nodes[0].clone());
        }
        let mut filled = HashSet::default();
        let contents: Vec<Content> = fetched.iter().map(|(item, _)| item.content()).collect();
        let (lists, _) = self.checkpoint.walk_mut().active_mut();
        let resolved = self.window.resolve(lists, &mut changes.batch, &contents);

        let store = self.view();
        let is_path_keyed = self.is_path_keyed();
        let is_staging = self.is_staging();
        let mut children = Vec::new();
        let mut is_used = vec![false; fetched.len()];
        for (entry, index) in resolved {
            let (_, value) = &fetched[index];
            let has_subtree =
                entry.base.is_none() && tops.contains(&entry.item) && filled.insert(entry.item);
            let expanded = expand(&*store, &entry, value, |child| {
                children.extend((!has_subtree).then_some(child));
            })?;
            changes.shape.done(&entry.item, expanded.is_account);
            self.counts.nodes_read += expanded.old_nodes_read;
            if let Some(hole) = expanded.unreadable_base {
                self.checkpoint.apply(Event::BaseUnreadable(hole), &mut changes.batch)?;
            }
            if is_path_keyed {
                changes.batch.items.push((entry.item, value.clone()));
            }
            if is_staging {
                changes.staged.push(entry.item.into());
            }
            is_used[index] = true;
        }

        let mut healed = 0;
        for ((item, value), _) in fetched.into_iter().zip(is_used).filter(|(_, is_used)| *is_used) {
            healed += 1;
            match item.kind {
                Kind::Node => self.counts.nodes_healed += 1,
                Kind::Code => self.counts.codes_healed += 1,
            }
            if !is_path_keyed {
                changes.batch.items.push((item, value));
            }
        }
        self.checkpoint.apply(Event::Healed(healed), &mut changes.batch)?;
        children.extend(self.graft(ranges, filled, changes)?);
        self.add_likely_holes(children, changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::range::RangeResult;

    #[test]
    fn ranges_past_the_limit_wait_in_order_for_later_steps() {
        let range = |node_bytes| FetchedRange {
            result: RangeResult { node_bytes, ..RangeResult::default() },
            is_probe: false,
        };
        let ranges = [30, 4, 5, 6, 7].map(range).into();
        let mut input = Input { ranges, fault_reported: true, ..Input::default() };
        let mut steps = Vec::new();
        while input.has_news() {
            let step = input.take(10);
            let sizes: Vec<_> = step.ranges.iter().map(|range| range.result.node_bytes).collect();
            steps.push((step.fault_reported, sizes));
        }
        assert_eq!(steps, [(true, vec![30]), (false, vec![4, 5, 6]), (false, vec![7])]);
    }
}
