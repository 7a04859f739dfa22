//! The guardians that a coordinator has a stream to, in the order in which it asks them to sign.
//!
//! Probes keep each one's round trip and commitments up to date, and the quickest come first. One that
//! is late with any call is skipped until it answers. If that call was to sign, it then queues behind
//! all who are quicker than it was. The caller supplies the time, and sends each call.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use reknit_supervise::text::printable;

use super::message::{ANY_VOTE, Answer, Ask, Call, Outcome, Readiness};
use crate::keys::{Hash, PublicKey};
use crate::limits::{LINK_PROBE_INTERVAL, LINK_TIMEOUT, STOCK};
use crate::roster::chain::Roster;
use crate::threshold::message::{Basis, Commitment};

/// Beyond two round trips: the time to sync a mark and make a share, with room to spare. Asking another
/// guardian too early costs only work, since the first session stays open.
const PATIENCE: Duration = Duration::from_millis(25);
/// How long a late or failed share counts against its guardian.
const SKIP_MEMORY: Duration = Duration::from_secs(30);
/// The pause before a guardian that could not sign is tried again for a request that waits.
const RETRY: Duration = Duration::from_millis(20);

/// What a call was for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It had no call ahead of it, so it measures the round trip.
    Probe,
    Testimony {
        asker: PublicKey,
        challenge: Hash,
    },
    Session(u64),
    Other,
}

struct Sent {
    at: Duration,
    basis: Basis,
    purpose: Purpose,
}

enum State {
    Ready,
    Unconfirmed(Hash),
    Unable(String),
}

struct Link {
    state: State,
    /// Oldest first.
    unanswered: VecDeque<Sent>,
    stock: VecDeque<Commitment>,
    round_trip: Option<Duration>,
    last_probe: Option<Duration>,
    /// Whether its last answer was to a session, and so did not replace the commitments that were spent.
    needs_stock: bool,
    /// When it was last late with a share, and how long that took.
    skip: Option<(Duration, Duration)>,
    rests_until: Duration,
}

impl Link {
    fn late_at(&self) -> Option<Duration> {
        Some(self.unanswered.front()?.at + 2 * self.round_trip.unwrap_or_default() + PATIENCE)
    }

    fn is_late(&self, now: Duration) -> bool {
        self.late_at().is_some_and(|late| late <= now)
    }

    fn is_silent_for(&self, time: Duration, now: Duration) -> bool {
        self.unanswered.front().is_some_and(|sent| sent.at + time <= now)
    }

    fn is_signing(&self) -> bool {
        self.unanswered.iter().any(|sent| matches!(sent.purpose, Purpose::Session(_)))
    }

    fn expected_time(&self, now: Duration) -> Duration {
        match self.skip {
            Some((when, took)) if now < when + SKIP_MEMORY => took,
            _ => self.round_trip.unwrap_or(LINK_TIMEOUT),
        }
    }

    fn next_probe(&self, is_urgent: bool) -> Option<Duration> {
        if !self.unanswered.is_empty() {
            return None;
        }
        if self.needs_stock && !is_urgent {
            return Some(Duration::ZERO);
        }
        let is_holding_up = is_urgent && matches!(self.state, State::Unable(_));
        let interval = if is_holding_up { RETRY } else { LINK_PROBE_INTERVAL };
        Some(self.last_probe.map_or(Duration::ZERO, |last| last + interval))
    }

    fn reset(&mut self) {
        self.state = unheard();
        self.stock.clear();
        self.last_probe = None;
    }
}

fn unheard() -> State {
    State::Unable("it has not answered yet".into())
}

pub(crate) struct SkipQueue {
    roster: Arc<Roster>,
    basis: Basis,
    links: BTreeMap<PublicKey, Link>,
    calls: VecDeque<(PublicKey, Call)>,
}

impl SkipQueue {
    pub fn new(roster: Arc<Roster>) -> Self {
        Self { basis: Basis::of(&roster), roster, links: BTreeMap::new(), calls: VecDeque::new() }
    }

