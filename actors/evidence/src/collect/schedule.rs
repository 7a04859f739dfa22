//! When a collection is armed, launches a group and ends. No actor, socket or clock.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;
use reknit_net::PeerId;
use reknit_supervise::backoff::Backoff;
use tokio::time::Instant;

use super::rotation::Rotation;
use crate::config::{Config, WINDOW};
use crate::report::{Collection, Counts, Ending, Reason, Report};

/// Attempts that one activation may launch.
pub const MAX_REQUESTS: u64 = 50;
/// The wait between groups, before jitter takes up to half of it off.
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(60));
/// How long a Bifrost may refuse a rightful peer: it reads its list of members once a minute, from
/// a reply that it keeps for a block of 6 s.
const MEMBERS_REFRESH: Duration = Duration::from_secs(66);

/// What the collector must do or say, about the activation that it comes with.
#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Armed,
    Launch { peers: Vec<PeerId>, deadline: Instant },
    CancelGroup,
    GroupEnded { round: u32, group: Counts },
    Ended(Report),
}

/// The collection of one activation.
struct Activation {
    number: u64,
    armed: Instant,
    window_end: Instant,
    not_before: Instant,
    rounds: u32,
    counts: Counts,
    /// The latest group alone.
    group: Counts,
    rotation: Rotation,
    stopped: Option<Reason>,
}

impl Activation {
    /// Why it is over, once no attempt runs.
    fn reason(&self, now: Instant) -> Option<Reason> {
        match () {
            () if self.counts.running() > 0 => None,
            () if self.counts.completed_non_empty > 0 => Some(Reason::NonEmptyCompletion),
            () if now >= self.window_end => Some(Reason::WindowExhausted),
            () if self.stopped.is_some() => self.stopped,
            () => (self.counts.requests >= MAX_REQUESTS).then_some(Reason::RequestsExhausted),
        }
    }

    /// Jitter takes off no more than lets the last group come after [`MEMBERS_REFRESH`].
    fn back_off(&mut self, now: Instant, ask_peers: u64, rng: &mut Xoshiro256PlusPlus) {
        let full = BACKOFF.after(self.rounds);
        let groups_left = (MAX_REQUESTS - self.counts.requests).div_ceil(ask_peers) as u32;
        let later_waits = (1..groups_left).map(|ahead| BACKOFF.after(self.rounds + ahead)).sum();
        let until_refresh = (self.armed + MEMBERS_REFRESH).saturating_duration_since(now);
        let least = until_refresh.saturating_sub(later_waits).clamp(full / 2, full);
        self.not_before = now + rng.random_range(least..=full);
    }
}

pub struct Schedule {
    ask_peers: u64,
    attempt_timeout: Duration,
    rng: Xoshiro256PlusPlus,
    active: Option<bool>,
    activations: u64,
    /// Oldest first. Only the first may have a group; a second waits for that group to be joined.
    open: Vec<Activation>,
    actions: VecDeque<(u64, Action)>,
}

impl Schedule {
    pub fn new(config: &Config, rng: Xoshiro256PlusPlus) -> Self {
        Self {
            ask_peers: config.ask_peers as u64,
            attempt_timeout: config.state_sync_timeout,
            rng,
            active: None,
            activations: 0,
            open: Vec::new(),
            actions: VecDeque::new(),
        }
    }

    pub fn next_action(&mut self) -> Option<(u64, Action)> {
        self.actions.pop_front()
    }

    pub fn active(&self) -> Option<bool> {
        self.active
    }

    /// A tick whose status check answered.
    pub fn checked(&mut self, now: Instant, active: bool, eligible: &[PeerId]) {
        let was_active = self.active == Some(true);
        self.active = Some(active);
        if active && !was_active {
            self.arm(now);
        } else if !active {
            self.stop(now, Reason::Cancelled);
        }
        self.conclude(now);
        self.launch(now, eligible);
    }

    pub fn attempt_ended(&mut self, now: Instant, ending: Ending) {
        let Some(activation) = self.open.first_mut() else { return };
        activation.counts.record(ending);
        activation.group.record(ending);
        if activation.group.running() == 0 {
            activation.back_off(now, self.ask_peers, &mut self.rng);
            let ended = Action::GroupEnded { round: activation.rounds, group: activation.group };
            self.actions.push_back((activation.number, ended));
        }
        self.conclude(now);
    }

