//! Shares the wanted items out among the peers.

use std::collections::VecDeque;
use std::time::Duration;

use reknit_trie::{Content, Item, Kind};
use tokio::time::Instant;

use super::bare::{BareHoles, RangeParams};
use super::reply::Answer;
use super::table::{PeerTable, SourceId};
use crate::config::Config;
use crate::source::FetchError;

/// As geth: this many codes of the greatest size fill one reply.
const MAX_CODES: usize = 84;
/// The wait before a peer is asked again for what it did not have.
pub(super) const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// The peers that did not supply an item, in order.
type Tried = Vec<SourceId>;

struct Retry {
    item: Item,
    tried: Tried,
    since: Instant,
    /// Whether it failed on this node, so that any peer has to wait for it.
    is_held_back: bool,
}

/// One request in flight.
pub(crate) struct Assignment {
    pub source: SourceId,
    pub items: Vec<Item>,
    /// Set if it asks for the leaves below the items, and not for their own values.
    pub range: Option<RangeParams>,
    pub(super) tried: Vec<Tried>,
    pub(super) sent: Instant,
}

pub(crate) struct Planner {
    pub(super) peers: PeerTable,
    /// The next request goes to the one after it, so that a trickle of work goes round.
    last_asked: SourceId,
    /// Never asked for: codes, then nodes.
    fresh: [VecDeque<Item>; 2],
    retries: VecDeque<Retry>,
    pub(super) uses_ranges: bool,
    pub(super) bare: BareHoles,
    pub(super) range_bytes_asked: u64,
    /// Since when something has been wanted and nothing has come.
    pub(super) starved_since: Option<Instant>,
    /// Whether the wanted places may not be the root's.
    paths_may_be_stale: bool,
    requests_per_peer: usize,
    pub(super) request_timeout: Duration,
    window: usize,
}

impl Planner {
    pub fn new(config: &Config) -> Self {
        Self {
            peers: PeerTable::default(),
            last_asked: SourceId::default(),
            fresh: Default::default(),
            retries: VecDeque::new(),
            uses_ranges: config.ranges,
            bare: BareHoles::default(),
            range_bytes_asked: 0,
            starved_since: None,
            paths_may_be_stale: false,
            requests_per_peer: config.requests_per_peer,
            request_timeout: config.request_timeout,
            window: config.frontier_window,
        }
    }

    pub fn peers(&self) -> &PeerTable {
        &self.peers
    }

    pub fn peers_mut(&mut self) -> &mut PeerTable {
        &mut self.peers
    }

    /// Forgets all work. Bans and measured rates stay.
    pub fn begin_run(&mut self, paths_may_be_stale: bool) {
        self.fresh = Default::default();
        self.retries = VecDeque::new();
        self.bare = BareHoles::default();
        self.range_bytes_asked = 0;
        self.starved_since = None;
        self.paths_may_be_stale = paths_may_be_stale;
        self.peers.begin_run();
    }

    pub fn want(&mut self, items: Vec<Item>, now: Instant) {
        for item in items {
            self.starved_since.get_or_insert(now);
            self.fresh[item.kind as usize].push_back(item);
        }
    }

    /// The walk has found more holes, which deserve the whole patience.
    pub fn renew_patience(&mut self, now: Instant) {
        self.starved_since = self.starved_since.and(Some(now));
    }

    /// Whether a caller who came at `joined` has seen nothing arrive for `patience`, or has nobody
    /// left to wait for.
    pub fn is_starved(&self, joined: Instant, patience: Duration, now: Instant) -> bool {
        let Some(since) = self.starved_since else { return false };
        self.peers.is_hopeless() || now.duration_since(since.max(joined)) >= patience
    }

    pub fn next_assignment(&mut self, now: Instant) -> Option<Assignment> {
        if !self.has_unassigned() {
            return None;
        }
        let peers = self.peers.after(self.last_asked);
        let ready = peers.filter(|(_, peer)| peer.can_take_request(now, self.requests_per_peer));
        let ready: Vec<(SourceId, usize)> =
            ready.map(|(id, peer)| (*id, peer.request_size)).collect();
        let healthy = self.peers.healthy();
        let assignment = ready.into_iter().find_map(|(id, size)| {
            self.give_up_ranges(id, now);
            self.assign(id, size, &healthy, now).or_else(|| self.assign_range(id, now))
        })?;
        self.last_asked = assignment.source;
        self.peers.get_mut(assignment.source)?.in_flight += 1;
        Some(assignment)
    }

