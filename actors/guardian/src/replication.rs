//! What keeps a node's roster level with its disk and its peers: whom to sync with, what to
//! publish and what to announce. No actor, clock, disk or network.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use reknit_net::PeerId;
use tokio::time::Instant;

use crate::error::Error;
use crate::keys::PublicKey;
use crate::limits::{ELSEWHERE_ALERT, MAX_STRANGER_STREAMS};
use crate::roster::ballot::Doubt;
use crate::roster::chain::Roster;
use crate::roster::unstored::Unstored;
use crate::status::{Counts, Event, KeyStatus, Status};
use crate::store_error::StoreError;
use crate::sync::Witness;
use crate::validator::status::ValidatorStatus;
use crate::view::View;
use crate::whereabouts::{Seen, Sighting, Whereabouts};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a few at a time, and taken at once")]
pub(crate) enum Action {
    Publish(View),
    Emit(Event),
    /// Compare rosters with this peer, and tell [`Replication::sync_ended`].
    Sync(PeerId),
    Store(Seen),
    /// A restored node has caught up with the others.
    NoteCaughtUp,
}

/// The roster file, as one read found it.
pub(crate) struct Snapshot {
    /// Its first line, which changes whenever the contents do.
    pub stamp: Vec<u8>,
    pub roster: Roster,
    pub floor: Duration,
    pub doubt: Doubt,
}

/// What a job that edited or reread the roster file found.
pub(crate) struct Found {
    pub stored: Result<Snapshot, Error>,
    /// The roster that should have been stored.
    pub wanted: Option<Roster>,
}

struct RunningSync {
    began: Instant,
    /// There has been news since it began.
    is_stale: bool,
}

pub(crate) struct Replication {
    key: Option<PublicKey>,
    local_peer: PeerId,
    configured: BTreeSet<PeerId>,
    view: View,
    syncing: BTreeMap<PeerId, RunningSync>,
    /// When the last completed sync with each key began.
    heard: BTreeMap<PublicKey, Instant>,
    witnesses: BTreeMap<PublicKey, Witness>,
    /// The peers with which the last sync failed.
    failing: BTreeSet<PeerId>,
    whereabouts: Whereabouts,
    /// What the disk was last given of that.
    seen: Seen,
    doubt: Doubt,
    stamp: Vec<u8>,
    unstored: Unstored,
    store_error: StoreError,
    actions: VecDeque<Action>,
}

