//! Turns what readers and fetchers brought into one commit.

use std::sync::Arc;

use super::Ledger;
use super::lists::List;
use crate::block::{Block, Blocks, Entry};
use crate::error::Error;
use crate::item::{Content, Item, Kind};
use crate::progress::Shape;
use crate::report::Mode;
use crate::store::{Batch, Held};
use crate::walk::{Chunk, Scan, expand};

/// What happened since the last step.
#[derive(Default)]
pub(crate) struct Input {
    pub scans: Vec<(Arc<Chunk>, Scan)>,
    /// Values that match their hashes.
    pub fetched: Vec<(Item, Vec<u8>)>,
    /// Holes that no peer has now, and that should make room for others.
    pub shelved: Vec<Content>,
}

impl Input {
    pub fn is_empty(&self) -> bool {
        self.scans.is_empty() && self.fetched.is_empty() && self.shelved.is_empty()
    }
}

/// What one commit adds to the lists.
#[derive(Default)]
struct Findings {
    batch: Batch,
    shape: Shape,
    holes: Vec<Entry>,
    shared: Vec<Entry>,
    staged: Vec<Entry>,
}

impl Ledger {
    pub(super) fn absorb(&mut self, input: Input) -> Result<(), Error> {
        if input.is_empty() {
            return Ok(());
        }

        let mut findings = Findings::default();
        for (chunk, scan) in input.scans {
            self.absorb_scan(&chunk, scan, &mut findings)?;
        }
        self.absorb_fetched(input.fetched, &mut findings)?;
        self.window.shelve(&input.shelved);

        let Findings { mut batch, shape, holes, shared, staged } = findings;
        self.append(&mut batch, List::Shared, 0, &shared);
        self.append(&mut batch, List::Staged, 0, &staged);
        self.window.add(self.walk.active_mut(), &mut batch, holes, self.sizes.page);
        if let Some(bridge) = &mut self.walk.bridge {
            bridge.meter.add(&shape);
        } else {
            self.walk.meter.add(&shape);
            // Descents into a state that is still being fetched would only meet holes.
            if self.walk.lists.len(List::Queue) > self.walk.lists.len(List::Frontier) {
                self.walk.meter.scout(
                    &*self.store,
                    Item::root(self.walk.root),
                    &mut self.new_tries,
                )?;
            }
        }
        let work = self.walk.work();
        self.walk.meter.update_percent(work);
        self.commit(batch)
    }

    fn absorb_scan(
        &mut self,
        chunk: &Chunk,
        scan: Scan,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let (read, unread) = chunk.records.split_at(scan.records_read);
        let next_level = chunk.records[0].level.saturating_add(1);
        self.queue.settle(read, unread.to_vec());
        let lists = self.walk.active_mut();
        read.iter().for_each(|record| lists.remove(&mut findings.batch, &record.receipt));
        for block in scan.children.finish() {
            lists.append(&mut findings.batch, List::Queue, next_level, block);
        }
        findings.shape.merge(&scan.shape);
        let mut firsts = Blocks::new(self.sizes.block);
        for item in scan.shareable {
            if self.admit(item.into(), findings) {
                firsts.push(&item.into());
                if item.kind == Kind::Node && self.walk.meter.wants_tries(self.new_tries.len()) {
                    self.new_tries.push(item);
                }
            }
        }
        for block in firsts.finish() {
            self.walk.active_mut().append(&mut findings.batch, List::Queue, next_level, block);
        }
        if self.is_staging() {
            findings.staged.extend(scan.compared.into_iter().map(Entry::from));
        }
        self.counts.nodes_read += scan.nodes_read;
        for (entry, held) in scan.holes {
            self.note_hole(&entry.item, held)?;
            findings.holes.push(entry);
        }
        Ok(())
    }

    fn absorb_fetched(
        &mut self,
        mut fetched: Vec<(Item, Vec<u8>)>,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let contents: Vec<Content> = fetched.iter().map(|(item, _)| item.content()).collect();
        let resolved = self.window.resolve(self.walk.active_mut(), &mut findings.batch, &contents);
        let (store, mut children) = (self.view(), Vec::new());
        let mut is_used = vec![false; fetched.len()];
        for (entry, index) in &resolved {
            let value = &fetched[*index].1;
            let expanded = expand(&*store, entry, value, |child| children.push(child))?;
            findings.shape.done(&entry.item, expanded.is_account);
            self.counts.nodes_read += expanded.old_nodes_read;
            if !self.is_hash_keyed() {
                findings.batch.items.push((entry.item, value.clone()));
            }
            if self.is_staging() {
                findings.staged.push(entry.item.into());
            }
            is_used[*index] = true;
        }
        let mut is_used = is_used.into_iter();
        fetched.retain(|_| is_used.next() == Some(true));
        let codes = fetched.iter().filter(|(item, _)| item.kind == Kind::Code).count();
        self.counts.codes_healed += codes as u64;
        self.counts.nodes_healed += (fetched.len() - codes) as u64;
        self.walk.healed += fetched.len() as u64;
        if self.is_hash_keyed() {
            findings.batch.items.append(&mut fetched);
        } else if !fetched.is_empty() && !self.is_staging() {
            // These writes may land on nodes of any other root.
            self.saved.complete.clear();
            self.saved.walk.take_if(|stored| stored.root != self.walk.root);
        }

        children.retain(|child| self.admit(*child, findings));
        let items: Vec<Item> = children.iter().map(|child| child.item).collect();
        let mut held = Vec::new();
        // A reader checks the hash of whatever is there.
        store.read_each(&items, |index, value| {
            if value.is_some() { &mut held } else { &mut findings.holes }.push(children[index]);
            Ok(())
        })?;
        self.append(&mut findings.batch, List::Queue, self.level.unwrap_or(0), &held);
        Ok(())
    }

    /// Whether `entry` needs work of its own. If not, it is noted as a skipped reference.
    fn admit(&mut self, entry: Entry, findings: &mut Findings) -> bool {
        let shareable = entry.item.hangs_from_account()
            && entry.base.is_none()
            && (entry.item.kind == Kind::Code || self.is_hash_keyed());
        if shareable && !self.visited.insert(&entry.item) {
            findings.shared.push(entry);
            return false;
        }
        findings.shape.found(&entry.item);
        true
    }

    fn note_hole(&mut self, item: &Item, held: Held<()>) -> Result<(), Error> {
        let found_by_hash = self.is_hash_keyed() || item.kind == Kind::Code;
        if item.owner.is_none() || !found_by_hash || self.counted_holes.insert(item) {
            self.counts.missing += u64::from(held == Held::Missing);
            self.counts.corrupt += u64::from(held == Held::Corrupt);
        }
        let is_fault = if *item == Item::root(self.request.root) && !self.top_is_vouched_for {
            // Perhaps a mistyped root, which says nothing about the others.
            false
        } else if self.walk.relied || self.walk.bridge.is_some() {
            // What the new root adds is expected to be absent, or to find its place taken.
            held == Held::Corrupt && found_by_hash
        } else {
            true
        };
        match self.request.mode {
            _ if !is_fault => {}
            _ if self.walk.relied => {
                return Err(Error::Untrusted(format!(
                    "{item} is corrupt, so no root is taken as complete"
                )));
            }
            Mode::Verify => self.saved.doubt(),
            _ => self.saved.withdraw(),
        }
        Ok(())
    }

    pub(super) fn append(&mut self, batch: &mut Batch, list: List, level: u8, entries: &[Entry]) {
        for block in entries.chunks(self.sizes.block) {
            self.walk.active_mut().append(batch, list, level, Block::of(block));
        }
    }
}
