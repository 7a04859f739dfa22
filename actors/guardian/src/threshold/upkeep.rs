//! When the coordinator holds a ceremony: for a new key, after a vote that calls for new shares, and
//! for a refresh. It also counts the shares. No actor, clock, disk or network.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::StdRng;
use reknit_supervise::backoff::Backoff;

use super::census::ShareCount;
use super::ceremony::{Ceremony, Ending, Failure, Round};
use super::message::{Basis, KeyReply, KeyStep, Plan};
use super::sharing::Certificate;
use crate::limits::LONGEST_CEREMONY_PAUSE;
use crate::{CeremonyStatus, Error, Event, Hash, PublicKey, Roster, Scheme};

#[derive(Debug)]
pub(crate) enum Action {
    /// Send this, and tell [`Upkeep::call_ended`].
    Call {
        id: CallId,
        step: KeyStep,
    },
    /// Merge this into the roster.
    Publish(Certificate),
    Emit(Event),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallId {
    pub guardian: PublicKey,
    basis: Basis,
    /// None for a check.
    ceremony: Option<(Plan, Round)>,
}

impl CallId {
    pub fn is_of_ceremony(&self) -> bool {
        self.ceremony.is_some()
    }
}

/// What is known and under way for one record and one sharing.
struct Term {
    roster: Arc<Roster>,
    basis: Basis,
    /// What each holder's last check found, or none if it failed.
    holds: BTreeMap<PublicKey, Option<KeyReply>>,
    rounds_of_checks: u32,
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
    /// It is published again and again, until the roster has it.
    Certified {
        certificate: Box<Certificate>,
        retry_at: Duration,
    },
}

/// Spaces ceremonies out, so that a guardian who spoils each leaves time to sign.
#[derive(Default)]
struct Pacing {
    in_a_row: u32,
    last_ended: Duration,
}

pub(crate) struct Upkeep {
    key: Option<PublicKey>,
    nonces: StdRng,
    /// The new key that somebody waits for.
    wanted: Option<Scheme>,
    /// Somebody waits for new shares, or they are due.
    wants_refresh: bool,
    term: Option<Term>,
    pacing: Pacing,
    actions: VecDeque<Action>,
}

impl Upkeep {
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

    /// Says which kind of key to generate if there is none, or that nobody waits for one.
    pub fn want(&mut self, scheme: Option<Scheme>) {
        if scheme.is_some() && self.wanted.is_none() {
            self.pacing = Pacing::default();
        }
        self.wanted = scheme;
    }

    pub fn want_refresh(&mut self, is_wanted: bool) {
        if is_wanted && !self.wants_refresh {
            self.pacing = Pacing::default();
        }
        self.wants_refresh = is_wanted;
    }

    /// Whether a threshold know the certificate of `roster` and have their shares. From then on it
    /// outlives this node's disk.
    pub fn is_key_in_place(&self, roster: &Roster) -> bool {
        let is_current = self.term.as_ref().is_some_and(|term| term.basis == Basis::of(roster));
        is_current && self.count().is_some_and(|count| count.holding.len() >= count.threshold)
    }

    /// None until every holder has answered or has had time to.
    pub fn count(&self) -> Option<ShareCount> {
        let term = self.term.as_ref()?;
        let sharing = term.roster.sharing()?;
        if term.holds.len() < sharing.holders.len() && term.rounds_of_checks < 2 {
            return None;
        }
        let replies = term.holds.iter().filter_map(|(key, reply)| Some((*key, reply.clone()?)));
        Some(ShareCount::of(&term.roster, sharing, &replies.collect()))
    }

    pub fn status(&self) -> Option<CeremonyStatus> {
        let term = self.term.as_ref()?;
        self.needed(term)?;
        let waiting_for = match &term.work {
            Work::Running(ceremony) => ceremony.awaited(),
            _ => Vec::new(),
        };
        Some(CeremonyStatus { waiting_for, last_failure: term.last_failure.clone() })
    }

