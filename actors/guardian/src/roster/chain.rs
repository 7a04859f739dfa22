//! The checked roster: its chain of records, and how records and votes are merged into it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::bundle::Bundle;
use super::conflict::{self, Conflict};
use super::freeze_vote::Freezes;
use super::record::{Proposal, Record};
use crate::error::{Error, Rule};
use crate::keys::{Hash, PublicKey};
use crate::limits::{MAX_OPEN, MAX_RIVALS, PAGE, SYNC_INTERVAL};
use crate::schedule::progress::Terms;
use crate::threshold::certificate::Certificate;
use crate::threshold::scheme::ThresholdKey;
use crate::threshold::sharing::Sharing;

/// All that a node knows of its group. Every signature in it has been checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Roster(pub(crate) Held);

/// Private, so that no unchecked `Roster` can be deserialised.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Held {
    pub group: Hash,
    /// Never empty. Version `v` is at index `v - 1`.
    pub(super) chain: Vec<Proposal>,
    pub(super) freezes: Freezes,
    /// Children of the head that lack signatures.
    pub(super) open: Vec<Proposal>,
    pub(super) rivals: Vec<Proposal>,
    /// The owner has settled the chain up to this version.
    pub(super) pinned: u64,
    pub(super) conflicts: Vec<Conflict>,
    /// The latest sharing of the threshold key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) key: Option<Box<Certificate>>,
    /// The sharings before it, by which a share from a backup is recognised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) former: Vec<Sharing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rival_key: Option<ThresholdKey>,
}

impl Roster {
    /// Checks a whole file, and trusts its first record.
    pub fn from_bundle(bundle: &Bundle) -> Result<Self, Error> {
        let first = bundle.records.first();
        let first = first.ok_or_else(|| Error::Invalid("the file holds no record".into()))?;
        let first = first.verified(None)?;
        let absent = first.record.guardians.iter().filter(|k| !first.signatures.contains_key(k));
        let absent: Vec<_> = absent.map(PublicKey::to_string).collect();
        if !absent.is_empty() {
            let absent = absent.join(", ");
            let cause = format!("every guardian must sign the first record; it lacks {absent}");
            return Err(Error::Invalid(cause));
        }
        let held = Held {
            group: first.record.hash(),
            chain: vec![first],
            freezes: Freezes::new(),
            open: Vec::new(),
            rivals: Vec::new(),
            pinned: 1,
            conflicts: Vec::new(),
            key: None,
            former: Vec::new(),
            rival_key: None,
        };
        Self(held).merged(bundle)
    }

    /// Checks a roster that comes whole from outside, as in a backup.
    pub(crate) fn verified(&self) -> Result<Self, Error> {
        if self.0.chain.is_empty() {
            return Err(Error::Invalid("the roster has no record".into()));
        }
        let mut checked = Self::from_bundle(&self.bundle())?.merged(&self.page(u64::MAX))?;
        checked.0.pinned = self.0.pinned.min(checked.head().version);
        Ok(checked)
    }

    /// The group id.
    pub fn group(&self) -> Hash {
        self.0.group
    }

    /// The newest certified record.
    pub fn head(&self) -> &Record {
        &self.0.chain[self.0.chain.len() - 1].record
    }

    /// Every certified record, from the first.
    pub fn chain(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.0.chain.iter().map(|link| &link.record)
    }

    /// The certified record with this hash.
    pub fn record(&self, hash: Hash) -> Option<&Record> {
        if self.head().hash() == hash {
            return Some(self.head());
        }
        let pair = self.0.chain.windows(2).rfind(|pair| pair[1].record.parent == Some(hash))?;
        Some(&pair[0].record)
    }

    /// The proposals that are gathering votes.
    pub fn open(&self) -> &[Proposal] {
        &self.0.open
    }

    /// Certified records that contradict the chain. While there is one, no record is taken.
    pub fn rivals(&self) -> &[Proposal] {
        &self.0.rivals
    }

