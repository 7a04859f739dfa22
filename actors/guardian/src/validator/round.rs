//! One request on its way to a signature: which sessions are begun, and what the answers add up to.
//!
//! A session is one round trip. When a signer is late or fails, another session begins without it, and
//! the first stays open.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::mark::{Fit, Mark};
use super::message::{Ask, Order, Outcome, SignResult, Signatures, Signed};
use super::refusal::Refusal;
use super::signable::Signable;
use super::skip_queue::{Purpose, SkipQueue};
use crate::keys::PublicKey;
use crate::payload::Payload;
use crate::roster::chain::Roster;
use crate::threshold::message::Commitments;
use crate::threshold::roast::Parts;
use crate::threshold::scheme::ThresholdSignature;
use crate::threshold::sharing::Sharing;

struct Session {
    order: Order,
    signers: Vec<PublicKey>,
    /// One share for each part of the order.
    shares: BTreeMap<PublicKey, Vec<Payload>>,
}

pub(crate) struct Round {
    /// What is asked for, at the time that most guardians can still sign.
    signable: Signable,
    signature: Option<ThresholdSignature>,
    extension: Option<Payload>,
    extension_signature: Option<ThresholdSignature>,
    sessions: BTreeMap<u64, Session>,
    /// Those whose mark has the request already, with the one time at which each can sign it.
    bound: BTreeMap<PublicKey, Signable>,
    refusals: BTreeMap<PublicKey, Refusal>,
    /// How often each has been in a session. Those who gave no share in one are asked last.
    shares_owed: BTreeMap<PublicKey, u32>,
    pub liars: BTreeSet<PublicKey>,
}

impl Round {
    pub fn new(signable: Signable, extension: Option<Payload>) -> Self {
        Self {
            signable,
            signature: None,
            extension,
            extension_signature: None,
            sessions: BTreeMap::new(),
            bound: BTreeMap::new(),
            refusals: BTreeMap::new(),
            shares_owed: BTreeMap::new(),
            liars: BTreeSet::new(),
        }
    }

    /// The request has this signature already, so at most its extension needs one.
    pub fn adopt(&mut self, signed: Signed) {
        if self.signature.is_none() {
            (self.signable, self.signature) = (signed.signable, Some(signed.signature));
        }
    }

    pub fn adopt_extension(&mut self, signature: ThresholdSignature) {
        self.extension_signature = Some(signature);
    }

    /// The roster has changed, so no open session can finish.
    pub fn drop_sessions(&mut self) {
        self.sessions.clear();
    }

    /// The signatures, or the refusal of so many guardians that there can be none.
    pub fn result(&self, queue: &SkipQueue) -> Option<SignResult> {
        if let Some(signature) = self.signature
            && self.extension.is_some() == self.extension_signature.is_some()
        {
            let signed = Signed { signable: self.signable.clone(), signature };
            return Some(Ok(Signatures { signed, extension: self.extension_signature }));
        }
        let willing = queue.signers().filter(|signer| !self.refusals.contains_key(signer));
        if willing.count() >= queue.quorum() {
            return None;
        }
        self.refusals.values().next().cloned().map(Err)
    }

    /// Whether so many are bound to different times that none can have a quorum.
    pub fn is_split(&self, queue: &SkipQueue) -> bool {
        let can_have_quorum = |time: &Signable| {
            let willing = queue.signers().filter(|signer| !self.refusals.contains_key(signer));
            willing.filter(|signer| self.can_sign(signer, time)).count() >= queue.quorum()
        };
        !self.bound.is_empty() && !self.times().any(can_have_quorum)
    }

    /// Whether a session may yet finish in time. A spoilt one is heard out too, since its answers say
    /// which time can still be signed.
    pub fn is_under_way(&self, now: Duration, queue: &SkipQueue) -> bool {
        let mut asked = self.sessions.values().flat_map(|session| &session.signers);
        asked.any(|signer| queue.is_signing_in_time(now, signer))
    }

    /// The request at each time that may be signed.
    fn times(&self) -> impl Iterator<Item = &Signable> {
        let others = if self.signature.is_none() { self.bound.len() } else { 0 };
        [&self.signable].into_iter().chain(self.bound.values().take(others))
    }

    fn can_sign(&self, guardian: &PublicKey, time: &Signable) -> bool {
        self.bound.get(guardian).is_none_or(|bound| bound == time)
    }

    /// Why each of those who answered gave no share.
    pub fn objections(&self) -> impl Iterator<Item = (PublicKey, String)> {
        let refusals = self.refusals.iter().map(|(guardian, it)| (*guardian, it.to_string()));
        let split = self.bound.iter().filter(|(_, bound)| **bound != self.signable);
        let split = split.map(|(guardian, _)| (*guardian, "it signed this at another time".into()));
        let liars = self.liars.iter().map(|liar| (*liar, "it sent a bad share".into()));
        refusals.chain(split).chain(liars)
    }

