//! Shares the wanted items out among the peers.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::peer::Peer;
use super::reply::Answer;
use crate::config::Config;
use crate::item::{Content, Item, Kind};
use crate::report::PeerStatus;
use crate::source::FetchError;

/// As geth: this many codes of the greatest size fill one reply.
const MAX_CODES: usize = 84;
/// The wait before a peer is asked again for what it did not have.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// A set of peers. Past 64 they share bits, which only makes the order of asking less exact.
type PeerSet = u64;

fn bit(peer: usize) -> PeerSet {
    1 << (peer % 64)
}

struct Retry {
    item: Item,
    tried: PeerSet,
    since: Instant,
}

/// One request in flight.
pub(crate) struct Job {
    pub peer: usize,
    pub items: Vec<Item>,
    tried: Vec<PeerSet>,
    sent: Instant,
}

pub(crate) struct Planner {
    peers: Vec<Peer>,
    /// The peer after the last one asked, so that a trickle of work goes round.
    next_peer: usize,
    /// Never asked for: codes, then nodes.
    fresh: [VecDeque<Item>; 2],
    retries: VecDeque<Retry>,
    /// Since when something has been wanted and nothing has come.
    starved_since: Option<Instant>,
    /// Whether the wanted places may not be the root's.
    paths_may_be_stale: bool,
    requests_per_peer: usize,
    request_timeout: Duration,
    window: usize,
}

impl Planner {
    pub fn new(config: &Config) -> Self {
        Self {
            peers: Vec::new(),
            next_peer: 0,
            fresh: Default::default(),
            retries: VecDeque::new(),
            starved_since: None,
            paths_may_be_stale: false,
            requests_per_peer: config.requests_per_peer,
            request_timeout: config.request_timeout,
            window: config.frontier_window,
        }
    }

    pub fn add_peer(&mut self, name: String, paths_may_be_stale: bool) {
        self.peers.push(Peer::new(name, paths_may_be_stale));
    }

    pub fn peers(&self) -> Vec<PeerStatus> {
        self.peers.iter().map(|peer| peer.status.clone()).collect()
    }

    /// Forgets all work. Bans and measured rates stay.
    pub fn begin_run(&mut self, paths_may_be_stale: bool) {
        (self.fresh, self.retries, self.starved_since) = Default::default();
        self.paths_may_be_stale = paths_may_be_stale;
        self.peers.iter_mut().for_each(Peer::begin_run);
    }

    pub fn want(&mut self, items: Vec<Item>, now: Instant) {
        if !items.is_empty() {
            self.starved_since.get_or_insert(now);
        }
        items.into_iter().for_each(|item| self.fresh[item.kind as usize].push_back(item));
    }

    /// The walk has found more holes, which deserve the whole patience.
    pub fn renew_patience(&mut self, now: Instant) {
        self.starved_since = self.starved_since.and(Some(now));
    }

    /// Whether nothing has come for `patience`, or nobody is left to ask.
    pub fn is_starved(&self, patience: Duration, now: Instant) -> bool {
        let nobody = self.peers.iter().all(|peer| peer.status.banned);
        self.starved_since.is_some_and(|since| nobody || now.duration_since(since) >= patience)
    }

    pub fn next_job(&mut self, now: Instant) -> Option<Job> {
        let count = self.peers.len();
        let first = self.next_peer;
        let job = (0..count).find_map(|offset| self.job_for((first + offset) % count, now))?;
        self.next_peer = job.peer + 1;
        self.peers[job.peer].in_flight += 1;
        Some(job)
    }

    /// First what others lacked, then fresh items, and only then what this peer lacked itself.
    fn job_for(&mut self, peer: usize, now: Instant) -> Option<Job> {
        if !self.peers[peer].can_take_request(now, self.requests_per_peer) {
            return None;
        }
        let healthy = self.peers.iter().enumerate().filter(|(_, peer)| peer.is_healthy());
        let healthy = healthy.fold(0, |set, (index, _)| set | bit(index));
        let has_fresh = self.has_fresh();
        let is_due = |retry: &Retry| {
            retry.tried & bit(peer) == 0
                || (!has_fresh
                    && healthy & !retry.tried == 0
                    && now >= retry.since + ASK_AGAIN_AFTER)
        };
        let [codes, nodes] = &self.fresh;
        let kind = match self.retries.iter().find(|retry| is_due(retry)) {
            Some(retry) => retry.item.kind,
            None if !has_fresh => return None,
            None if codes.len() >= MAX_CODES || nodes.is_empty() => Kind::Code,
            None => Kind::Node,
        };
        let size = self.peers[peer].request_size.min(if kind == Kind::Code {
            MAX_CODES
        } else {
            usize::MAX
        });
        let mut chosen: Vec<(Item, PeerSet)> = Vec::new();
        self.retries.retain(|retry| {
            let take = chosen.len() < size && retry.item.kind == kind && is_due(retry);
            chosen.extend(take.then_some((retry.item, retry.tried)));
            !take
        });
        let fresh = &mut self.fresh[kind as usize];
        chosen.extend(fresh.drain(..fresh.len().min(size - chosen.len())).map(|item| (item, 0)));
        // In path order, a server reads each ancestor once.
        chosen.sort_by(|a, b| a.0.cmp_place(&b.0));
        let (items, tried) = chosen.into_iter().unzip();
        Some(Job { peer, items, tried, sent: now })
    }