    /// Proof against guardians who voted twice.
    pub fn conflicts(&self) -> &[Conflict] {
        &self.0.conflicts
    }

    /// The chain, the freeze votes and the public half of any threshold key, as a file for others.
    pub fn bundle(&self) -> Bundle {
        self.bundle_of(self.0.chain.clone())
    }

    /// A few records from version `from`, with all votes that are still of use.
    pub(crate) fn page(&self, from: u64) -> Bundle {
        let records = self.0.chain.iter().filter(|link| link.record.version >= from).take(PAGE);
        self.bundle_of(records.chain(&self.0.open).chain(&self.0.rivals).cloned().collect())
    }

    /// A proposal file for `proposal`.
    pub fn bundle_with(&self, proposal: Proposal) -> Bundle {
        let mut bundle = self.bundle();
        bundle.records.push(proposal);
        bundle
    }

    pub(super) fn bundle_of(&self, records: Vec<Proposal>) -> Bundle {
        // A later epoch has votes if the record that began it could not be stored.
        let freezes = self.votes_from(self.head().epoch).collect();
        Bundle { group: self.group(), records, freezes, key: self.0.key.clone() }
    }

    /// The time between comparisons of rosters, and between tries of a call about the key.
    pub(crate) fn sync_interval(&self) -> Duration {
        let (shortest, longest) = SYNC_INTERVAL;
        self.head().timing.probe_interval.clamp(shortest, longest)
    }

    pub(crate) fn pinned(&self) -> u64 {
        self.0.pinned
    }

    /// The newest record that is not an unfreezing. Marks last as long as it does.
    pub(crate) fn last_roster_record(&self) -> Hash {
        let mut pairs = self.0.chain.windows(2);
        let pair = pairs.rfind(|pair| pair[0].record.epoch == pair[1].record.epoch);
        pair.map_or(self.group(), |pair| pair[1].record.hash())
    }

    /// The terms of the coordinator's next pass, given the record of its last.
    pub(crate) fn terms(&self, last: Option<Hash>, frozen: bool) -> Terms<PublicKey, Hash> {
        let head = self.head();
        let led = last.and_then(|hash| self.record(hash)).map_or(0, |record| record.version);
        // The pass before a handover is stored elsewhere, so its record stands in for it.
        let handover = self.chain().rfind(|record| record.coordinator != head.coordinator);
        let earlier = handover.filter(|record| frozen && record.version > led);
        Terms {
            record: head.hash(),
            roster_record: self.last_roster_record(),
            guardians: head.guardians.clone(),
            timing: earlier.map_or(head.timing, |record| head.timing.at_least(record.timing)),
        }
    }

    /// Whether `key` has a part in any record since the last unfreezing, or still holds a share.
    pub(crate) fn involves(&self, key: &PublicKey) -> bool {
        self.this_epoch().any(|record| record.asks_votes(key) || record.seats(key))
            || self.is_holder(key)
    }

    pub(crate) fn this_epoch(&self) -> impl Iterator<Item = &Record> {
        self.chain().rev().take_while(|record| record.epoch == self.head().epoch)
    }

    pub(super) fn at(&self, version: u64) -> Option<&Proposal> {
        self.0.chain.get(usize::try_from(version).ok()?.checked_sub(1)?)
    }

    fn holds(&self, proposal: &Proposal) -> bool {
        // Of a record that has passed, the only news is that one of its signers refused it too.
        let settled = |link: &Proposal| {
            let news = |key| link.signatures.contains_key(key) && !link.refusals.contains_key(key);
            link.record == proposal.record && !proposal.refusals.keys().any(news)
        };
        self.at(proposal.record.version).is_some_and(settled)
            || self.0.open.iter().chain(&self.0.rivals).any(|held| held.covers(proposal))
    }

