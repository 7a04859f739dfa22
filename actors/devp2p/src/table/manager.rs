//! Decides which nodes are dialled, kept and dropped. It touches no socket and no clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use secp256k1::PublicKey;
use tokio::time::Instant;

use super::entry::{Entry, State, Trouble};
use super::filter::Filter;
use crate::chain::Chain;
use crate::connection::{Cause, Change};
use crate::discovery::{Node, Offer};
use crate::enode::Enode;
use crate::session::Peer;

pub const MAX_ENTRIES: usize = 1024;
/// Unusable nodes to remember, so that discovery does not add them again.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// Nodes to dial at once for each free peer slot, since most public nodes are full.
const DIALS_PER_SLOT: usize = 4;
const MAX_DIALS: usize = 16;
/// Discovery pauses while this many nodes wait for their first dial.
const ENOUGH_UNTRIED: usize = 32;
pub const REVIEW_INTERVAL: Duration = Duration::from_secs(30);
/// A peer is slow if the best one supplied this many times as much since the last review.
const SLOW_RATIO: u64 = 10;
/// Items that the best peer must have supplied before speeds are compared.
const MIN_SUPPLIED: u64 = 1000;
/// The wait before a dropped peer is dialled again. Nethermind refuses a redial for five minutes.
const DROPPED_REST: Duration = Duration::from_secs(600);

pub type Id = u64;

/// How a peer has served.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Conduct {
    Supplied(u64),
    /// It was late, or lacked the state.
    Failed(String),
    /// It answered, but without what is still wanted.
    Lacked,
    Lied(String),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Dial(Id),
    /// Ends a discovered peer's connection.
    HangUp(Id),
    /// Disconnects a named peer, and never dials it again.
    Dismiss(Id, String),
}

pub struct PeerManager {
    target: usize,
    pub(super) filter: Filter,
    pub(super) entries: BTreeMap<Id, Entry>,
    next_id: Id,
    /// Discovered nodes that a connection has shown to be of no use.
    pub(super) dismissed: LruCache<PublicKey, Trouble>,
    /// Discovered nodes whose record names another chain. A later record may name ours.
    pub(super) foreign: LruCache<PublicKey, ()>,
    last_review: Instant,
    actions: VecDeque<Action>,
}

impl PeerManager {
    /// Starts with the `named` peers, which get the first ids in order.
    pub fn new(target: usize, named: Vec<Enode>, now: Instant) -> Self {
        let named = named.into_iter().map(|enode| Entry::new(enode, None, now));
        let entries: BTreeMap<Id, Entry> = (0..).zip(named).collect();
        Self {
            target,
            filter: Filter::default(),
            next_id: entries.len() as Id,
            entries,
            dismissed: LruCache::sparse(REMEMBERED),
            foreign: LruCache::sparse(REMEMBERED),
            last_review: now,
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Accepts only peers of `chain` from now on, and dismisses the connected ones of other chains.
    pub fn keep_to(&mut self, chain: Chain) {
        self.filter.keep_to(chain);
        let peer_of = |(id, entry): (&Id, &Entry)| Some((*id, entry.peer()?.clone()));
        let connected: Vec<(Id, Arc<Peer>)> = self.entries.iter().filter_map(peer_of).collect();
        for (id, peer) in connected {
            if let Err(why) = self.filter.admit(&peer.status, self.entries[&id].is_named()) {
                self.dismiss(id, Trouble::OtherChain, why);
            }
        }
    }

    pub fn found(&mut self, node: &Node, now: Instant) {
        if node.tcp == 0 || node.offer == Offer::NoEth || self.dismissed.contains(&node.key) {
            return;
        }
        if let Some(entry) = self.entries.values_mut().find(|entry| entry.enode.key == node.key) {
            let is_resting = matches!(entry.state, State::Resting { .. });
            if is_resting && !entry.is_named() && node.offer != Offer::Unknown {
                entry.enode = node.enode();
                entry.offer = Some(node.offer);
            }
            return;
        }
        if self.filter.rank(node.offer).is_none() {
            self.foreign.put(node.key, ());
            return;
        }
        self.foreign.pop(&node.key);
        self.make_room();
        self.entries.insert(self.next_id, Entry::new(node.enode(), Some(node.offer), now));
        self.next_id += 1;
    }

    pub fn changed(&mut self, id: Id, change: Change, now: Instant) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        // News of a resting peer is out of date, unless the peer is named: any request dials those.
        let is_resting = matches!(entry.state, State::Resting { .. });
        if matches!(entry.state, State::Dismissed) || (is_resting && !entry.is_named()) {
            return;
        }
        match change {
            Change::Connected(_) if entry.peer().is_some() => {}
            Change::Connected(peer) => self.connected(id, peer, now),
            Change::Ended(ending) if ending.cause == Cause::Breach => {
                self.dismiss(id, Trouble::Lied, format!("it broke the protocol: {}", ending.why));
            }
            Change::Ended(ending) => {
                entry.ended(ending, now);
                if !entry.is_named() {
                    self.actions.push_back(Action::HangUp(id));
                }
            }
        }
    }

    pub fn judge(&mut self, id: Id, conduct: Conduct) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        match conduct {
            Conduct::Supplied(count) => {
                entry.supplied = entry.supplied.saturating_add(count);
                entry.complaint = None;
            }
            Conduct::Failed(why) => {
                entry.has_failed = true;
                entry.complaint = Some(why);
            }
            Conduct::Lacked => entry.has_failed = true,
            Conduct::Lied(_) if matches!(entry.state, State::Dismissed) => {}
            Conduct::Lied(why) => self.dismiss(id, Trouble::Lied, why),
        }
    }

