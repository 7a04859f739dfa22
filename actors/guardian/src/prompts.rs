//! Offers out of turn, so that a signature need not wait for a pass. No actor, clock or network.
//!
//! They are made only where turns overlap, since elsewhere the guardians' actions depend on each
//! other. Each guardian has one at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use reknit_supervise::backoff::Backoff;

use crate::call::{Call, OUT_OF_TURN};
use crate::keys::{Hash, PublicKey};
use crate::limits::FIRST_PROMPT_RETRY;
use crate::payload::Payload;
use crate::requests::Requests;
use crate::view::View;

#[derive(Default)]
pub(crate) struct Prompts(BTreeMap<PublicKey, Prompt>);

struct Prompt {
    /// A repeat is the very same call, by which the guardian knows not to act twice.
    call: Call,
    failures: u32,
    /// None while the call is out.
    retry_at: Option<Duration>,
}

impl Prompts {
    /// The calls to make now.
    pub fn due(
        &mut self,
        now: Duration,
        view: &View,
        requests: &Requests,
        nonces: &mut StdRng,
    ) -> Vec<Call> {
        let head = view.roster.head();
        let is_active = head.timing.overlap && !view.frozen;
        let wanted = |guardian: &PublicKey| {
            let is_asked =
                is_active && head.seats(guardian) && view.directory.contains_key(guardian);
            requests.next_to_sign(guardian, head.epoch).filter(|_| is_asked)
        };
        self.0.retain(|guardian, prompt| {
            let request = prompt.call.request.as_ref().map(Payload::as_ref);
            prompt.retry_at.is_none()
                || wanted(guardian) == request && prompt.call.record == head.hash()
        });
        let mut calls = Vec::new();
        for guardian in &head.guardians {
            let Some(request) = wanted(guardian) else { continue };
            let prompt = self.0.entry(*guardian).or_insert_with(|| {
                let call = Call {
                    group: view.roster.group(),
                    pass: OUT_OF_TURN,
                    nonce: Hash(nonces.random()),
                    record: head.hash(),
                    guardian: *guardian,
                    pace: head.timing.pace(),
                    request: Some(Payload(request.into())),
                };
                Prompt { call, failures: 0, retry_at: Some(now) }
            });
            if prompt.retry_at.take_if(|at| *at <= now).is_some() {
                calls.push(prompt.call.clone());
            }
        }
        calls
    }

    pub fn next_wake(&self) -> Option<Duration> {
        self.0.values().filter_map(|prompt| prompt.retry_at).min()
    }

    pub fn answered(&mut self, guardian: &PublicKey) {
        self.0.remove(guardian);
    }

    pub fn failed(&mut self, now: Duration, guardian: &PublicKey) {
        if let Some(prompt) = self.0.get_mut(guardian) {
            prompt.failures = prompt.failures.saturating_add(1);
            let backoff = Backoff::new(FIRST_PROMPT_RETRY, prompt.call.pace.probe_interval);
            prompt.retry_at = Some(now + backoff.after(prompt.failures));
        }
    }
}
