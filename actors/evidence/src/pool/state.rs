//! The rules of the pool: what is accepted, what expires and what is evicted. No I/O.
//!
//! A bucket exists only while it holds a verified attestation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use super::bucket::{Bucket, Entry, Slot};
use super::standing::Standing;
use crate::format::attestation::Attestation;
use crate::format::item::{ATTESTATIONS_PER_ITEM, Item};
use crate::format::kind::Kind;
use crate::format::signer::Signer;
use crate::format::subject::{BucketId, Subject};
use crate::host::active_set::ActiveSet;
use crate::report::{PoolStatus, Tally};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is kept if its signature is valid.
    New,
    Duplicate,
    Rejected,
}

impl Verdict {
    pub fn count(self, tally: &mut Tally, is_irrelevant: bool) {
        match self {
            Self::New => tally.accepted += 1,
            Self::Duplicate => tally.duplicates += 1,
            Self::Rejected => tally.rejected += 1,
        }
        if is_irrelevant && self != Self::Rejected {
            tally.irrelevant += 1;
        }
    }
}

/// Where a bucket's records differ from the bucket.
#[derive(Debug, Clone, Copy)]
pub struct Stale {
    pub first_page: usize,
    /// The most pages that the store may hold.
    pub stored_pages: usize,
}

/// A bucket to write, or to delete if it is gone.
pub type Unsaved = (Slot, Stale, Option<Arc<Bucket>>);

pub struct PoolState {
    /// Shared with snapshots, and copied when changed under one.
    buckets: BTreeMap<Slot, Arc<Bucket>>,
    undelivered: BTreeSet<Slot>,
    stale: BTreeMap<Slot, Stale>,
    pub totals: PoolStatus,
}

impl PoolState {
    pub fn new(quota_bytes: u64) -> Self {
        Self {
            buckets: BTreeMap::new(),
            undelivered: BTreeSet::new(),
            stale: BTreeMap::new(),
            totals: PoolStatus { quota_bytes, ..PoolStatus::default() },
        }
    }

    /// Takes in a bucket from the store. With `rewrite`, its records have gaps up to that page.
    pub fn restore(&mut self, bucket: Bucket, rewrite: Option<usize>) {
        if let Some(stored_pages) = rewrite {
            self.stale.insert(bucket.slot, Stale { first_page: 0, stored_pages });
        }
        if bucket.entries.values().any(|entry| !entry.delivered) {
            self.undelivered.insert(bucket.slot);
        }
        self.put(Arc::new(bucket));
    }

    pub fn judge(&self, subject: &Subject, new: &Attestation, standing: Standing<'_>) -> Verdict {
        let id = subject.bucket(&new.signer);
        if let Some(bucket) = self.holder_of(id, subject) {
            return match bucket.entries.get(&new.signer) {
                None => Verdict::New,
                Some(held) if held.signature == new.signature => Verdict::Duplicate,
                Some(_) => Verdict::Rejected,
            };
        }
        let mut others = self.buckets.range(Slot::all_of(id)).map(|(_, bucket)| bucket);
        let is_shut_out = match standing.active_set {
            _ if subject.kind() == Kind::PriceFeed => {
                others.any(|held| !subject.supersedes(&held.subject))
            }
            Some(set) if set.excludes(&new.signer) => others.next().is_some(),
            Some(set) => others.any(|held| held.has_active_signer(set)),
            // Nothing tells which payload is a stranger's, so each is kept.
            None => false,
        };
        if is_shut_out { Verdict::Rejected } else { Verdict::New }
    }

    fn holder_of(&self, id: BucketId, subject: &Subject) -> Option<&Arc<Bucket>> {
        let first = self.buckets.get(&Slot::first(id));
        let first = first.filter(|held| held.subject.digest() == subject.digest());
        first.or_else(|| self.buckets.get(&Slot::rival(id, subject)))
    }

    /// Keeps those of the verified attestations that are still new.
    pub fn insert(&mut self, verified: &[Item], delivered: bool, standing: Standing<'_>) -> Tally {
        let mut tally = Tally::default();
        for Item { subject, attestations } in verified {
            for attestation in attestations {
                let verdict = self.judge(subject, attestation, standing);
                verdict.count(&mut tally, standing.is_irrelevant(subject, &attestation.signer));
                if verdict == Verdict::New {
                    self.keep(subject, attestation, delivered, standing);
                }
            }
        }
        tally
    }