    /// Begins the session `id`, unless one is under way or too few can sign.
    pub fn advance(&mut self, now: Duration, queue: &mut SkipQueue, id: u64) {
        if self.is_under_way(now, queue) {
            return;
        }
        let extension = self.extension.as_ref().filter(|_| self.extension_signature.is_none());
        let parts = usize::from(self.signature.is_none()) + usize::from(extension.is_some());
        let Some((signable, signers)) = self.choose(queue.available(now, parts), queue.quorum())
        else {
            return;
        };
        let mut commit = || -> Commitments {
            signers.iter().filter_map(|it| Some((*it, queue.take_commitment(it)?))).collect()
        };
        let order = Order {
            signable: signable.clone(),
            commitments: if self.signature.is_none() { Some(commit()) } else { None },
            extension: extension.map(|extension| (extension.clone(), commit())),
        };
        for signer in &signers {
            *self.shares_owed.entry(*signer).or_default() += 1;
            queue.call(now, *signer, Purpose::Session(id), Ask::Sign(order.clone()));
        }
        self.signable = signable;
        self.sessions.insert(id, Session { order, signers, shares: BTreeMap::new() });
    }

    /// A time that a quorum of the `available` can sign, and that quorum.
    fn choose(
        &self,
        mut available: Vec<PublicKey>,
        quorum: usize,
    ) -> Option<(Signable, Vec<PublicKey>)> {
        available.retain(|it| !self.refusals.contains_key(it) && !self.liars.contains(it));
        available.sort_by_key(|guardian| self.shares_owed.get(guardian).copied().unwrap_or(0));
        let mut candidates: Vec<_> = self.times().collect();
        // Each unbound guardian can be spent on one time only, so the best supported goes first.
        let support = |time: &Signable| self.bound.values().filter(|bound| *bound == time).count();
        candidates.sort_by_key(|time| std::cmp::Reverse(support(time)));
        candidates.into_iter().find_map(|time| {
            let able = available.iter().filter(|guardian| self.can_sign(guardian, time));
            let signers: Vec<_> = able.take(quorum).copied().collect();
            if signers.len() == quorum { Some((time.clone(), signers)) } else { None }
        })
    }

    pub fn answered(&mut self, roster: &Roster, id: u64, guardian: PublicKey, outcome: Outcome) {
        let (Some(session), Some(sharing)) = (self.sessions.get_mut(&id), roster.sharing()) else {
            return;
        };
        match outcome {
            Outcome::Shares(shares) => {
                self.shares_owed.entry(guardian).and_modify(|owed| *owed -= 1);
                self.bound.insert(guardian, session.order.signable.clone());
                session.shares.insert(guardian, shares);
                if session.shares.len() == session.signers.len() {
                    self.aggregate(sharing, id);
                }
            }
            Outcome::Marked { mark, signature } => self.marked(sharing, guardian, &mark, signature),
            Outcome::Failed(cause) => tracing::debug!(%guardian, ?cause, "no share of a vote"),
            Outcome::Done | Outcome::Testimony(_) => {}
        }
    }

    fn marked(
        &mut self,
        sharing: &Sharing,
        guardian: PublicKey,
        mark: &Mark,
        signature: Option<ThresholdSignature>,
    ) {
        match mark.judge(&self.signable) {
            Ok(Fit::Repeat(signable)) => {
                self.bound.insert(guardian, signable.clone());
                let signed =
                    signature.map(|it| Signed { signable: signable.clone(), signature: it });
                if let Some(signed) = signed.filter(|signed| signed.is_by(&sharing.key())) {
                    self.adopt(signed);
                }
            }
            Ok(Fit::Above) => {}
            Err(refusal) => drop(self.refusals.insert(guardian, refusal)),
        }
    }

    /// Shares are checked one by one only if their sum is no signature.
    fn aggregate(&mut self, sharing: &Sharing, id: u64) {
        let Some(Session { order, shares, .. }) = self.sessions.remove(&id) else { return };
        for (index, (message, commitments)) in order.parts().into_iter().enumerate() {
            let Ok(session) = sharing.scheme.suite().session(sharing, &message, commitments) else {
                return;
            };
            let share = |all: &Vec<Payload>| all.get(index).cloned().unwrap_or_default();
            let parts: Parts = shares.iter().map(|(signer, all)| (*signer, share(all))).collect();
            match session.aggregate(sharing, &parts) {
                Ok(signature) if index == 0 && order.commitments.is_some() => {
                    self.adopt(Signed { signable: order.signable.clone(), signature });
                }
                Ok(signature) => self.adopt_extension(signature),
                Err(_) => {
                    for (signer, share) in &parts {
                        if !sharing.place(signer).is_some_and(|at| session.is_share(at, share)) {
                            self.liars.insert(*signer);
                        }
                    }
                }
            }
        }
    }
}
