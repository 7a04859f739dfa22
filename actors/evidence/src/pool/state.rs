//! The rules of the pool: what is accepted, what expires and what is evicted. No I/O.
//!
//! A bucket exists only while it holds a verified attestation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use super::bucket::{Bucket, Entry};
use crate::format::ATTESTATIONS_PER_ITEM;
use crate::{ActiveSet, Attestation, BucketId, Item, PoolStatus, Signer, Subject, Tally};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// It is kept if its signature is valid.
    New,
    Duplicate,
    Rejected,
}

/// Where a bucket's records differ from the bucket.
#[derive(Debug, Clone, Copy)]
pub struct Stale {
    pub first_page: usize,
    /// The most pages that the store may hold.
    pub stored_pages: usize,
}

/// A bucket to write, or to delete if it is gone.
pub type Unsaved = (BucketId, Stale, Option<Arc<Bucket>>);

pub struct PoolState {
    /// Shared with snapshots, and copied when changed under one.
    buckets: BTreeMap<BucketId, Arc<Bucket>>,
    undelivered: BTreeSet<BucketId>,
    stale: BTreeMap<BucketId, Stale>,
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
            self.stale.insert(bucket.id, Stale { first_page: 0, stored_pages });
        }
        if bucket.entries.values().any(|entry| !entry.delivered) {
            self.undelivered.insert(bucket.id);
        }
        self.put(Arc::new(bucket));
    }

    pub fn judge(&self, subject: &Subject, attestation: &Attestation) -> Verdict {
        let Some(bucket) = self.buckets.get(&subject.bucket(&attestation.signer)) else {
            return Verdict::New;
        };
        if bucket.subject.digest() != subject.digest() {
            let replaces = subject.supersedes(&bucket.subject);
            return if replaces { Verdict::New } else { Verdict::Rejected };
        }
        match bucket.entries.get(&attestation.signer) {
            None => Verdict::New,
            Some(held) if held.signature == attestation.signature => Verdict::Duplicate,
            Some(_) => Verdict::Rejected,
        }
    }

    /// Keeps those of the verified attestations that are still new.
    pub fn insert(&mut self, verified: &[Item], delivered: bool, now: SystemTime) -> Tally {
        let mut tally = Tally::default();
        for Item { subject, attestations } in verified {
            for attestation in attestations {
                match self.judge(subject, attestation) {
                    Verdict::Duplicate => tally.duplicates += 1,
                    Verdict::Rejected => tally.rejected += 1,
                    Verdict::New => {
                        tally.accepted += 1;
                        self.keep(subject, attestation, delivered, now);
                    }
                }
            }
        }
        tally
    }

    fn keep(&mut self, subject: &Subject, new: &Attestation, delivered: bool, now: SystemTime) {
        let id = subject.bucket(&new.signer);
        if self.buckets.get(&id).is_none_or(|held| held.subject.digest() != subject.digest()) {
            self.remove(id);
            self.put(Arc::new(Bucket::new(id, subject.clone(), now)));
        }
        self.change(id, |bucket| {
            bucket.last_new = now;
            let entry = Entry { signature: new.signature, delivered, committed: false };
            Some(bucket.entries.insert_full(new.signer, entry).0)
        });
        if !delivered {
            self.undelivered.insert(id);
        }
    }

    /// Whether the bucket is held.
    pub fn mark_committed(&mut self, id: BucketId, signers: &[Signer]) -> bool {
        self.change(id, |bucket| {
            let mark = |signer| {
                let (index, _, entry) = bucket.entries.get_full_mut(signer)?;
                entry.committed = true;
                Some(index)
            };
            signers.iter().filter_map(mark).min()
        })
    }

    /// The first report stands. Returns whether the bucket is held.
    pub fn mark_submitted(&mut self, id: BucketId, now: SystemTime) -> bool {
        self.change(id, |bucket| {
            bucket.submitted.get_or_insert(now);
            Some(0)
        })
    }

    /// Marks what `taken`, an earlier copy of the bucket, held. What came since stays undelivered.
    pub fn mark_delivered(&mut self, taken: &Bucket) {
        let mut all_delivered = true;
        self.change(taken.id, |bucket| {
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
            self.undelivered.remove(&taken.id);
        }
    }

    pub fn undelivered(&self, after: Option<BucketId>, limit: usize) -> Vec<Arc<Bucket>> {
        let from = after.map_or(Bound::Unbounded, Bound::Excluded);
        let ids = self.undelivered.range((from, Bound::Unbounded)).take(limit);
        ids.filter_map(|id| self.buckets.get(id).cloned()).collect()
    }

    /// Every bucket, with the kinds in field order. Later changes don't reach it.
    pub fn snapshot(&self) -> Vec<Arc<Bucket>> {
        self.buckets.values().cloned().collect()
    }

    pub fn expire(&mut self, now: SystemTime) {
        let expired = self.buckets.values().filter(|bucket| bucket.expires() <= now);
        for id in expired.map(|bucket| bucket.id).collect::<Vec<_>>() {
            self.totals.expired += self.remove(id);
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
            |held: &Arc<Bucket>| (self.undelivered.contains(&held.id), held.last_new, held.id);
        let mut order: Vec<_> = self.buckets.values().map(rank).collect();
        order.sort_unstable();
        if let Some(set) = active_set.filter(|set| set.signers.is_some()) {
            for &(.., id) in &order {
                if is_full(self) {
                    self.evict_inactive(id, set);
                }
            }
        }
        for &(.., id) in &order {
            if is_full(self) {
                self.remove(id);
            }
        }
        self.totals.evicted += before - self.totals.attestations;
    }

    fn evict_inactive(&mut self, id: BucketId, active_set: &ActiveSet) {
        self.change(id, |bucket| {
            let first = bucket.entries.keys().position(|signer| active_set.excludes(signer))?;
            bucket.entries.retain(|signer, _| !active_set.excludes(signer));
            bucket.entries.shrink_to_fit();
            // From the last page that is left, which must carry the time of the last arrival.
            Some(first.min(bucket.entries.len().saturating_sub(1)))
        });
        if self.buckets.get(&id).is_some_and(|bucket| bucket.entries.is_empty()) {
            self.remove(id);
        }
    }

    /// What the store lacks. It stays so until [`Self::saved`], so a failed write is made again.
    pub fn unsaved(&mut self) -> Vec<Unsaved> {
        let unsaved = self.stale.iter_mut().map(|(id, stale)| {
            let bucket = self.buckets.get(id).cloned();
            stale.stored_pages = stale.stored_pages.max(bucket.as_ref().map_or(0, |b| b.pages()));
            (*id, *stale, bucket)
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
    fn change(&mut self, id: BucketId, edit: impl FnOnce(&mut Bucket) -> Option<usize>) -> bool {
        let Some(bucket) = self.buckets.get_mut(&id).map(Arc::make_mut) else { return false };
        let cost = bucket.cost();
        let entries = bucket.entries.len();
        let pages = bucket.pages();
        let first_changed = edit(bucket);
        self.totals.bytes = self.totals.bytes - cost + bucket.cost();
        self.totals.attestations -= entries as u64;
        self.totals.attestations += bucket.entries.len() as u64;
        if let Some(index) = first_changed {
            self.mark_stale(id, index / ATTESTATIONS_PER_ITEM, pages);
        }
        true
    }

    fn put(&mut self, bucket: Arc<Bucket>) {
        self.totals.bytes += bucket.cost();
        self.totals.attestations += bucket.entries.len() as u64;
        self.buckets.insert(bucket.id, bucket);
    }

    /// Returns how many attestations went with it.
    fn remove(&mut self, id: BucketId) -> u64 {
        let Some(bucket) = self.buckets.remove(&id) else { return 0 };
        self.undelivered.remove(&id);
        self.totals.bytes -= bucket.cost();
        self.totals.attestations -= bucket.entries.len() as u64;
        self.mark_stale(id, 0, bucket.pages());
        bucket.entries.len() as u64
    }

    fn mark_stale(&mut self, id: BucketId, first_page: usize, stored_pages: usize) {
        let stale = self.stale.entry(id).or_insert(Stale { first_page, stored_pages });
        stale.first_page = stale.first_page.min(first_page);
    }
}