    /// The calls have died with the actor.
    pub fn restart(&mut self) {
        self.term = None;
        self.actions.clear();
    }

    /// Decides all that is due, and returns when to call again. Call it after each event too.
    pub fn advance(&mut self, now: Duration, roster: &Arc<Roster>) -> Option<Duration> {
        let leads = self.key == Some(roster.head().coordinator) && roster.rivals().is_empty();
        let has_work = roster.sharing().is_some() || self.wanted.is_some();
        let last = self.term.take();
        if !leads || !has_work {
            return None;
        }
        let basis = Basis::of(roster);
        if last.as_ref().is_some_and(|last| last.basis.record != basis.record) {
            self.pacing = Pacing::default();
        }
        let last = last.filter(|last| last.basis == basis);
        let mut term = last.unwrap_or_else(|| Term::new(now, roster.clone()));
        let next_check = self.check_shares(now, &mut term);
        let next_work = self.work(now, &mut term);
        self.term = Some(term);
        next_check.into_iter().chain(next_work).min()
    }

    pub fn call_ended(&mut self, now: Duration, id: CallId, reply: Result<KeyReply, Error>) {
        let Some(mut term) = self.term.take_if(|term| term.basis == id.basis) else { return };
        match (id.ceremony, &mut term.work) {
            (None, _) => {
                term.checking.remove(&id.guardian);
                term.holds.insert(id.guardian, reply.ok());
            }
            (Some(sent), Work::Running(running)) if sent == (running.plan(), running.round()) => {
                let ending = running.replied(now, id.guardian, reply);
                if let Some(ending) = ending {
                    self.end(now, &mut term, ending);
                }
            }
            _ => {}
        }
        self.term = Some(term);
    }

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

    fn work(&mut self, now: Duration, term: &mut Term) -> Option<Duration> {
        let interval = term.roster.sync_interval();
        let needed = self.needed(term);
        if needed.is_none() && matches!(&term.work, Work::Running(it) if it.round() == Round::Open)
        {
            term.work = Work::Idle;
        }
        match &mut term.work {
            Work::Idle => {
                let scheme = needed?;
                let start = self.pacing.next_start(interval);
                if now < start {
                    return Some(start);
                }
                let plan = Plan { nonce: Hash(self.nonces.random()), scheme };
                let ceremony = Ceremony::new(now, term.roster.clone(), plan, &term.suspects);
                term.work = Work::Running(ceremony.into());
                self.work(now, term)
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
                    self.end(now, term, Err(failure));
                    self.work(now, term)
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

    /// The scheme of the ceremony that is called for, if one is. A lost share alone calls for none.
    fn needed(&self, term: &Term) -> Option<Scheme> {
        let roster = &term.roster;
        let Some(sharing) = roster.sharing() else { return self.wanted };
        let is_needed = self.wants_refresh || roster.is_key_moving() || roster.awaits_redeal();
        is_needed.then_some(sharing.scheme)
    }

    fn end(&mut self, now: Duration, term: &mut Term, ending: Ending) {
        self.pacing.ended(now);
        let was_dealing = matches!(&term.work, Work::Running(it) if it.round() == Round::Deal);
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
        // The suspects may have been accused falsely, and the rest are too few.
        if was_dealing {
            term.suspects.clear();
        }
        term.work = Work::Idle;
        term.last_failure = Some(cause.clone());
        self.actions.push_back(Action::Emit(Event::CeremonyFailed(cause)));
    }
}

impl Term {
    fn new(now: Duration, roster: Arc<Roster>) -> Self {
        Self {
            basis: Basis::of(&roster),
            roster,
            holds: BTreeMap::new(),
            rounds_of_checks: 0,
            checking: BTreeSet::new(),
            next_check: now,
            work: Work::Idle,
            suspects: BTreeSet::new(),
            last_failure: None,
        }
    }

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
        if now > self.last_ended + 2 * LONGEST_CEREMONY_PAUSE {
            self.in_a_row = 0;
        }
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.last_ended = now;
    }
}