    /// Ends every collection, as soon as its group has been joined.
    pub fn stop(&mut self, now: Instant, reason: Reason) {
        for activation in self.open.iter_mut().filter(|open| open.stopped.is_none()) {
            activation.stopped = Some(reason);
            if activation.counts.running() > 0 {
                self.actions.push_back((activation.number, Action::CancelGroup));
            }
        }
        self.conclude(now);
    }

    /// Ends the collections that are over.
    pub fn conclude(&mut self, now: Instant) {
        self.open.retain(|activation| {
            let Some(reason) = activation.reason(now) else { return true };
            let counts = activation.counts;
            let report = Report { outcome: counts.outcome(), reason, counts };
            self.actions.push_back((activation.number, Action::Ended(report)));
            false
        });
    }

    pub fn collection(&self, now: Instant) -> Option<Collection> {
        self.open.last().map(|activation| Collection {
            rounds: activation.rounds,
            counts: activation.counts,
            window_left: Duration::from_secs((activation.window_end - now).as_secs()),
        })
    }

    fn arm(&mut self, now: Instant) {
        self.activations += 1;
        self.open.push(Activation {
            number: self.activations,
            armed: now,
            window_end: now + WINDOW,
            not_before: now,
            rounds: 0,
            counts: Counts::default(),
            group: Counts::default(),
            rotation: Rotation::default(),
            stopped: None,
        });
        self.actions.push_back((self.activations, Action::Armed));
    }

    fn launch(&mut self, now: Instant, eligible: &[PeerId]) {
        let is_due = |open: &&mut Activation| open.counts.running() == 0 && open.not_before <= now;
        let Some(activation) = self.open.first_mut().filter(is_due) else { return };
        let limit = self.ask_peers.min(MAX_REQUESTS - activation.counts.requests);
        let peers = activation.rotation.choose(eligible, limit as usize, &mut self.rng);
        activation.rounds += 1;
        if peers.is_empty() {
            activation.back_off(now, self.ask_peers, &mut self.rng);
        }
        activation.counts.requests += peers.len() as u64;
        activation.group = Counts { requests: peers.len() as u64, ..Counts::default() };
        let deadline = activation.window_end.min(now + self.attempt_timeout);
        self.actions.push_back((activation.number, Action::Launch { peers, deadline }));
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn launched(now: Instant, peer: PeerId) -> Schedule {
        let mut schedule = Schedule::new(&Config::default(), Xoshiro256PlusPlus::seed_from_u64(1));
        schedule.checked(now, true, &[peer]);
        assert!(matches!(
            actions(&mut schedule)[..],
            [(1, Action::Armed), (1, Action::Launch { .. })]
        ));
        schedule
    }

    fn actions(schedule: &mut Schedule) -> Vec<(u64, Action)> {
        std::iter::from_fn(|| schedule.next_action()).collect()
    }

    #[test]
    fn a_new_activation_waits_for_the_old_group_and_pays_for_the_wait() {
        let (start, peer) = (Instant::now(), PeerId::random());
        let mut schedule = launched(start, peer);
        schedule.checked(start, false, &[peer]);
        schedule.checked(start, true, &[peer]);
        let late = start + WINDOW - Duration::from_secs(60);
        schedule.checked(late, true, &[peer]);
        assert_eq!(actions(&mut schedule), [(1, Action::CancelGroup), (2, Action::Armed)]);

        schedule.attempt_ended(late, Ending::Failed);
        schedule.checked(late, true, &[peer]);
        let launch = Action::Launch { peers: vec![peer], deadline: start + WINDOW };
        assert_eq!(actions(&mut schedule).pop(), Some((2, launch)));
    }

    #[test]
    fn of_several_reasons_the_first_in_bifrosts_order_is_given() {
        for (after, ending, reason) in [
            (WINDOW, Ending::CompletedNonEmpty, Reason::NonEmptyCompletion),
            (WINDOW, Ending::Partial, Reason::WindowExhausted),
            (Duration::ZERO, Ending::Partial, Reason::Cancelled),
        ] {
            let start = Instant::now();
            let mut schedule = launched(start, PeerId::random());
            schedule.stop(start, Reason::Cancelled);
            schedule.stop(start, Reason::Shutdown);
            schedule.attempt_ended(start + after, ending);
            let last = actions(&mut schedule).pop();
            assert!(matches!(last, Some((1, Action::Ended(report))) if report.reason == reason));
        }
    }
}
