//! What the collector decides: when to check status, what a check means, and what it reports.
//! No actor, socket or clock.

use std::collections::VecDeque;

use reknit_net::PeerId;
use tokio::time::Instant;

use super::schedule::{self, Schedule};
use crate::report::{CollectorStatus, Ending, Reason};

/// The host's answer to a status check.
pub struct NodeStatus {
    pub active: bool,
    pub active_peers: Vec<PeerId>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    /// Ask the host, and give its answer to [`CollectorState::checked`].
    CheckStatus,
    WarnOfFailedCheck(String),
    /// A step in the collection of the activation with this number.
    Collect(u64, schedule::Action),
}

/// It outlives the actor's restarts, so they widen no bound.
pub struct CollectorState {
    schedule: Schedule,
    local_peer: PeerId,
    is_checking: bool,
    status: CollectorStatus,
    actions: VecDeque<Action>,
}

impl CollectorState {
    /// Unless it is `enabled`, it checks status and collects nothing.
    pub fn new(schedule: Schedule, local_peer: PeerId, enabled: bool) -> Self {
        let status = CollectorStatus { enabled, ..CollectorStatus::default() };
        Self { schedule, local_peer, is_checking: false, status, actions: VecDeque::new() }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// The actor has started or restarted, so no check is under way.
    pub fn started(&mut self, now: Instant) {
        self.is_checking = false;
        self.conclude(now);
    }

    pub fn tick(&mut self, now: Instant) {
        self.conclude(now);
        if !self.is_checking {
            self.is_checking = true;
            self.actions.push_back(Action::CheckStatus);
        }
    }

    pub fn checked(&mut self, now: Instant, answer: Result<NodeStatus, String>) {
        self.is_checking = false;
        match answer {
            Ok(NodeStatus { active, mut active_peers }) => {
                self.status.check_error = None;
                if self.status.enabled {
                    active_peers.retain(|peer| *peer != self.local_peer);
                    self.schedule.checked(now, active, &active_peers);
                }
            }
            Err(error) => {
                if self.status.check_error.as_ref() != Some(&error) {
                    self.actions.push_back(Action::WarnOfFailedCheck(error.clone()));
                }
                self.status.check_error = Some(error);
            }
        }
        self.conclude(now);
    }

    pub fn attempt_ended(&mut self, now: Instant, ending: Ending) {
        self.status.total.record(ending);
        self.schedule.attempt_ended(now, ending);
        self.conclude(now);
    }

    /// Ends every collection, once its attempts have ended.
    pub fn shut_down(&mut self, now: Instant) {
        self.schedule.stop(now, Reason::Shutdown);
        self.conclude(now);
    }

    pub fn status(&self, now: Instant) -> CollectorStatus {
        CollectorStatus {
            active: self.schedule.active(),
            collection: self.schedule.collection(now),
            ..self.status.clone()
        }
    }

    /// Ends the collections that are over, and takes on all that the schedule has decided.
    fn conclude(&mut self, now: Instant) {
        self.schedule.conclude(now);
        while let Some((activation, action)) = self.schedule.next_action() {
            match &action {
                schedule::Action::Launch { peers, .. } => {
                    self.status.total.requests += peers.len() as u64;
                }
                schedule::Action::Ended(report) => self.status.last = Some(*report),
                _ => {}
            }
            self.actions.push_back(Action::Collect(activation, action));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::{Config, WINDOW};

    fn state(enabled: bool) -> CollectorState {
        let schedule = Schedule::new(&Config::default(), Xoshiro256PlusPlus::seed_from_u64(1));
        CollectorState::new(schedule, PeerId::random(), enabled)
    }

    fn actions(state: &mut CollectorState) -> Vec<Action> {
        std::iter::from_fn(|| state.next_action()).collect()
    }

    fn active_with(peers: &[PeerId]) -> Result<NodeStatus, String> {
        Ok(NodeStatus { active: true, active_peers: peers.into() })
    }

    #[test]
    fn one_check_runs_at_a_time_and_a_restart_forgets_it() {
        let (now, mut state) = (Instant::now(), state(true));
        state.tick(now);
        state.tick(now);
        assert_eq!(actions(&mut state), [Action::CheckStatus]);
        state.started(now);
        state.tick(now);
        assert_eq!(actions(&mut state), [Action::CheckStatus]);
    }

    #[test]
    fn warns_once_of_each_failure_and_forgets_it_on_an_answer() {
        let (now, mut state) = (Instant::now(), state(false));
        for error in ["down", "down", "slow"] {
            state.checked(now, Err(error.into()));
        }
        let warnings = ["down", "slow"].map(|error| Action::WarnOfFailedCheck(error.into()));
        assert_eq!(actions(&mut state), warnings);
        state.checked(now, active_with(&[]));
        assert_eq!(state.status(now).check_error, None);
    }

    #[test]
    fn a_disabled_collector_asks_nobody() {
        let (now, mut state) = (Instant::now(), state(false));
        state.checked(now, active_with(&[PeerId::random()]));
        assert_eq!(actions(&mut state), []);
    }

    #[test]
    fn never_asks_its_own_node() {
        let (now, mut state, other) = (Instant::now(), state(true), PeerId::random());
        state.checked(now, active_with(&[state.local_peer, other]));
        let Some(Action::Collect(1, schedule::Action::Launch { peers, .. })) =
            actions(&mut state).pop()
        else {
            panic!("no group was launched");
        };
        assert_eq!(peers, [other]);
        assert_eq!(state.status(now).total.requests, 1);
    }

    #[test]
    fn the_window_closes_though_checks_fail() {
        let (start, mut state) = (Instant::now(), state(true));
        state.checked(start, active_with(&[]));
        state.checked(start + WINDOW, Err("down".into()));
        assert_eq!(state.status(start + WINDOW).last.unwrap().reason, Reason::WindowExhausted);
    }

    #[test]
    fn a_shutdown_reports_only_once_the_last_attempt_is_counted() {
        let (now, mut state) = (Instant::now(), state(true));
        state.checked(now, active_with(&[PeerId::random()]));
        state.shut_down(now);
        assert_eq!(state.status(now).last, None);
        state.attempt_ended(now, Ending::Partial);
        let report = state.status(now).last.unwrap();
        assert_eq!((report.reason, report.counts.partial), (Reason::Shutdown, 1));
    }
}