    /// Drops the peers that others should replace, and dials what is due.
    pub fn advance(&mut self, now: Instant) {
        if now >= self.last_review + REVIEW_INTERVAL {
            self.review(now);
        }
        let is_dialled = |entry: &&Entry| matches!(entry.state, State::Dialling);
        let dialling = self.entries.values().filter(is_dialled).filter(|e| !e.is_named()).count();
        let free_slots = self.target.saturating_sub(self.serving());
        let room = (free_slots * DIALS_PER_SLOT).min(MAX_DIALS).saturating_sub(dialling);
        let named = self.entries.iter().filter(|(_, entry)| entry.is_named() && entry.is_due(now));
        let mut chosen: Vec<Id> = named.map(|(id, _)| *id).collect();
        if room > 0 {
            chosen.extend(self.candidates(now).into_iter().take(room));
        }
        for id in chosen {
            self.entries.entry(id).and_modify(|entry| entry.state = State::Dialling);
            self.actions.push_back(Action::Dial(id));
        }
    }

    pub fn wants_nodes(&self, now: Instant) -> bool {
        let is_untried = |id: &&Id| self.entries[id].failures == 0;
        self.candidates(now).iter().filter(is_untried).count() < ENOUGH_UNTRIED
    }

    fn serving(&self) -> usize {
        self.entries.values().filter(|entry| entry.serves_state()).count()
    }

    fn rank(&self, entry: &Entry) -> Option<u8> {
        self.filter.rank(entry.offer?)
    }

    /// The discovered nodes that may be dialled, best first.
    fn candidates(&self, now: Instant) -> Vec<Id> {
        let due = self.entries.iter().filter(|(_, entry)| entry.is_due(now));
        let mut ranked: Vec<(u32, Reverse<u8>, Id)> = due
            .filter_map(|(id, entry)| Some((entry.failures, Reverse(self.rank(entry)?), *id)))
            .collect();
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., id)| id).collect()
    }

    fn connected(&mut self, id: Id, peer: Arc<Peer>, now: Instant) {
        let is_named = self.entries[&id].is_named();
        if let Err(why) = self.filter.admit(&peer.status, is_named) {
            return self.dismiss(id, Trouble::OtherChain, why);
        }
        if !is_named && peer.greeting.snap.is_none() {
            return self.dismiss(id, Trouble::NoState, peer.greeting.why_no_state());
        }
        if !is_named && self.serving() >= self.target {
            return self.drop_for_now(id, None, now);
        }
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if !is_named {
            let client = &peer.greeting.client;
            tracing::info!(peer = entry.enode.label(), ?client, "connected to a discovered peer");
        }
        entry.state = State::Connected { since: now, peer };
        entry.trouble = None;
        entry.complaint = None;
    }

    fn dismiss(&mut self, id: Id, trouble: Trouble, why: String) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        let peer = entry.enode.label();
        if entry.is_named() || trouble == Trouble::Lied {
            tracing::warn!(peer, "the peer is given up: {why}");
        } else {
            tracing::debug!(peer, "the peer is given up: {why}");
        }
        if entry.is_named() {
            entry.state = State::Dismissed;
            entry.trouble = Some((trouble, why.clone()));
            self.actions.push_back(Action::Dismiss(id, why));
            return;
        }
        self.dismissed.put(entry.enode.key, trouble);
        self.entries.remove(&id);
        self.actions.push_back(Action::HangUp(id));
    }

    fn drop_for_now(&mut self, id: Id, trouble: Option<Trouble>, now: Instant) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        entry.state = State::Resting { until: now + DROPPED_REST };
        entry.trouble = trouble.map(|trouble| (trouble, trouble.words().into()));
        self.actions.push_back(Action::HangUp(id));
    }

    /// Drops the peers that are slow or lack the state, but only as many as other nodes are waiting
    /// for their slots: a poor peer is better than none.
    fn review(&mut self, now: Instant) {
        let best = self.entries.values().map(|entry| entry.supplied).max().unwrap_or(0);
        let is_poor = |entry: &Entry| {
            let has_stayed =
                matches!(entry.state, State::Connected { since, .. } if since <= self.last_review);
            let is_useless = entry.has_failed && entry.supplied == 0;
            let is_slow = best >= MIN_SUPPLIED && entry.supplied < best / SLOW_RATIO;
            !entry.is_named() && has_stayed && (is_useless || is_slow)
        };
        let waiting = if self.serving() >= self.target { self.candidates(now).len() } else { 0 };
        let poor = self.entries.iter().filter(|(_, entry)| is_poor(entry));
        let poor: Vec<Id> = poor.map(|(id, _)| *id).take(waiting).collect();
        for id in poor {
            let peer = self.entries[&id].enode.label();
            tracing::info!(peer, "replacing a peer that is slow or lacks the state");
            self.drop_for_now(id, Some(Trouble::Slow), now);
        }
        for entry in self.entries.values_mut() {
            entry.supplied = 0;
            entry.has_failed = false;
        }
        self.last_review = now;
    }

    /// Forgets the resting node that has failed most often.
    fn make_room(&mut self) {
        if self.entries.len() < MAX_ENTRIES {
            return;
        }
        let is_spare =
            |entry: &Entry| !entry.is_named() && matches!(entry.state, State::Resting { .. });
        let spare = self.entries.iter().filter(|(_, entry)| is_spare(entry));
        let worst = spare.max_by_key(|(_, entry)| (entry.failures, Reverse(self.rank(entry))));
        if let Some(id) = worst.map(|(id, _)| *id) {
            self.entries.remove(&id);
        }
    }
}