    fn keep(
        &mut self,
        subject: &Subject,
        new: &Attestation,
        delivered: bool,
        standing: Standing<'_>,
    ) {
        let id = subject.bucket(&new.signer);
        let slot = match self.holder_of(id, subject) {
            Some(bucket) => bucket.slot,
            None => self.open(id, subject, standing.now),
        };
        self.change(slot, |bucket| {
            bucket.last_new = standing.now;
            let entry = Entry { signature: new.signature, delivered, committed: false };
            Some(bucket.entries.insert_full(new.signer, entry).0)
        });
        if !delivered {
            self.undelivered.insert(slot);
        }
        if let Some(set) = standing.active_set.filter(|_| !standing.is_stranger(&new.signer)) {
            self.evict_strangers_payloads(id, set);
        }
    }

    fn open(&mut self, id: BucketId, subject: &Subject, now: SystemTime) -> Slot {
        let mut slot = Slot::first(id);
        if subject.kind() == Kind::PriceFeed {
            self.remove(slot);
        } else if self.buckets.contains_key(&slot) {
            slot = Slot::rival(id, subject);
        }
        self.put(Arc::new(Bucket::new(slot, subject.clone(), now)));
        slot
    }

    /// Settles the rivalries that began while the active signers were unknown.
    pub fn settle_rivals(&mut self, active_set: &ActiveSet) {
        let rivals = self.buckets.keys().filter(|slot| slot.rival.is_some());
        for id in rivals.map(|slot| slot.id).collect::<BTreeSet<_>>() {
            self.evict_strangers_payloads(id, active_set);
        }
    }

    /// A payload that only strangers have signed gives way to one that an active validator has.
    fn evict_strangers_payloads(&mut self, id: BucketId, active_set: &ActiveSet) {
        if self.buckets.range(Slot::all_of(id)).nth(1).is_none() {
            return;
        }
        let is_active = |slot: &Slot| self.buckets[slot].has_active_signer(active_set);
        let (active, strange): (Vec<Slot>, Vec<Slot>) =
            self.slots_of(id).into_iter().partition(is_active);
        if !active.is_empty() {
            for slot in strange {
                self.totals.evicted += self.remove(slot);
            }
        }
    }

    fn slots_of(&self, id: BucketId) -> Vec<Slot> {
        self.buckets.range(Slot::all_of(id)).map(|(slot, _)| *slot).collect()
    }

    /// Whether the bucket is held.
    pub fn mark_committed(&mut self, id: BucketId, signers: &[Signer]) -> bool {
        let slots = self.slots_of(id);
        for slot in &slots {
            self.change(*slot, |bucket| {
                let mark = |signer| {
                    let (index, _, entry) = bucket.entries.get_full_mut(signer)?;
                    entry.committed = true;
                    Some(index)
                };
                signers.iter().filter_map(mark).min()
            });
        }
        !slots.is_empty()
    }

    /// The first report stands. Returns whether the bucket is held.
    pub fn mark_submitted(&mut self, id: BucketId, now: SystemTime) -> bool {
        let slots = self.slots_of(id);
        for slot in &slots {
            self.change(*slot, |bucket| {
                bucket.submitted.get_or_insert(now);
                Some(0)
            });
        }
        !slots.is_empty()
    }

    /// Marks what `taken`, an earlier copy of the bucket, held. What came since stays undelivered.
    pub fn mark_delivered(&mut self, taken: &Bucket) {
        let mut all_delivered = true;
        self.change(taken.slot, |bucket| {
            let mut first = None;
            for (index, (signer, entry)) in bucket.entries.iter_mut().enumerate() {
                let was_taken = |old: &Entry| old.signature == entry.signature;
                if !entry.delivered && taken.entries.get(signer).is_some_and(was_taken) {
                    entry.delivered = true;
                    first.get_or_insert(index);
                }
                all_delivered &= entry.delivered;
            }
            first
        });
        if all_delivered {
            self.undelivered.remove(&taken.slot);
        }
    }

