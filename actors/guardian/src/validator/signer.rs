//! The coordinator's side of signing for a validator. It takes the requests of all nodes one at a
//! time, so that they get one answer. The caller supplies the time, and carries out each [`Action`].
//!
//! Nothing here keeps the key from signing twice: only the guardians' marks do.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::confirmations::Confirmations;
use super::mark::{Fit, Mark};
use super::message::{Answer, Ask, Outcome, SignRequest, SignResult, Signatures, Signed};
use super::refusal::{Refusal, Unsigned};
use super::round::Round;
use super::skip_queue::{Purpose, SkipQueue};
use crate::keys::{Hash, PublicKey};
use crate::limits::SIGN_TIMEOUT;
use crate::roster::chain::Roster;
use crate::threshold::scheme::ThresholdSignature;
use crate::view::View;

#[derive(Debug)]
pub(crate) enum Action {
    /// Store this before the reply that follows.
    Store(Signed),
    Reply(u64, SignResult),
    BadShare(PublicKey),
}

struct Waiting {
    id: u64,
    request: SignRequest,
    deadline: Duration,
}

pub(crate) struct Signer {
    pub queue: SkipQueue,
    confirmations: Confirmations,
    last: Option<Signed>,
    /// The hash of the extension that was signed last, and its signature.
    last_extension: Option<(Hash, ThresholdSignature)>,
    /// Each node and each standby has at most one here. The first is the one being signed.
    waiting: VecDeque<Waiting>,
    round: Option<Round>,
    next_session: u64,
    actions: VecDeque<Action>,
}

impl Signer {
    pub fn new(roster: Arc<Roster>) -> Self {
        Self {
            queue: SkipQueue::new(roster),
            confirmations: Confirmations::default(),
            last: None,
            last_extension: None,
            waiting: VecDeque::new(),
            round: None,
            next_session: 0,
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn last(&self) -> Option<&Signed> {
        self.last.as_ref()
    }

    /// Takes a signature that was stored, or that another coordinator has made.
    pub fn remember(&mut self, signed: Signed) {
        let is_later = |last: &Signed| last.signable.place < signed.signable.place;
        if self.last.as_ref().is_none_or(is_later)
            && self.queue.roster().threshold_key().is_some_and(|key| signed.is_by(&key))
        {
            self.last = Some(signed);
        }
    }

    pub fn request(&mut self, now: Duration, id: u64, request: SignRequest) {
        self.waiting.push_back(Waiting { id, request, deadline: now + SIGN_TIMEOUT });
    }

    pub fn answered(&mut self, now: Duration, guardian: PublicKey, answer: Answer) {
        match self.queue.answered(now, guardian, answer) {
            Some((Purpose::Session(id), outcome)) => {
                if let Some(round) = &mut self.round {
                    round.answered(self.queue.roster(), id, guardian, outcome);
                }
            }
            Some((Purpose::Testimony { asker, challenge }, Outcome::Testimony(testimony))) => {
                let (asked, given) = ((asker, challenge), (guardian, testimony));
                self.confirmations.testified(now, &mut self.queue, asked, given);
            }
            _ => {}
        }
    }

    /// Does all that is due, and returns when to call again. Call it after each event too.
    pub fn advance(&mut self, now: Duration, view: &View) -> Option<Duration> {
        if self.queue.follow(&view.roster) {
            self.confirmations = Confirmations::default();
            self.round.iter_mut().for_each(Round::drop_sessions);
        }
        while let Some(result) = self.advance_first(now, view) {
            self.finish_first(now, result);
        }
        let next_confirmation = self.confirmations.advance(now, &mut self.queue);
        let next_probe = self.queue.advance(now, !self.waiting.is_empty());
        let deadline = self.waiting.front().map(|waiting| waiting.deadline);
        [next_confirmation, next_probe, deadline].into_iter().flatten().min()
    }

    /// The result of the first request, if it has one by now.
    fn advance_first(&mut self, now: Duration, view: &View) -> Option<SignResult> {
        let Waiting { request, deadline, .. } = self.waiting.front()?;
        if view.frozen {
            let text = "the key is frozen: the validator misses every block, and will be jailed";
            return Some(Err(Refusal::new(Unsigned::Frozen, text)));
        }
        let round = match &mut self.round {
            Some(round) => round,
            None => match self.begin(request) {
                Ok(round) => self.round.insert(round),
                Err(refusal) => return Some(Err(refusal)),
            },
        };
        if let Some(result) = round.result(&self.queue) {
            return Some(result);
        }
        if now < *deadline && !round.is_split(&self.queue) {
            self.next_session += 1;
            round.advance(now, &mut self.queue, self.next_session);
            // One that needs a guardian who is away must not hold up a later one that does not.
            let is_stuck =
                round.objections().next().is_some() && !round.is_under_way(now, &self.queue);
            let is_later = |other: &Waiting| other.request.signable.place > request.signable.place;
            if !(is_stuck && self.waiting.iter().any(is_later)) {
                return None;
            }
        }
        let mut text = format!("no signature in time: it takes {} guardians", self.queue.quorum());
        for (guardian, cause) in self.queue.absent(now).into_iter().chain(round.objections()) {
            text += &format!("; {guardian:.10}: {cause}");
        }
        Some(Err(Refusal::new(Unsigned::Missed, text)))
    }

    fn begin(&self, request: &SignRequest) -> Result<Round, Refusal> {
        let mut round = Round::new(request.signable.clone(), request.extension.clone());
        let Some(last) = &self.last else { return Ok(round) };
        if let Fit::Repeat(_) = Mark::Signed(last.signable.clone()).judge(&request.signable)? {
            round.adopt(last.clone());
            if let Some((hash, signature)) = self.last_extension
                && Some(hash) == extension_hash(request)
            {
                round.adopt_extension(signature);
            }
        }
        Ok(round)
    }

    fn finish_first(&mut self, now: Duration, result: SignResult) {
        let Some(Waiting { id, request, .. }) = self.waiting.pop_front() else { return };
        for liar in self.round.take().into_iter().flat_map(|round| round.liars) {
            self.queue.demote(now, &liar);
            self.actions.push_back(Action::BadShare(liar));
        }
        if let Ok(Signatures { signed, extension }) = &result {
            if let Some(latest) = extension_hash(&request).zip(*extension) {
                self.last_extension = Some(latest);
            }
            if self.last.as_ref() != Some(signed) {
                self.keep(now, signed);
            }
        }
        self.actions.push_back(Action::Reply(id, result));
    }

    fn keep(&mut self, now: Duration, signed: &Signed) {
        self.last = Some(signed.clone());
        self.actions.push_back(Action::Store(signed.clone()));
        if !self.queue.roster().head().standbys.is_empty() {
            for guardian in self.queue.prompt(now) {
                self.queue.call(now, guardian, Purpose::Other, Ask::Keep(signed.clone()));
            }
        }
    }
}

fn extension_hash(request: &SignRequest) -> Option<Hash> {
    Some(Hash::of(&request.signable.extension_bytes(&request.extension.as_ref()?.0)))
}