    pub fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    pub fn quorum(&self) -> usize {
        self.roster.sharing().map_or(usize::MAX, |sharing| sharing.quorum(self.roster.head()))
    }

    /// The holders that are seated, and so may sign.
    pub fn signers(&self) -> impl Iterator<Item = &PublicKey> {
        self.roster.head().guardians.iter().filter(|guardian| self.roster.is_holder(guardian))
    }

    /// Takes the newest roster. Returns whether that voids every commitment and testimony.
    pub fn follow(&mut self, roster: &Arc<Roster>) -> bool {
        if Arc::ptr_eq(&self.roster, roster) {
            return false;
        }
        self.roster = roster.clone();
        let before = std::mem::replace(&mut self.basis, Basis::of(roster));
        if before == self.basis {
            return false;
        }
        self.links.values_mut().for_each(Link::reset);
        true
    }

    pub fn link(&mut self, guardian: PublicKey) {
        let link = Link {
            state: unheard(),
            unanswered: VecDeque::new(),
            stock: VecDeque::new(),
            round_trip: None,
            last_probe: None,
            needs_stock: false,
            skip: None,
            rests_until: Duration::ZERO,
        };
        self.links.insert(guardian, link);
    }

    pub fn unlink(&mut self, guardian: &PublicKey) {
        self.links.remove(guardian);
    }