    pub fn undelivered(&self, after: Option<Slot>, limit: usize) -> Vec<Arc<Bucket>> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let slots = self.undelivered.range((from, Bound::Unbounded)).take(limit);
        slots.filter_map(|slot| self.buckets.get(slot).cloned()).collect()
    }

    /// Every bucket, with the kinds in field order. Later changes don't reach it.
    pub fn snapshot(&self) -> Vec<Arc<Bucket>> {
        self.buckets.values().cloned().collect()
    }

    pub fn expire(&mut self, now: SystemTime) {
        let expired = self.buckets.values().filter(|bucket| bucket.expires() <= now);
        for slot in expired.map(|bucket| bucket.slot).collect::<Vec<_>>() {
            self.totals.expired += self.remove(slot);
        }
    }

    /// Past the quota, evicts inactive signers' attestations and then whole buckets: those that
    /// the host has first, and the oldest first. It frees a tenth, so that this scan is rare.
    pub fn enforce_quota(&mut self, active_set: Option<&ActiveSet>) {
        let PoolStatus { bytes, quota_bytes, attestations: before, .. } = self.totals;
        if bytes <= quota_bytes {
            return;
        }
        let is_full = |state: &Self| state.totals.bytes > quota_bytes - quota_bytes / 10;
        let rank =
            |held: &Arc<Bucket>| (self.undelivered.contains(&held.slot), held.last_new, held.slot);
        let mut order: Vec<_> = self.buckets.values().map(rank).collect();
        order.sort_unstable();
        if let Some(set) = active_set.filter(|set| set.signers.is_some()) {
            for &(.., slot) in &order {
                if is_full(self) {
                    self.evict_inactive(slot, set);
                }
            }
        }
        for &(.., slot) in &order {
            if is_full(self) {
                self.remove(slot);
            }
        }
        self.totals.evicted += before - self.totals.attestations;
    }

    fn evict_inactive(&mut self, slot: Slot, active_set: &ActiveSet) {
        self.change(slot, |bucket| {
            let first = bucket.entries.keys().position(|signer| active_set.excludes(signer))?;
            bucket.entries.retain(|signer, _| !active_set.excludes(signer));
            bucket.entries.shrink_to_fit();
            // From the last page that is left, which must carry the time of the last arrival.
            Some(first.min(bucket.entries.len().saturating_sub(1)))
        });
        if self.buckets.get(&slot).is_some_and(|bucket| bucket.entries.is_empty()) {
            self.remove(slot);
        }
    }

    /// What the store lacks. It stays so until [`Self::saved`], so a failed write is made again.
    pub fn unsaved(&mut self) -> Vec<Unsaved> {
        let unsaved = self.stale.iter_mut().map(|(slot, stale)| {
            let bucket = self.buckets.get(slot).cloned();
            stale.stored_pages = stale.stored_pages.max(bucket.as_ref().map_or(0, |b| b.pages()));
            (*slot, *stale, bucket)
        });
        unsaved.collect()
    }

    pub fn saved(&mut self) {
        self.stale.clear();
    }

    pub fn status(&self) -> PoolStatus {
        PoolStatus {
            buckets: self.buckets.len() as u64,
            undelivered_buckets: self.undelivered.len() as u64,
            ..self.totals.clone()
        }
    }

    /// Edits a bucket, if it is held. `edit` returns the index of the first entry to write again.
    fn change(&mut self, slot: Slot, edit: impl FnOnce(&mut Bucket) -> Option<usize>) {
        let Some(bucket) = self.buckets.get_mut(&slot).map(Arc::make_mut) else { return };
        let cost = bucket.cost();
        let entries = bucket.entries.len();
        let pages = bucket.pages();
        let first_changed = edit(bucket);
        self.totals.bytes = self.totals.bytes - cost + bucket.cost();
        self.totals.attestations -= entries as u64;
        self.totals.attestations += bucket.entries.len() as u64;
        if let Some(index) = first_changed {
            self.mark_stale(slot, index / ATTESTATIONS_PER_ITEM, pages);
        }
    }

    fn put(&mut self, bucket: Arc<Bucket>) {
        self.totals.bytes += bucket.cost();
        self.totals.attestations += bucket.entries.len() as u64;
        self.buckets.insert(bucket.slot, bucket);
    }

    /// Returns how many attestations went with it.
    fn remove(&mut self, slot: Slot) -> u64 {
        let Some(bucket) = self.buckets.remove(&slot) else { return 0 };
        self.undelivered.remove(&slot);
        self.totals.bytes -= bucket.cost();
        self.totals.attestations -= bucket.entries.len() as u64;
        self.mark_stale(slot, 0, bucket.pages());
        bucket.entries.len() as u64
    }

    fn mark_stale(&mut self, slot: Slot, first_page: usize, stored_pages: usize) {
        let stale = self.stale.entry(slot).or_insert(Stale { first_page, stored_pages });
        stale.first_page = stale.first_page.min(first_page);
    }
}