    /// A quick look, with no signature checked: could merging `bundle` change anything?
    pub(crate) fn may_learn_from(&self, bundle: &Bundle) -> bool {
        bundle.records.iter().any(|proposal| !self.holds(proposal))
            || !self.wanted_freezes(&bundle.freezes).is_empty()
            || bundle.key.as_ref().is_some_and(|key| self.wants_key(key))
    }

    /// This roster with what `bundle` adds. One bad signature spoils the whole bundle.
    pub(crate) fn merged(&self, bundle: &Bundle) -> Result<Self, Error> {
        bundle.expect_group(self.group())?;
        let mut next = self.clone();
        for proposal in &bundle.records {
            next.take(proposal)?;
        }
        // The key goes first, since it ends the right to freeze of those who have left.
        if let Some(key) = &bundle.key {
            next.take_key(key)?;
        }
        next.take_freezes(&bundle.freezes)?;
        Ok(next)
    }

    fn take(&mut self, incoming: &Proposal) -> Result<(), Error> {
        let parent = incoming.record.parent.and_then(|parent| self.record(parent));
        let Some(parent) = parent.filter(|_| !self.holds(incoming)).cloned() else {
            return Ok(());
        };
        if let Some(link) = self.0.chain.iter_mut().rfind(|link| link.record == incoming.record) {
            link.absorb(incoming, Some(&parent))?;
            conflict::review(&mut self.0.conflicts, &parent, &[link]);
            return Ok(());
        }
        let follows_head = parent.version == self.head().version;
        let forked = !self.0.rivals.is_empty();
        if parent.version < self.0.pinned || (follows_head && forked) {
            return Ok(());
        }
        let mut proposal = incoming.verified(Some(&parent))?;
        for list in [&mut self.0.open, &mut self.0.rivals] {
            if let Some(held) = list.extract_if(.., |held| held.record == incoming.record).next() {
                proposal.signatures.extend(held.signatures);
                proposal.refusals.extend(held.refusals);
            }
        }
        let held = &mut self.0;
        let siblings = held.chain.iter().chain(&held.open).chain(&held.rivals);
        let siblings = siblings.filter(|other| other.record.parent == proposal.record.parent);
        let children: Vec<_> = siblings.chain([&proposal]).collect();
        conflict::review(&mut held.conflicts, &parent, &children);

        let votes = |p: &Proposal| parent.count_in(&p.signatures) + parent.count_in(&p.refusals);
        match (proposal.is_certified(Some(&parent)), follows_head) {
            (true, true) => {
                held.chain.push(proposal);
                held.open.clear();
            }
            (true, false) => {
                held.rivals.push(proposal);
                held.rivals.sort_by_cached_key(|rival| (rival.record.version, rival.record.hash()));
                held.rivals.truncate(MAX_RIVALS);
            }
            // Only a guardian's vote earns a place. All nodes rank alike, so their lists converge.
            (false, true) if votes(&proposal) > 0 => {
                held.open.push(proposal);
                held.open.sort_by_cached_key(|open| {
                    (open.is_defeated(&parent), usize::MAX - votes(open), open.record.hash())
                });
                held.open.truncate(MAX_OPEN);
            }
            (false, _) => {}
        }
        Ok(())
    }

    /// Settles the chain up to the record `hash`, which is in it or is a rival.
    pub(crate) fn pin(&mut self, hash: Hash) -> Result<(), Error> {
        let rival = self.0.rivals.iter().find(|rival| rival.record.hash() == hash).cloned();
        let version = rival.as_ref().map(|rival| &rival.record).or(self.record(hash));
        let version = version.ok_or(Rule::UnknownRecord)?.version;
        if let Some(rival) = rival {
            let is_dropped = |link: &mut Proposal| link.record.version >= version;
            let dropped = self.0.chain.extract_if(.., is_dropped).collect();
            self.0.chain.push(rival);
            self.keep_branch(dropped);
            self.0.open.clear();
            self.0.rivals.clear();
        }
        self.0.rivals.retain(|rival| rival.record.version > version);
        self.0.pinned = self.0.pinned.max(version);
        Ok(())
    }
}
