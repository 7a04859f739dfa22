//! What the table knows of one node.

use std::sync::Arc;
use std::time::Duration;

use reknit_supervise::backoff::Backoff;
use tokio::time::Instant;

use crate::connection::{Cause, Ending};
use crate::discovery::Offer;
use crate::enode::Enode;
use crate::message::Snap;
use crate::session::Peer;

/// A full node has a slot free now and then, so it stays worth a dial.
const FULL: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
const DOWN: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(600));
/// A peer that stayed this long was sound, and its leaving is a first failure.
const SOUND_STAY: Duration = Duration::from_secs(60);

pub struct Entry {
    pub enode: Enode,
    /// What its record says. None if the operator named it.
    pub offer: Option<Offer>,
    pub state: State,
    /// The version to offer it.
    pub snap: Snap,
    pub failures: u32,
    /// Why it is not connected.
    pub trouble: Option<(Trouble, String)>,
    /// Why its last request failed.
    pub complaint: Option<String>,
    /// What it has done since the last review.
    pub supplied: u64,
    pub has_failed: bool,
}

pub enum State {
    Resting { until: Instant },
    Dialling,
    Connected { since: Instant, peer: Arc<Peer> },
    Dismissed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Full,
    Unreachable,
    Left,
    OtherChain,
    NoState,
    Slow,
    Lied,
}

impl Trouble {
    /// To follow a count.
    pub fn words(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Unreachable => "unreachable",
            Self::Left => "gone",
            Self::OtherChain => "on another chain",
            Self::NoState => "serving no state",
            Self::Slow => "slow or without the state",
            Self::Lied => "banned",
        }
    }
}

impl Entry {
    pub fn new(enode: Enode, offer: Option<Offer>, now: Instant) -> Self {
        Self {
            enode,
            offer,
            state: State::Resting { until: now },
            snap: Snap::V1,
            failures: 0,
            trouble: None,
            complaint: None,
            supplied: 0,
            has_failed: false,
        }
    }

    pub fn is_named(&self) -> bool {
        self.offer.is_none()
    }

    pub fn is_due(&self, now: Instant) -> bool {
        matches!(self.state, State::Resting { until } if now >= until)
    }

    pub fn peer(&self) -> Option<&Arc<Peer>> {
        match &self.state {
            State::Connected { peer, .. } => Some(peer),
            _ => None,
        }
    }

    pub fn serves_state(&self) -> bool {
        self.peer().is_some_and(|peer| peer.greeting.snap.is_some())
    }

    /// A named peer is redialled as soon as it allows. A discovered one makes way for others.
    pub fn ended(&mut self, Ending { why, cause, redial_at }: Ending, now: Instant) {
        if matches!(self.state, State::Connected { since, .. } if now >= since + SOUND_STAY) {
            self.failures = 0;
        }
        self.failures = self.failures.saturating_add(1);
        let (trouble, backoff) = match cause {
            Cause::Full => (Trouble::Full, FULL),
            _ if self.peer().is_some() => (Trouble::Left, DOWN),
            _ => (Trouble::Unreachable, DOWN),
        };
        let rest = if self.is_named() { Duration::ZERO } else { backoff.after(self.failures) };
        self.state = State::Resting { until: redial_at.max(now + rest) };
        self.trouble = Some((trouble, why));
        if cause == Cause::OnlySnap2 {
            self.snap = Snap::V2;
            self.trouble = None;
        }
    }
}
