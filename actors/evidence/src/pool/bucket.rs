//! The attestations of one subject.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;

use crate::format::attestation::Attestation;
use crate::format::item::{ATTESTATIONS_PER_ITEM, Item};
use crate::format::signer::Signer;
use crate::format::subject::{BucketId, Subject};
use crate::host::active_set::ActiveSet;

/// How long a bucket stays after its quorum was submitted, for late attestations.
const AFTER_SUBMISSION: Duration = Duration::from_secs(5 * 60);
/// How long any bucket stays after its last new attestation.
const AFTER_LAST_NEW: Duration = Duration::from_secs(10 * 60 * 60);
/// What an attestation takes in memory, with its share of the index and of spare capacity.
pub const ATTESTATION_COST: u64 = 192;
/// What a bucket takes in memory before its subject's bytes.
const BUCKET_COST: u64 = 768;

#[derive(Debug, Clone, Copy)]
pub struct Entry {
    pub signature: [u8; 64],
    pub delivered: bool,
    pub committed: bool,
}

/// Where one payload's attestations are held. Payloads that differ can have the same bucket id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub id: BucketId,
    /// The payload's digest, unless it came first.
    pub rival: Option<[u8; 32]>,
}

impl Slot {
    pub fn first(id: BucketId) -> Self {
        Self { id, rival: None }
    }

    pub fn rival(id: BucketId, subject: &Subject) -> Self {
        Self { id, rival: Some(*subject.digest()) }
    }

    pub fn all_of(id: BucketId) -> RangeInclusive<Self> {
        Self::first(id)..=Self { id, rival: Some([0xff; 32]) }
    }
}

#[derive(Debug, Clone)]
pub struct Bucket {
    pub slot: Slot,
    pub subject: Subject,
    /// In order of arrival, so that a new one changes only the last page.
    pub entries: IndexMap<Signer, Entry>,
    pub last_new: SystemTime,
    pub submitted: Option<SystemTime>,
}

/// A bucket, as the host sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holding {
    /// Its name in [`Committed`](crate::Committed) and [`QuorumSubmitted`](crate::QuorumSubmitted).
    /// While the active signers are unknown, payloads that contradict each other may share it.
    pub id: BucketId,
    /// Its subject and every attestation held, all verified.
    pub item: Item,
    /// How many of them the host has reported as committed.
    pub committed: usize,
    /// How many of them no host had taken before.
    pub undelivered: usize,
    /// Whether two thirds of the active validators signed; none if the host doesn't know them.
    pub quorum: Option<bool>,
    /// When it is dropped, unless it gains an attestation first.
    pub expires: SystemTime,
}

impl Bucket {
    pub fn new(slot: Slot, subject: Subject, now: SystemTime) -> Self {
        Self { slot, subject, entries: IndexMap::new(), last_new: now, submitted: None }
    }

    pub fn has_active_signer(&self, active_set: &ActiveSet) -> bool {
        active_set.signers.iter().flatten().any(|signer| self.entries.contains_key(signer))
    }

    /// It is stored, as it is served, in pages that each repeat the subject.
    pub fn pages(&self) -> usize {
        self.entries.len().div_ceil(ATTESTATIONS_PER_ITEM)
    }

    /// Its share of the quota, which bounds its memory, its records and its part of a snapshot.
    pub fn cost(&self) -> u64 {
        let subjects = (self.pages() * self.subject.body().len()) as u64;
        BUCKET_COST + subjects + self.entries.len() as u64 * ATTESTATION_COST
    }

    pub fn expires(&self) -> SystemTime {
        let idle = self.last_new + AFTER_LAST_NEW;
        self.submitted.map_or(idle, |submitted| idle.min(submitted + AFTER_SUBMISSION))
    }

    /// What peers are sent: the uncommitted attestations, in items that any Bifrost takes.
    pub fn served_items(&self) -> impl Iterator<Item = Item> {
        let mut uncommitted =
            self.entries.iter().filter(|(_, entry)| !entry.committed).map(attestation);
        std::iter::from_fn(move || {
            let attestations: Vec<_> = uncommitted.by_ref().take(ATTESTATIONS_PER_ITEM).collect();
            (!attestations.is_empty()).then(|| Item::new(self.subject.clone(), attestations))
        })
    }

    pub fn holding(&self, active_set: Option<&ActiveSet>) -> Holding {
        let quorum = active_set.and_then(|set| set.signers.as_ref()).map(|active| {
            let signers = active.iter().filter(|signer| self.entries.contains_key(*signer)).count();
            signers >= (2 * active.len()).div_ceil(3).max(1)
        });
        Holding {
            id: self.slot.id,
            item: Item::new(self.subject.clone(), self.entries.iter().map(attestation).collect()),
            committed: self.entries.values().filter(|entry| entry.committed).count(),
            undelivered: self.entries.values().filter(|entry| !entry.delivered).count(),
            quorum,
            expires: self.expires(),
        }
    }
}

pub fn attestation((signer, entry): (&Signer, &Entry)) -> Attestation {
    Attestation::new(*signer, entry.signature)
}
