//! Where each key has been speaking from. A key under another peer id has moved, or been copied.
//! No actor, clock, disk or network.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use reknit_net::PeerId;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::folder::Stored;
use crate::keys::{Hash, PublicKey};
use crate::limits::ELSEWHERE_ALERT;
use crate::roster::chain::Roster;

/// What this node has seen for itself. If the file is lost, it starts again from what it sees next.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seen {
    /// The peer that first spoke for each key.
    pub homes: BTreeMap<PublicKey, PeerId>,
    pub shares: Option<SharesSeen>,
}

/// When the current sharing was first seen, from which the next refresh is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SharesSeen {
    pub sharing: Hash,
    #[serde(with = "humantime_serde")]
    pub since: SystemTime,
}

impl Stored for Seen {
    const FILE: &str = "seen";
}

/// A key that has spoken from a peer other than its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sighting {
    /// The key.
    pub key: PublicKey,
    /// The other peer.
    pub peer: PeerId,
}

impl Sighting {
    /// What to do about it.
    pub const ADVICE: &str = "ask its owner by another route. If the node has moved and holds a \
        seat, its owner runs `reknit guardian claim` there. If not, the key is stolen: vote it out";
}

pub(crate) struct Whereabouts {
    seen: Seen,
    /// One instant, with its time on the wall.
    origin: (Instant, SystemTime),
    /// The last other peer of each key, and when it spoke.
    elsewhere: BTreeMap<PublicKey, (PeerId, Instant)>,
}

impl Whereabouts {
    pub fn new(seen: Seen, origin: (Instant, SystemTime)) -> Self {
        Self { seen, origin, elsewhere: BTreeMap::new() }
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    /// A vote on a claim settles it.
    pub fn home(&self, roster: &Roster, key: &PublicKey) -> Option<PeerId> {
        roster.claimed_peer(key).or(self.seen.homes.get(key).copied())
    }

    /// `peer` speaks for `key` from now on. That becomes its home, unless a share is at stake.
    pub fn settle(&mut self, roster: &Roster, key: PublicKey, peer: PeerId) {
        if !roster.is_holder(&key) || !self.seen.homes.contains_key(&key) {
            self.seen.homes.insert(key, peer);
        }
    }

    /// Notes that `peer`, which is not its home, has spoken for `key`. Returns whether that is news.
    pub fn note_elsewhere(&mut self, now: Instant, key: PublicKey, peer: PeerId) -> bool {
        let earlier = self.elsewhere.insert(key, (peer, now));
        earlier.is_none_or(|(_, at)| now - at > ELSEWHERE_ALERT)
    }

    /// The other peer of `key`, if it has spoken within `time`.
    pub fn recently_elsewhere(
        &self,
        now: Instant,
        key: &PublicKey,
        time: Duration,
    ) -> Option<PeerId> {
        self.elsewhere.get(key).filter(|(_, at)| now - *at <= time).map(|(peer, _)| *peer)
    }

    /// Forgets those who have left, and the sightings that a vote has explained.
    pub fn follow(&mut self, now: Instant, roster: &Roster) {
        let has_part = |key: &PublicKey| {
            roster.is_holder(key) || roster.head().seats(key) || roster.head().asks_votes(key)
        };
        self.seen.homes.retain(|key, _| roster.involves(key));
        self.elsewhere
            .retain(|key, (peer, _)| has_part(key) && roster.claimed_peer(key) != Some(*peer));
        if let Some(sharing) = roster.sharing_hash()
            && self.seen.shares.is_none_or(|seen| seen.sharing != sharing)
        {
            let since = self.origin.1 + (now - self.origin.0);
            self.seen.shares = Some(SharesSeen { sharing, since });
        }
    }

    /// When the shares are due to be dealt anew.
    pub fn refresh_due(&self, roster: &Roster) -> Option<Instant> {
        let interval = roster.head().refreshes_every()?;
        let (origin, wall) = self.origin;
        Some(match self.seen.shares?.since.duration_since(wall) {
            Ok(later) => origin + interval + later,
            Err(earlier) => origin + interval.saturating_sub(earlier.duration()),
        })
    }
}