    /// First what others lacked, then fresh items, and only then what this peer lacked itself.
    fn assign(
        &mut self,
        source: SourceId,
        request_size: usize,
        healthy: &[SourceId],
        now: Instant,
    ) -> Option<Assignment> {
        let has_fresh = self.has_fresh();
        let is_due = |retry: &Retry| {
            let has_tried = |id: &SourceId| retry.tried.binary_search(id).is_ok();
            let has_rested = now >= retry.since + ASK_AGAIN_AFTER;
            if has_tried(&source) {
                has_rested && !has_fresh && healthy.iter().all(has_tried)
            } else {
                has_rested || !retry.is_held_back
            }
        };
        let [codes, nodes] = &self.fresh;
        let kind = match self.retries.iter().find(|retry| is_due(retry)) {
            Some(retry) => retry.item.kind,
            None if !has_fresh => return None,
            None if codes.len() >= MAX_CODES || nodes.is_empty() => Kind::Code,
            None => Kind::Node,
        };
        let size = if kind == Kind::Code { request_size.min(MAX_CODES) } else { request_size };

        let mut chosen: Vec<(Item, Tried)> = Vec::new();
        self.retries.retain_mut(|retry| {
            let is_chosen = chosen.len() < size && retry.item.kind == kind && is_due(retry);
            if is_chosen {
                chosen.push((retry.item, std::mem::take(&mut retry.tried)));
            }
            !is_chosen
        });
        let fresh = &mut self.fresh[kind as usize];
        let count = fresh.len().min(size - chosen.len());
        chosen.extend(fresh.drain(..count).map(|item| (item, Tried::new())));
        // In path order, a server reads each ancestor once.
        chosen.sort_by(|a, b| a.0.cmp_place(&b.0));
        let (items, tried) = chosen.into_iter().unzip();
        Some(Assignment { source, items, range: None, tried, sent: now })
    }

    /// Takes back what `assignment` did not bring, and returns what it did.
    pub fn settle(
        &mut self,
        assignment: Assignment,
        answer: Answer,
        now: Instant,
    ) -> Vec<(Item, Vec<u8>)> {
        let Assignment { source, items, tried, sent, .. } = assignment;
        let is_present = self.peers.contains(source);
        let is_held_back = is_present && matches!(answer, Answer::Failed(FetchError::Local(_)));
        self.judge(source, sent, &answer, now);
        let mut values = match answer {
            Answer::Replied(matched) => matched.values,
            Answer::Ranged(_) | Answer::TimedOut | Answer::Failed(_) => Vec::new(),
        };
        // What follows the last value was cut off, not lacking.
        let cut_at = values.iter().rposition(Option::is_some).map_or(usize::MAX, |last| last + 1);
        values.resize(items.len(), None);

        let mut fetched = Vec::with_capacity(values.len());
        for (index, ((item, value), mut tried)) in
            items.into_iter().zip(values).zip(tried).enumerate()
        {
            if let Some(value) = value {
                fetched.push((item, value));
                continue;
            }
            if let (Err(at), true) = (tried.binary_search(&source), index < cut_at && !is_held_back)
            {
                tried.insert(at, source);
            }
            tried.retain(|id| self.peers.contains(*id));
            if tried.is_empty() && !is_held_back {
                self.fresh[item.kind as usize].push_front(item);
            } else {
                self.retries.push_back(Retry { item, tried, since: now, is_held_back });
            }
        }
        if !fetched.is_empty() {
            self.bare.earn(fetched.len());
            self.note_progress(now);
        }
        fetched
    }

    pub(super) fn note_progress(&mut self, now: Instant) {
        let wants_more = self.has_unassigned() || self.peers.is_any_asked();
        self.starved_since = wants_more.then_some(now);
    }

    /// Rewards, cools down or bans the peer, if it is still here.
    pub(super) fn judge(&mut self, source: SourceId, sent: Instant, answer: &Answer, now: Instant) {
        let Some(peer) = self.peers.get_mut(source) else { return };
        peer.in_flight -= 1;
        let are_paths_sure = !peer.paths_may_be_stale && !self.paths_may_be_stale;
        match answer {
            Answer::Ranged(result) if result.is_invalid && are_paths_sure => {
                peer.ban("it sent a range whose leaves are not the state's".into());
            }
            Answer::Ranged(_) => {}
            Answer::Replied(matched) => {
                if matched.unrequested && are_paths_sure {
                    peer.ban("it sent a value that nobody asked for".into());
                }
                let supplied = matched.values.iter().flatten().count();
                if supplied == 0 {
                    peer.cool_down(sent, now, "its reply was empty: it may lack this root".into());
                } else {
                    let asked = matched.values.len();
                    peer.supplied(supplied, asked, now - sent, self.request_timeout / 3);
                }
            }
            Answer::TimedOut => {
                peer.timed_out();
                peer.cool_down(sent, now, "it did not answer in time".into());
            }
            Answer::Failed(error @ (FetchError::Violation(_) | FetchError::Unfit(_))) => {
                peer.ban(error.to_string());
            }
            Answer::Failed(FetchError::Unavailable(reason)) => {
                peer.cool_down(sent, now, reason.clone());
            }
            Answer::Failed(FetchError::Local(reason)) => {
                tracing::warn!(peer = peer.status.name, reason, "a request failed on this node");
            }
        }
    }

    /// Gives up the items that peers lack, if they keep holes on disk from being asked for.
    pub fn shed(&mut self, now: Instant) -> Vec<Content> {
        let has_room = self.peers.is_any_asked() && self.retries.len() < self.window / 4;
        if self.has_fresh() || has_room {
            return Vec::new();
        }
        // They come back as fresh, so shedding them any sooner would skip their wait.
        let rested = self.retries.partition_point(|retry| now >= retry.since + ASK_AGAIN_AFTER);
        self.retries.drain(..rested).map(|retry| retry.item.content()).collect()
    }

    fn has_unassigned(&self) -> bool {
        self.has_fresh() || !self.retries.is_empty() || !self.bare.is_empty()
    }

    pub(super) fn has_fresh(&self) -> bool {
        self.fresh.iter().any(|queue| !queue.is_empty())
    }
}