    pub fn is_linked(&self, guardian: &PublicKey) -> bool {
        self.links.contains_key(guardian)
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    pub fn next_call(&mut self) -> Option<(PublicKey, Call)> {
        self.calls.pop_front()
    }

    pub fn call(&mut self, now: Duration, guardian: PublicKey, purpose: Purpose, ask: Ask) {
        if let Some(link) = self.links.get_mut(&guardian) {
            link.unanswered.push_back(Sent { at: now, basis: self.basis, purpose });
            self.calls.push_back((guardian, Call { basis: self.basis, ask }));
        }
    }

    /// Gives up on silent streams, sends the probes that are due, and returns when to call again.
    /// `is_urgent` says that a request waits.
    pub fn advance(&mut self, now: Duration, is_urgent: bool) -> Option<Duration> {
        self.links.retain(|_, link| !link.is_silent_for(LINK_TIMEOUT, now));
        let mut due = Vec::new();
        for (guardian, link) in &mut self.links {
            if link.next_probe(is_urgent).is_some_and(|at| at <= now) {
                link.last_probe = Some(now);
                due.push(*guardian);
            }
        }
        for guardian in due {
            self.call(now, guardian, Purpose::Probe, Ask::Probe);
        }
        let times = |link: &Link| {
            let timeout = link.unanswered.front().map(|sent| sent.at + LINK_TIMEOUT);
            let late = if is_urgent { link.late_at() } else { None };
            [link.next_probe(is_urgent), timeout, late, Some(link.rests_until)]
        };
        self.links.values().flat_map(times).flatten().filter(|at| *at > now).min()
    }

    /// Returns what came of the guardian's oldest call, unless that assumed an earlier roster.
    pub fn answered(
        &mut self,
        now: Duration,
        guardian: PublicKey,
        Answer { outcome, readiness }: Answer,
    ) -> Option<(Purpose, Outcome)> {
        let link = self.links.get_mut(&guardian)?;
        let was_late = link.is_late(now);
        let Some(sent) = link.unanswered.pop_front() else {
            self.unlink(&guardian);
            return None;
        };
        link.needs_stock = matches!(sent.purpose, Purpose::Session(_));
        if sent.basis != self.basis {
            return None;
        }
        let took = now - sent.at;
        let has_new_stock = matches!(readiness, Readiness::Ready { all: true, .. });
        match (sent.purpose, &outcome) {
            (Purpose::Probe, _) => {
                link.round_trip = Some(link.round_trip.map_or(took, |old| (3 * old + took) / 4));
            }
            // It had dropped its nonces to testify, which is no fault.
            (Purpose::Session(_), Outcome::Failed(_)) if has_new_stock => {}
            (Purpose::Session(_), Outcome::Failed(_)) => {
                link.skip = Some((now, LINK_TIMEOUT));
                link.rests_until = now + RETRY;
            }
            (Purpose::Session(_), _) if was_late => link.skip = Some((now, took)),
            _ => {}
        }
        take_readiness(&self.roster, &guardian, link, readiness);
        Some((sent.purpose, outcome))
    }

    /// Sends a guardian whose share was not valid to the very back.
    pub fn demote(&mut self, now: Duration, guardian: &PublicKey) {
        if let Some(link) = self.links.get_mut(guardian) {
            link.skip = Some((now, LINK_TIMEOUT));
        }
    }

    /// Those who can be asked for `parts` shares now, the quickest first.
    pub fn available(&self, now: Duration, parts: usize) -> Vec<PublicKey> {
        let is_free = |link: &Link| {
            link.stock.len() >= parts
                && link.rests_until <= now
                && !link.is_late(now)
                && !link.is_signing()
        };
        let mut free: Vec<_> = self.signers().copied().collect();
        free.retain(|guardian| self.links.get(guardian).is_some_and(is_free));
        free.sort_by_key(|guardian| self.links[guardian].expected_time(now));
        free
    }

    pub fn take_commitment(&mut self, guardian: &PublicKey) -> Option<Commitment> {
        self.links.get_mut(guardian)?.stock.pop_front()
    }

    /// Whether it owes a share, and is not late with it.
    pub fn is_signing_in_time(&self, now: Duration, guardian: &PublicKey) -> bool {
        self.links.get(guardian).is_some_and(|link| link.is_signing() && !link.is_late(now))
    }

    /// Those who are not late with a call, so that more calls to them cannot pile up.
    pub fn prompt(&self, now: Duration) -> Vec<PublicKey> {
        let prompt = self.links.iter().filter(|(_, link)| !link.is_late(now));
        prompt.map(|(guardian, _)| *guardian).collect()
    }

    pub fn challenges(&self) -> BTreeMap<PublicKey, Hash> {
        let challenge = |(guardian, link): (&PublicKey, &Link)| match link.state {
            State::Unconfirmed(challenge) => Some((*guardian, challenge)),
            _ => None,
        };
        self.links.iter().filter_map(challenge).collect()
    }

    pub fn reaches_quorum(&self, now: Duration) -> bool {
        let answers = |link: &Link| !link.is_silent_for(LINK_PROBE_INTERVAL, now);
        self.signers().filter(|it| self.links.get(it).is_some_and(answers)).count() >= self.quorum()
    }

    /// Each signer that cannot sign, with the cause.
    pub fn absent(&self, now: Duration) -> BTreeMap<PublicKey, String> {
        let cause = |guardian: &PublicKey| match self.links.get(guardian) {
            None => Some("it cannot be reached".into()),
            Some(link) if link.is_silent_for(LINK_PROBE_INTERVAL, now) => {
                Some("it does not answer".into())
            }
            Some(link) => match &link.state {
                State::Ready => None,
                State::Unconfirmed(_) => Some("its mark is not confirmed".into()),
                State::Unable(cause) => Some(format!("it says {cause:?}")),
            },
        };
        self.signers().filter_map(|guardian| Some((*guardian, cause(guardian)?))).collect()
    }
}

fn take_readiness(roster: &Roster, guardian: &PublicKey, link: &mut Link, readiness: Readiness) {
    // One bad commitment would make every honest signer refuse the session.
    let is_sound = |commitment: &Commitment| commitment.is_sound(roster, guardian, ANY_VOTE);
    link.state = match readiness {
        Readiness::Ready { commitments, all } => {
            if all {
                link.stock.clear();
            }
            if link.stock.len() + commitments.len() <= STOCK && commitments.iter().all(is_sound) {
                link.stock.extend(commitments);
                State::Ready
            } else {
                State::Unable("its commitments are not valid".into())
            }
        }
        Readiness::Unconfirmed(challenge) => State::Unconfirmed(challenge),
        Readiness::Unable(cause) => State::Unable(printable(cause.chars().take(200))),
    };
    if !matches!(link.state, State::Ready) {
        link.stock.clear();
    }
}
