//! The peers that may be asked. They come and go, in any number.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Bound::{Excluded, Unbounded};

use lru::LruCache;
use tokio::time::Instant;

use super::peer::Peer;
use crate::report::PeerStatus;

const REMEMBERED_BANS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// Names one stay of one peer. None is used twice, so a late reply is never taken for another's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SourceId(u64);

pub(crate) struct PeerTable {
    peers: BTreeMap<SourceId, Peer>,
    last_id: SourceId,
    /// Banned peers that have left, by name. Coming back must not clear a ban.
    departed: LruCache<String, Peer>,
}

impl Default for PeerTable {
    fn default() -> Self {
        Self {
            peers: BTreeMap::new(),
            last_id: SourceId::default(),
            departed: LruCache::sparse(REMEMBERED_BANS),
        }
    }
}

impl PeerTable {
    /// None if the name is taken.
    pub fn add(&mut self, name: String, paths_may_be_stale: bool) -> Option<SourceId> {
        if self.find(&name).is_some() {
            return None;
        }
        let banned = self.departed.pop(&name);
        let peer = banned.unwrap_or_else(|| Peer::new(name, paths_may_be_stale));
        self.last_id.0 += 1;
        self.peers.insert(self.last_id, peer);
        Some(self.last_id)
    }

    pub fn remove(&mut self, name: &str) -> Option<SourceId> {
        let id = self.find(name)?;
        let mut peer = self.peers.remove(&id)?;
        if peer.status.banned {
            peer.in_flight = 0;
            self.departed.put(name.into(), peer);
        }
        Some(id)
    }

    pub fn statuses(&self) -> Vec<PeerStatus> {
        self.peers.values().map(|peer| peer.status.clone()).collect()
    }

    pub(super) fn contains(&self, id: SourceId) -> bool {
        self.peers.contains_key(&id)
    }

    pub(super) fn get_mut(&mut self, id: SourceId) -> Option<&mut Peer> {
        self.peers.get_mut(&id)
    }

    pub(super) fn begin_run(&mut self) {
        self.peers.values_mut().for_each(Peer::begin_run);
    }

    /// Every peer, beginning with the one after `last`.
    pub(super) fn after(&self, last: SourceId) -> impl Iterator<Item = (&SourceId, &Peer)> {
        self.peers.range((Excluded(last), Unbounded)).chain(self.peers.range(..=last))
    }

    pub(super) fn healthy(&self) -> Vec<SourceId> {
        self.peers.iter().filter(|(_, peer)| peer.is_healthy()).map(|(id, _)| *id).collect()
    }

    pub(super) fn any_takes_ranges(&self, now: Instant) -> bool {
        self.peers.values().any(|peer| peer.is_healthy() && peer.takes_ranges(now))
    }

    pub(super) fn is_any_asked(&self) -> bool {
        self.peers.values().any(|peer| peer.in_flight > 0)
    }

    /// Whether waiting is pointless: every peer is banned, or there never was one. Where peers
    /// have left, others may come.
    pub(super) fn is_hopeless(&self) -> bool {
        let has_lost_peers = self.last_id.0 > self.peers.len() as u64;
        !has_lost_peers && self.peers.values().all(|peer| peer.status.banned)
    }

    fn find(&self, name: &str) -> Option<SourceId> {
        self.peers.iter().find(|(_, peer)| peer.status.name == name).map(|(id, _)| *id)
    }
}
