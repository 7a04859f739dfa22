//! Who signs with whom, by ROAST. No actor, clock, network or cryptography.
//!
//! Whenever a quorum of signers is ready, a session starts with them, and each share comes with a
//! commitment that makes its sender ready again. So a signer that stalls holds up one session and
//! no other, and no timeout stands between an honest quorum and its signature.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use reknit_supervise::backoff::Backoff;

use super::message::{Commitment, Commitments};
use crate::keys::PublicKey;
use crate::payload::Payload;

/// Signature shares by signer.
pub(crate) type Parts = BTreeMap<PublicKey, Payload>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Ask this guardian for a commitment.
    Commit(PublicKey),
    /// Ask each of these for its share.
    Begin(Commitments),
    /// A session has all its shares.
    Aggregate(Commitments, Parts),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Resting { until: Duration },
    Committing,
    Ready,
    Signing { session: usize },
    Excluded,
}

struct Signer {
    state: State,
    sessions_spoilt: u32,
}

pub(crate) struct Roast {
    quorum: usize,
    retry: Duration,
    signers: BTreeMap<PublicKey, Signer>,
    ready: Commitments,
    sessions: BTreeMap<usize, (Commitments, Parts)>,
    sessions_begun: usize,
    actions: VecDeque<Action>,
}

impl Roast {
    /// A guardian that could not be reached is asked again after `retry`.
    pub fn new(quorum: usize, retry: Duration) -> Self {
        Self {
            quorum,
            retry,
            signers: BTreeMap::new(),
            ready: Commitments::new(),
            sessions: BTreeMap::new(),
            sessions_begun: 0,
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Decides all that is due, and returns when to call again.
    pub fn advance(&mut self, now: Duration) -> Option<Duration> {
        let mut wakes = Vec::new();
        for (guardian, signer) in &mut self.signers {
            match signer.state {
                State::Resting { until } if until <= now => {
                    signer.state = State::Committing;
                    self.actions.push_back(Action::Commit(*guardian));
                }
                State::Resting { until } => wakes.push(until),
                _ => {}
            }
        }
        wakes.into_iter().min()
    }

    /// `guardian` has approved the request.
    pub fn admit(&mut self, guardian: PublicKey) {
        let state = State::Resting { until: Duration::ZERO };
        self.signers.entry(guardian).or_insert(Signer { state, sessions_spoilt: 0 });
    }

    pub fn committed(&mut self, guardian: PublicKey, commitment: Commitment) {
        self.set(guardian, State::Ready);
        self.ready.insert(guardian, commitment);
        if self.ready.len() < self.quorum {
            return;
        }
        let commitments = std::mem::take(&mut self.ready);
        let session = self.sessions_begun;
        self.sessions_begun += 1;
        for signer in commitments.keys() {
            self.set(*signer, State::Signing { session });
        }
        self.sessions.insert(session, (commitments.clone(), Parts::new()));
        self.actions.push_back(Action::Begin(commitments));
    }

    /// `guardian` has sent a share that is valid.
    pub fn signed(&mut self, guardian: PublicKey, share: Payload, next: Commitment) {
        let session = self.session_of(&guardian);
        if let Some((commitments, parts)) = session.and_then(|id| self.sessions.get_mut(&id)) {
            parts.insert(guardian, share);
            if parts.len() == commitments.len() {
                self.actions.push_back(Action::Aggregate(commitments.clone(), parts.clone()));
                return;
            }
        }
        self.committed(guardian, next);
    }

    /// A call to `guardian` gave nothing. It may have restarted, so it gets another chance.
    pub fn failed(&mut self, now: Duration, guardian: PublicKey) {
        let spoilt = self.abandon_session_of(&guardian);
        let Some(signer) = self.signers.get_mut(&guardian) else { return };
        signer.sessions_spoilt = signer.sessions_spoilt.saturating_add(spoilt.into());
        // The rest doubles without end, so it comes to outlast the slowest honest round trip.
        let backoff = Backoff::new(self.retry, Duration::MAX);
        let rest = if spoilt { backoff.after(signer.sessions_spoilt) } else { self.retry };
        signer.state = State::Resting { until: now.saturating_add(rest) };
    }

    /// `guardian` has sent a bad share, or will send none.
    pub fn exclude(&mut self, guardian: PublicKey) {
        self.abandon_session_of(&guardian);
        self.set(guardian, State::Excluded);
    }

    /// Returns whether it was in one.
    fn abandon_session_of(&mut self, guardian: &PublicKey) -> bool {
        let session = self.session_of(guardian);
        if let Some(session) = session {
            self.sessions.remove(&session);
        }
        session.is_some()
    }

    fn session_of(&self, guardian: &PublicKey) -> Option<usize> {
        match self.signers.get(guardian)?.state {
            State::Signing { session } => Some(session),
            _ => None,
        }
    }

    fn set(&mut self, guardian: PublicKey, state: State) {
        if let Some(signer) = self.signers.get_mut(&guardian) {
            signer.state = state;
        }
    }
}
