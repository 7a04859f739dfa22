//! Which of the coordinator and its standbys asks the guardians for a signature.
//!
//! Any of them may, but two that ask at once for one vote at two times can split the guardians and lose
//! it. So each passes its nodes' requests to the first in the record that answers and reaches a quorum.
//! The caller supplies the time, and carries out each [`Action`].

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::message::{Forward, Forwarded, SignRequest, SignResult};
use crate::keys::PublicKey;
use crate::limits::{LINK_PROBE_INTERVAL, LINK_TIMEOUT};
use crate::roster::record::Record;
use crate::threshold::scheme::ThresholdKey;

/// How long another gets to answer before this node signs for itself. A vote has a second by default.
const PATIENCE: Duration = Duration::from_millis(400);

#[derive(Debug)]
pub(crate) enum Action {
    Send(PublicKey, Forward),
    SignHere(u64, SignRequest),
    Reply(u64, SignResult),
}

struct Sent {
    at: Duration,
    /// None for a probe, or for a request that has been taken back.
    request: Option<(u64, SignRequest)>,
}

#[derive(Default)]
struct Link {
    reaches_quorum: bool,
    /// Oldest first.
    unanswered: VecDeque<Sent>,
    next_probe: Duration,
}

impl Link {
    fn is_silent_for(&self, time: Duration, now: Duration) -> bool {
        self.unanswered.front().is_some_and(|sent| sent.at + time <= now)
    }

    fn take_back(&mut self) -> impl Iterator<Item = Action> {
        let requests = self.unanswered.iter_mut().filter_map(|sent| sent.request.take());
        requests.map(|(id, request)| Action::SignHere(id, request))
    }
}

#[derive(Default)]
pub(crate) struct Router {
    links: BTreeMap<PublicKey, Link>,
    actions: VecDeque<Action>,
}

impl Router {
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn link(&mut self, other: PublicKey) {
        self.unlink(&other);
        self.links.insert(other, Link::default());
    }

    pub fn unlink(&mut self, other: &PublicKey) {
        if let Some(mut link) = self.links.remove(other) {
            self.actions.extend(link.take_back());
        }
    }

    pub fn is_linked(&self, other: &PublicKey) -> bool {
        self.links.contains_key(other)
    }

    /// The other that requests go to, if any. `able` is this node's key, if it reaches a quorum itself.
    pub fn leader(
        &self,
        now: Duration,
        head: &Record,
        able: Option<PublicKey>,
    ) -> Option<PublicKey> {
        let leads = |link: &Link| link.reaches_quorum && !link.is_silent_for(PATIENCE, now);
        let mut earlier = head.coordinators().take_while(|key| Some(*key) != able);
        earlier.find(|key| self.links.get(key).is_some_and(leads))
    }

    pub fn request(&mut self, now: Duration, to: Option<PublicKey>, id: u64, request: SignRequest) {
        match to.and_then(|leader| Some((leader, self.links.get_mut(&leader)?))) {
            Some((leader, link)) => {
                self.actions.push_back(Action::Send(leader, Some(request.clone())));
                link.unanswered.push_back(Sent { at: now, request: Some((id, request)) });
            }
            None => self.actions.push_back(Action::SignHere(id, request)),
        }
    }

    pub fn answered(&mut self, other: PublicKey, answer: Forwarded, key: &ThresholdKey) {
        let Some(link) = self.links.get_mut(&other) else { return };
        let Some(sent) = link.unanswered.pop_front() else { return self.unlink(&other) };
        link.reaches_quorum = answer.reaches_quorum;
        if let Some((id, request)) = sent.request {
            self.actions.push_back(match answer.result {
                Some(Ok(signatures)) if signatures.answer(&request, key) => {
                    Action::Reply(id, Ok(signatures))
                }
                Some(Err(refusal)) => Action::Reply(id, Err(refusal)),
                Some(Ok(_)) | None => Action::SignHere(id, request),
            });
        }
    }

    /// Takes back the requests that are overdue, probes, and returns when to call again.
    pub fn advance(&mut self, now: Duration) -> Option<Duration> {
        let mut wakes = Vec::new();
        for (other, link) in &mut self.links {
            if link.is_silent_for(PATIENCE, now) {
                self.actions.extend(link.take_back());
            }
            if link.unanswered.is_empty() && link.next_probe <= now {
                link.next_probe = now + LINK_PROBE_INTERVAL;
                link.unanswered.push_back(Sent { at: now, request: None });
                self.actions.push_back(Action::Send(*other, None));
            }
            match link.unanswered.front() {
                Some(sent) => wakes.extend([sent.at + PATIENCE, sent.at + LINK_TIMEOUT]),
                None => wakes.push(link.next_probe),
            }
        }
        self.links.retain(|_, link| !link.is_silent_for(LINK_TIMEOUT, now));
        wakes.into_iter().filter(|at| *at > now).min()
    }
}
