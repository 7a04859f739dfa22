//! Decides when the coordinator runs a ceremony: to generate the key, to reshare it after a vote,
//! or to refresh the shares. It also asks each holder at intervals whether it has its share.
//! The caller supplies the time, and carries out each [`Action`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use reknit_net::PeerId;
use reknit_supervise::backoff::Backoff;

use super::census::ShareCount;
use super::ceremony::{Ceremony, Ending, Failure, Round};
use super::certificate::Certificate;
use super::message::{Basis, CeremonyPlan, KeyReply, KeyStep};
use super::scheme::Scheme;
use crate::error::Error;
use crate::keys::{Hash, PublicKey};
use crate::limits::LONGEST_CEREMONY_PAUSE;
use crate::roster::chain::Roster;
use crate::status::{CeremonyStatus, Event};
use crate::validator::chain::{ChainId, Validator};

/// What a caller asks of a new key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyKind {
    pub scheme: Scheme,
    /// The chain, if it is to be a validator's.
    pub chain: Option<ChainId>,
}

#[derive(Debug)]
pub(crate) enum Action {
    /// Send `step` to the guardian, and report the reply to [`ReshareScheduler::call_ended`].
    Call {
        id: CallId,
        step: KeyStep,
    },
    /// Merge this certificate into the roster.
    Publish(Certificate),
    Emit(Event),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId {
    pub guardian: PublicKey,
    basis: Basis,
    /// The ceremony and the round that the call belongs to. None for a check of the share.
    ceremony: Option<(CeremonyPlan, Round)>,
}

impl CallId {
    pub fn is_of_ceremony(&self) -> bool {
        self.ceremony.is_some()
    }
}

/// The state for one roster record and one sharing. It starts afresh when either changes.
struct Term {
    roster: Arc<Roster>,
    basis: Basis,
    /// Each holder's reply to its last check, or none if that call failed.
    check_replies: BTreeMap<PublicKey, Option<KeyReply>>,
    rounds_of_checks: u32,
    /// Holders whose check is still in flight.
    checking: BTreeSet<PublicKey>,
    next_check: Duration,
    work: Work,
    /// Holders that were accused of dealing a bad piece.
    suspects: BTreeSet<PublicKey>,
    last_failure: Option<String>,
}

enum Work {
    Idle,
    Running(Box<Ceremony>),
    /// The ceremony has succeeded. Its certificate is published repeatedly until the roster has it.
    Certified {
        certificate: Box<Certificate>,
        retry_at: Duration,
    },
}

/// The backoff between ceremonies. It leaves time to sign even if a guardian spoils every one.
#[derive(Default)]
struct Pacing {
    in_a_row: u32,
    last_ended: Duration,
}

pub(crate) struct ReshareScheduler {
    key: Option<PublicKey>,
    nonces: StdRng,
    /// The new key that a caller is waiting for.
    wanted: Option<KeyKind>,
    /// Whether a caller is waiting for new shares, or a refresh is due.
    wants_refresh: bool,
    term: Option<Term>,
    pacing: Pacing,
    actions: VecDeque<Action>,
}

impl ReshareScheduler {
    pub fn new(key: Option<PublicKey>, nonces: StdRng) -> Self {
        Self {
            key,
            nonces,
            wanted: None,
            wants_refresh: false,
            term: None,
            pacing: Pacing::default(),
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Sets the key to generate if the roster has none. `None` withdraws the request.
    pub fn want_key(&mut self, kind: Option<KeyKind>) {
        if kind.is_some() && self.wanted.is_none() {
            self.pacing = Pacing::default();
        }
        self.wanted = kind;
    }

    pub fn want_refresh(&mut self, is_wanted: bool) {
        if is_wanted && !self.wants_refresh {
            self.pacing = Pacing::default();
        }
        self.wants_refresh = is_wanted;
    }

    /// Whether a threshold of guardians have the certificate in `roster`, and their shares. From
    /// then on the key survives the loss of the coordinator's disk.
    pub fn is_key_in_place(&self, roster: &Roster) -> bool {
        let is_current = self.term.as_ref().is_some_and(|term| term.basis == Basis::of(roster));
        is_current && self.count().is_some_and(|count| count.holding.len() >= count.threshold)
    }

    /// The count of shares. None until every holder has replied, or a second round of checks began.
    pub fn count(&self) -> Option<ShareCount> {
        let term = self.term.as_ref()?;
        let sharing = term.roster.sharing()?;
        if term.check_replies.len() < sharing.holders.len() && term.rounds_of_checks < 2 {
            return None;
        }
        let mut replies = BTreeMap::new();
        for (holder, reply) in &term.check_replies {
            if let Some(reply) = reply {
                replies.insert(*holder, reply.clone());
            }
        }
        Some(ShareCount::of(&term.roster, sharing, &replies))
    }

    /// The ceremony that is needed, if one is. `directory` has the guardians that can be called.
    pub fn status(&self, directory: &BTreeMap<PublicKey, PeerId>) -> Option<CeremonyStatus> {
        let term = self.term.as_ref()?;
        self.needed_kind(term)?;
        let waiting_for = match &term.work {
            Work::Running(ceremony) => ceremony.awaited(),
            _ => Vec::new(),
        };
        let unlinked =
            waiting_for.iter().filter(|key| !directory.contains_key(key)).copied().collect();
        Some(CeremonyStatus { waiting_for, unlinked, last_failure: term.last_failure.clone() })
    }

    /// Forgets the work in progress, since the actor's restart has cancelled its calls.
    pub fn restart(&mut self) {
        self.term = None;
        self.actions.clear();
    }

    /// Queues the actions that are due, and returns the next deadline. Call it after each event too.
    pub fn advance(&mut self, now: Duration, roster: &Arc<Roster>) -> Option<Duration> {
        let is_coordinator =
            self.key == Some(roster.head().coordinator) && roster.rivals().is_empty();
        let has_work = roster.sharing().is_some() || self.wanted.is_some();
        let last = self.term.take();
        if !is_coordinator || !has_work {
            return None;
        }
        let basis = Basis::of(roster);
        // A new record may have removed the guardian that spoiled the ceremonies.
        if last.as_ref().is_some_and(|last| last.basis.record != basis.record) {
            self.pacing = Pacing::default();
        }
        let mut term = match last {
            Some(last) if last.basis == basis => last,
            _ => Term::new(now, roster.clone()),
        };
        let next_check = self.check_shares(now, &mut term);
        let next_work = self.advance_ceremony(now, &mut term);
        self.term = Some(term);
        next_check.into_iter().chain(next_work).min()
    }

    /// Takes the reply to a call. A reply from an earlier record, sharing or round is ignored.
    pub fn call_ended(&mut self, now: Duration, id: CallId, reply: Result<KeyReply, Error>) {
        let Some(mut term) = self.term.take_if(|term| term.basis == id.basis) else { return };
        match (id.ceremony, &mut term.work) {
            (None, _) => {
                term.checking.remove(&id.guardian);
                term.check_replies.insert(id.guardian, reply.ok());
            }
            (Some(sent), Work::Running(running)) if sent == (running.plan(), running.round()) => {
                let ending = running.replied(now, id.guardian, reply);
                if let Some(ending) = ending {
                    self.end_ceremony(now, &mut term, ending);
                }
            }
            _ => {}
        }
        self.term = Some(term);
    }

    /// Starts a round of checks if one is due, and returns the time of the next.
    fn check_shares(&mut self, now: Duration, term: &mut Term) -> Option<Duration> {
        let sharing = term.roster.sharing()?;
        if term.next_check <= now {
            term.next_check = now + term.roster.sync_interval();
            term.rounds_of_checks = term.rounds_of_checks.saturating_add(1);
            for &guardian in &sharing.holders {
                let is_idle = term.checking.insert(guardian);
                if is_idle {
                    let id = CallId { guardian, basis: term.basis, ceremony: None };
                    self.actions.push_back(Action::Call { id, step: KeyStep::Check });
                }
            }
        }
        Some(term.next_check)
    }

    /// Starts, continues or publishes the ceremony, and returns its next deadline.
    fn advance_ceremony(&mut self, now: Duration, term: &mut Term) -> Option<Duration> {
        let interval = term.roster.sync_interval();
        let needed = self.needed_kind(term);
        // A ceremony that is no longer needed is dropped, unless it is past its first round.
        if needed.is_none() && term.work.is_in_round(Round::Open) {
            term.work = Work::Idle;
        }
        match &mut term.work {
            Work::Idle => {
                let KeyKind { scheme, chain } = needed?;
                let start = self.pacing.next_start(interval);
                if now < start {
                    return Some(start);
                }
                let validator = chain.map(|chain| Validator { chain, imported: None });
                let plan = CeremonyPlan { nonce: Hash(self.nonces.random()), scheme, validator };
                let ceremony = Ceremony::new(now, term.roster.clone(), plan, &term.suspects);
                term.work = Work::Running(ceremony.into());
                self.advance_ceremony(now, term)
            }
            Work::Running(ceremony) => match ceremony.due(now) {
                Ok(calls) => {
                    let sent = Some((ceremony.plan(), ceremony.round()));
                    for (guardian, step) in calls {
                        let id = CallId { guardian, basis: term.basis, ceremony: sent };
                        self.actions.push_back(Action::Call { id, step });
                    }
                    ceremony.next_wake()
                }
                Err(failure) => {
                    self.end_ceremony(now, term, Err(failure));
                    self.advance_ceremony(now, term)
                }
            },
            Work::Certified { certificate, retry_at } => {
                if *retry_at <= now {
                    *retry_at = now + interval;
                    self.actions.push_back(Action::Publish(Certificate::clone(certificate)));
                }
                Some(*retry_at)
            }
        }
    }

    /// The key for which a ceremony is needed, if any. A lost share needs none until a vote
    /// grants its claim.
    fn needed_kind(&self, term: &Term) -> Option<KeyKind> {
        let roster = &term.roster;
        let Some(sharing) = roster.sharing() else { return self.wanted };
        if self.wants_refresh || roster.is_key_moving() || roster.awaits_redeal() {
            return Some(KeyKind { scheme: sharing.scheme, chain: None });
        }
        None
    }

    fn end_ceremony(&mut self, now: Duration, term: &mut Term, ending: Ending) {
        self.pacing.ended(now);
        let was_dealing = term.work.is_in_round(Round::Deal);
        let cause = match ending {
            Ok(certificate) => {
                term.work = Work::Certified { certificate: certificate.into(), retry_at: now };
                return;
            }
            Err(Failure::Accused { culprit, by }) => {
                term.suspect(culprit);
                format!("{by:.10} says that what {culprit:.10} sent is not sound")
            }
            Err(Failure::Other(cause)) => cause,
        };
        // The dealing round failed without the suspects. They may have been accused falsely, so the
        // next attempt asks them again.
        if was_dealing {
            term.suspects.clear();
        }
        term.work = Work::Idle;
        term.last_failure = Some(cause.clone());
        self.actions.push_back(Action::Emit(Event::CeremonyFailed(cause)));
    }
}

impl Work {
    fn is_in_round(&self, round: Round) -> bool {
        matches!(self, Self::Running(ceremony) if ceremony.round() == round)
    }
}

impl Term {
    fn new(now: Duration, roster: Arc<Roster>) -> Self {
        Self {
            basis: Basis::of(&roster),
            roster,
            check_replies: BTreeMap::new(),
            rounds_of_checks: 0,
            checking: BTreeSet::new(),
            next_check: now,
            work: Work::Idle,
            suspects: BTreeSet::new(),
            last_failure: None,
        }
    }

    /// Leaves `culprit` out of the next dealers, unless fewer than a threshold would remain.
    fn suspect(&mut self, culprit: PublicKey) {
        let Some(sharing) = self.roster.source() else { return };
        if sharing.place(&culprit).is_some() {
            self.suspects.insert(culprit);
        }
        if sharing.holders.len() - self.suspects.len() < sharing.threshold {
            self.suspects.clear();
        }
    }
}

impl Pacing {
    fn next_start(&self, interval: Duration) -> Duration {
        self.last_ended + Backoff::new(interval, LONGEST_CEREMONY_PAUSE).after(self.in_a_row)
    }

    fn ended(&mut self, now: Duration) {
        // The backoff starts again after a long quiet time.
        if now > self.last_ended + 2 * LONGEST_CEREMONY_PAUSE {
            self.in_a_row = 0;
        }
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.last_ended = now;
    }
}