impl Replication {
    pub fn new(
        key: Option<PublicKey>,
        local_peer: PeerId,
        configured: BTreeSet<PeerId>,
        view: View,
        whereabouts: Whereabouts,
    ) -> Self {
        Self {
            doubt: if view.is_catching_up { Doubt::Anything } else { Doubt::Nothing },
            key,
            local_peer,
            configured,
            view,
            syncing: BTreeMap::new(),
            heard: BTreeMap::new(),
            witnesses: BTreeMap::new(),
            failing: BTreeSet::new(),
            whereabouts,
            seen: Seen::default(),
            stamp: Vec::new(),
            unstored: Unstored::default(),
            store_error: StoreError::default(),
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.view.roster.clone()
    }

    /// The stamp of the roster file as last read. A file with any other must be reread.
    pub fn stamp(&self) -> &[u8] {
        &self.stamp
    }

    /// What must go to disk with the next merge.
    pub fn unstored(&self) -> &Unstored {
        &self.unstored
    }

    /// Whether `peer` is already known to speak for `key`.
    pub fn is_located(&self, key: &PublicKey, peer: PeerId) -> bool {
        self.view.directory.get(key) == Some(&peer)
    }

    /// The time between regular syncs.
    pub fn sync_interval(&self) -> Duration {
        self.view.roster.sync_interval()
    }

    /// When the last completed sync with the coordinator began.
    pub fn heard_from_coordinator(&self) -> Option<Instant> {
        self.heard.get(&self.view.roster.head().coordinator).copied()
    }

    pub fn sync_all(&mut self, now: Instant) {
        let mut peers = self.configured.clone();
        peers.extend(self.view.directory.values());
        for peer in peers {
            self.sync_with(now, peer);
        }
    }

    /// Any stranger can ask for a sync, by naming a record that does not exist, so it is bounded.
    pub fn sync_requested(&mut self, now: Instant, peer: PeerId) {
        let known = self.configured.len() + self.view.directory.len();
        if self.syncing.len() < known + MAX_STRANGER_STREAMS {
            self.sync_with(now, peer);
        }
    }

    /// `witness` is none if it failed.
    pub fn sync_ended(&mut self, now: Instant, peer: PeerId, witness: Option<Witness>) {
        let Some(sync) = self.syncing.remove(&peer) else { return };
        for (key, located) in self.view.directory.iter() {
            if let Some(witness) = witness.filter(|_| *located == peer) {
                self.heard.insert(*key, sync.began);
                self.witnesses.insert(*key, witness);
            }
        }
        if witness.is_some() {
            self.failing.remove(&peer);
        } else {
            self.fail_over(now, peer);
        }
        if self.doubt == Doubt::Anything && self.has_caught_up() {
            self.actions.push_back(Action::NoteCaughtUp);
        }
        if sync.is_stale {
            self.sync_with(now, peer);
        }
    }

    /// Takes what the disk holds as the node's roster, and passes any change on.
    pub fn adopt(&mut self, now: Instant, found: Found) -> Result<Arc<Roster>, Error> {
        let failure = self.store_error.note(&found.stored);
        self.actions.extend(failure.map(Action::Emit));
        if let Some(wanted) = &found.wanted {
            self.unstored.written(wanted, found.stored.is_ok());
        }
        let before = self.view.clone();
        let result = match found.stored {
            Ok(Snapshot { stamp, roster, floor, doubt }) => {
                self.doubt = doubt;
                self.stamp = stamp;
                self.view.roster = Arc::new(self.unstored.overlay(roster));
                self.view.floor = floor;
                Ok(self.roster())
            }
            Err(error) => {
                // With no stamp, the next look at the disk rereads it and so sees that it is mended.
                self.stamp.clear();
                self.view.roster = Arc::new(self.unstored.overlay(Roster::clone(&before.roster)));
                Err(error)
            }
        };
        let roster = self.roster();
        self.view.frozen = self.unstored.freezes(&roster);
        if roster.head() != before.roster.head() {
            Arc::make_mut(&mut self.view.directory).retain(|key, _| roster.involves(key));
            self.heard.retain(|key, _| roster.involves(key));
        }
        self.whereabouts.follow(now, &roster);
        self.publish();
        let events = self.changes_since(&before);
        self.actions.extend(events.into_iter().map(Action::Emit));
        if roster != before.roster {
            self.sync_all(now);
        }
        result
    }

    /// `key` has signed that `peer` speaks for it. A copy does not displace a node that answers.
    pub fn locate(&mut self, now: Instant, key: PublicKey, peer: PeerId) {
        let roster = self.roster();
        if !roster.involves(&key) {
            return;
        }
        if let Some(home) = self.whereabouts.home(&roster, &key).filter(|home| *home != peer) {
            if self.whereabouts.note_elsewhere(now, key, peer) {
                self.actions.push_back(Action::Emit(Event::KeyElsewhere(Sighting { key, peer })));
            }
            if self.is_located(&key, home) && !self.failing.contains(&home) {
                return self.sync_with(now, home);
            }
        }
        self.move_to(now, key, peer);
    }

    /// The syncs have died with the actor, and a write may have ended unseen.
    pub fn restart(&mut self) {
        self.syncing.clear();
        self.stamp.clear();
    }

    /// The roster's share of a status.
    pub fn status(&self, now: Instant) -> Status {
        let View { roster, frozen, floor, .. } = &self.view;
        let (freeze_votes, freeze_votes_needed) = roster.freeze_votes();
        Status {
            key: self.key,
            head: roster.head().clone(),
            frozen: *frozen,
            freeze_votes,
            freeze_votes_needed,
            rivals: roster.rivals().iter().map(|rival| rival.record.hash()).collect(),
            conflicts: roster.conflicts().iter().map(|conflict| conflict.guardian).collect(),
            in_touch: self.in_touch(now),
            floor: Some(*floor),
            served_pass: None,
            pass: None,
            requests: 0,
            counts: Counts::default(),
            store_error: self.store_error.message(),
            threshold_key: roster.sharing().map(|sharing| KeyStatus {
                key: sharing.key(),
                generation: sharing.generation,
                moving: roster.is_key_moving(),
                has_share: false,
                signatures: 0,
                bad_shares: 0,
                shares: None,
                rival: roster.rival_key(),
            }),
            ceremony: None,
            coordinator_alert: None,
            freeze_voters: roster.freeze_voters(),
            elsewhere: self.sightings(now),
            may_have_voted: self.doubt.covers(roster.head()),
            validator: roster.validator_chain().map(|chain_id| ValidatorStatus {
                chain_id,
                mark: None,
                signer: None,
            }),
        }
    }

    fn sightings(&self, now: Instant) -> Vec<Sighting> {
        let sighting = |(key, located): (&PublicKey, &PeerId)| {
            let recent = self.whereabouts.recently_elsewhere(now, key, ELSEWHERE_ALERT);
            let peer = if self.view.away.contains(key) { *located } else { recent? };
            Some(Sighting { key: *key, peer })
        };
        self.view.directory.iter().filter_map(sighting).collect()
    }

    /// Turns to the peer that has just spoken for the same key as the silent `peer`.
    fn fail_over(&mut self, now: Instant, peer: PeerId) {
        let directory = self.view.directory.clone();
        self.failing.insert(peer);
        self.failing.retain(|failing| directory.values().any(|located| located == failing));
        for (key, _) in directory.iter().filter(|(_, located)| **located == peer) {
            let other = self.whereabouts.recently_elsewhere(now, key, 2 * self.sync_interval());
            if let Some(other) = other.filter(|other| *other != peer) {
                self.move_to(now, *key, other);
            }
        }
    }

    fn move_to(&mut self, now: Instant, key: PublicKey, peer: PeerId) {
        self.whereabouts.settle(&self.view.roster, key, peer);
        self.failing.remove(&peer);
        Arc::make_mut(&mut self.view.directory).insert(key, peer);
        self.publish();
        self.sync_with(now, peer);
    }

    fn publish(&mut self) {
        let View { roster, directory, .. } = &self.view;
        let is_away = |(key, peer): &(&PublicKey, &PeerId)| {
            self.whereabouts.home(roster, key).is_some_and(|home| home != **peer)
        };
        self.view.away = Arc::new(directory.iter().filter(is_away).map(|(key, _)| *key).collect());
        self.view.is_catching_up = self.doubt == Doubt::Anything;
        self.view.refresh_due = self.whereabouts.refresh_due(&self.view.roster);
        if self.seen != *self.whereabouts.seen() {
            self.seen = self.whereabouts.seen().clone();
            self.actions.push_back(Action::Store(self.seen.clone()));
        }
        self.actions.push_back(Action::Publish(self.view.clone()));
    }

    fn sync_with(&mut self, now: Instant, peer: PeerId) {
        if peer == self.local_peer {
            return;
        }
        if let Some(running) = self.syncing.get_mut(&peer) {
            running.is_stale = true;
            return;
        }
        self.syncing.insert(peer, RunningSync { began: now, is_stale: false });
        self.actions.push_back(Action::Sync(peer));
    }

    fn changes_since(&self, before: &View) -> Vec<Event> {
        let old = &before.roster;
        let new = &self.view.roster;
        let mut events = Vec::new();
        if new.head() != old.head() {
            events.push(Event::RosterChanged(new.head().clone()));
            let is_seated = self.key.is_some_and(|key| new.head().seats(&key));
            let short_window = new.head().timing.short_window;
            if is_seated && short_window < self.view.floor {
                events.push(Event::BelowFloor(short_window));
            }
        }
        if let Some(sharing) = new.sharing().filter(|new| old.sharing() != Some(new)) {
            events.push(Event::KeyShared { key: sharing.key(), generation: sharing.generation });
        }
        events.extend(new.rival_key().filter(|_| old.rival_key().is_none()).map(Event::RivalKey));
        for rival in new.rivals() {
            if !old.rivals().iter().any(|known| known.record == rival.record) {
                events.push(Event::Forked(rival.record.hash()));
            }
        }
        for conflict in new.conflicts() {
            if !old.conflicts().contains(conflict) {
                events.push(Event::Conflict(conflict.guardian));
            }
        }
        if self.view.frozen != before.frozen {
            events.push(if self.view.frozen { Event::Frozen } else { Event::Unfrozen });
        }
        events
    }

    /// Whether no record can have passed that those it has heard from do not know. Nodes that were
    /// restored together would otherwise vouch for each other.
    fn has_caught_up(&self) -> bool {
        let head = self.view.roster.head();
        let is_current = |key: &&PublicKey| self.witnesses.get(key) == Some(&Witness::Current);
        let is_heard = |key: &PublicKey| self.key == Some(*key) || self.witnesses.contains_key(key);
        is_current(&&head.coordinator)
            || head.guardians.iter().filter(is_current).count() >= head.blocking_count()
            || head.guardians.iter().all(is_heard)
    }

    /// A freeze needs a guardian from any threshold, so hearing from a threshold would reveal it.
    fn in_touch(&self, now: Instant) -> Option<Duration> {
        let head = self.view.roster.head();
        let since_heard = |key: &PublicKey| self.heard.get(key).map(|began| now - *began);
        let age = |key: &PublicKey| {
            if self.key == Some(*key) { Some(Duration::ZERO) } else { since_heard(key) }
        };
        let mut ages: Vec<_> = head.guardians.iter().filter_map(age).collect();
        ages.sort();
        let of_threshold = ages.get(head.threshold - 1).copied();
        let of_coordinator = since_heard(&head.coordinator);
        let youngest = [of_threshold, of_coordinator].into_iter().flatten().min()?;
        Some(Duration::from_millis(youngest.as_millis() as u64))
    }
}