    /// Takes back what `job` did not bring, and returns what it did.
    pub fn settle(&mut self, job: Job, answer: Answer, now: Instant) -> Vec<(Item, Vec<u8>)> {
        let peer = &mut self.peers[job.peer];
        peer.in_flight -= 1;
        let mut values = Vec::new();
        let mut blame = bit(job.peer);
        match answer {
            Answer::Replied(matched) => {
                if matched.unrequested && !peer.paths_may_be_stale && !self.paths_may_be_stale {
                    peer.ban("it sent a value that nobody asked for".into());
                }
                values = matched.values;
                match values.iter().flatten().count() {
                    0 => peer.cool_down(
                        job.sent,
                        now,
                        "its reply was empty: it may lack this root".into(),
                    ),
                    count => {
                        peer.supplied(count, values.len(), now - job.sent, self.request_timeout / 3)
                    }
                }
            }
            Answer::TimedOut => {
                peer.timed_out();
                peer.cool_down(job.sent, now, "it did not answer in time".into());
            }
            Answer::Failed(error @ FetchError::Violation(_)) => peer.ban(error.to_string()),
            Answer::Failed(FetchError::Unavailable(reason)) => {
                peer.cool_down(job.sent, now, reason)
            }
            Answer::Failed(FetchError::Local(reason)) => {
                tracing::warn!(peer = peer.status.name, reason, "a request failed on this node");
                // Marked as tried by all, the items wait a moment, and the peer loses nothing.
                blame = PeerSet::MAX;
            }
        }

        // What follows the last value was cut off, not lacking.
        let cut_at = values.iter().rposition(Option::is_some).map_or(usize::MAX, |last| last + 1);
        values.resize(job.items.len(), None);
        let mut fetched = Vec::with_capacity(values.len());
        for (index, (item, value)) in job.items.into_iter().zip(values).enumerate() {
            let tried = job.tried[index] | if index < cut_at { blame } else { 0 };
            match value {
                Some(value) => fetched.push((item, value)),
                None if tried == 0 => self.fresh[item.kind as usize].push_front(item),
                None => self.retries.push_back(Retry { item, tried, since: now }),
            }
        }
        if !fetched.is_empty() {
            let wants_more = self.has_fresh() || !self.retries.is_empty() || self.is_waiting();
            self.starved_since = wants_more.then_some(now);
        }
        fetched
    }

    /// Gives up the items that peers lack, if they keep holes on disk from being asked for.
    pub fn shed(&mut self, now: Instant) -> Vec<Content> {
        if self.has_fresh() || (self.is_waiting() && self.retries.len() < self.window / 4) {
            return Vec::new();
        }
        // They come back as fresh, so shedding them any sooner would skip their wait.
        let rested = self.retries.partition_point(|retry| now >= retry.since + ASK_AGAIN_AFTER);
        self.retries.drain(..rested).map(|retry| retry.item.content()).collect()
    }

    fn has_fresh(&self) -> bool {
        self.fresh.iter().any(|queue| !queue.is_empty())
    }

    fn is_waiting(&self) -> bool {
        self.peers.iter().any(|peer| peer.in_flight > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_found_late_gets_the_whole_patience() {
        let (mut planner, minute) = (Planner::new(&Config::default()), Duration::from_secs(60));
        let start = Instant::now();
        planner.add_peer("peer".into(), false);
        planner.want(vec![Item::root(Default::default())], start);
        assert!(planner.is_starved(minute, start + 60 * minute));
        planner.renew_patience(start + 60 * minute);
        assert!(!planner.is_starved(minute, start + 60 * minute));
        assert!(planner.is_starved(minute, start + 61 * minute));
    }
}
