//! Decides when a guardian raises an alert about its coordinator: either the coordinator has gone
//! silent, or it runs passes that give this guardian no turn. The caller supplies the time.

use std::time::Duration;

use tokio::time::Instant;

use crate::keys::{Hash, PublicKey};
use crate::roster::record::Record;
use crate::status::{CoordinatorAlert, Event};
use crate::view::View;

/// Whole passes without a turn before the alert is raised. A guardian that answers a pass's probes
/// gets a turn in it, so two such passes are no accident.
const MAX_PASSES_WITHOUT_TURN: u32 = 2;

pub(crate) struct CoordinatorWatchdog {
    key: Option<PublicKey>,
    /// None while this guardian has no seat.
    watched: Option<WatchedCoordinator>,
    alert: Option<CoordinatorAlert>,
}

/// What this guardian has seen of the current coordinator.
struct WatchedCoordinator {
    coordinator: PublicKey,
    /// When the watch on this coordinator began.
    since: Instant,
    /// When this guardian began to wait for its next turn.
    waiting_since: Instant,
    last_pass: Option<SeenPass>,
    /// Passes that have called since the last turn, the running one included.
    passes_without_turn: u32,
}

/// A pass that has called this guardian.
#[derive(Clone, Copy)]
struct SeenPass {
    id: u64,
    record: Hash,
}

impl CoordinatorWatchdog {
    pub fn new(key: Option<PublicKey>) -> Self {
        Self { key, watched: None, alert: None }
    }

    pub fn alert(&self) -> Option<CoordinatorAlert> {
        self.alert
    }

    /// Records a call that the guardian has accepted. `is_turn` is true if the call began a turn.
    pub fn called(&mut self, now: Instant, pass: u64, record: Hash, is_turn: bool) {
        let Some(watched) = &mut self.watched else { return };
        if watched.last_pass.is_none_or(|last| last.id != pass) {
            watched.last_pass = Some(SeenPass { id: pass, record });
            watched.passes_without_turn = watched.passes_without_turn.saturating_add(1);
        }
        if is_turn {
            watched.restart_wait(now);
        }
    }

    /// Updates the alert, and returns the event to emit if it has changed.
    ///
    /// `heard` is when rosters were last compared with the coordinator. That is the sign of life
    /// because, unlike a probe, it cannot be replayed.
    pub fn review(&mut self, now: Instant, view: &View, heard: Option<Instant>) -> Option<Event> {
        let alert = self.current_alert(now, view, heard);
        if alert == self.alert {
            return None;
        }
        self.alert = alert;
        Some(alert.map_or(Event::CoordinatorAlertEnded, Event::CoordinatorAlert))
    }

    fn current_alert(
        &mut self,
        now: Instant,
        view: &View,
        heard: Option<Instant>,
    ) -> Option<CoordinatorAlert> {
        let head = view.roster.head();
        let coordinator = head.coordinator;
        let is_seated = self.key.is_some_and(|key| head.seats(&key));
        if !is_seated {
            self.watched = None;
            return None;
        }
        // A new coordinator is not blamed for the old one's delays.
        if self.watched.as_ref().is_some_and(|watched| watched.coordinator != coordinator) {
            self.watched = None;
        }
        let watched = self.watched.get_or_insert(WatchedCoordinator {
            coordinator,
            since: now,
            waiting_since: now,
            last_pass: None,
            passes_without_turn: 0,
        });

        let last_heard = heard.map_or(watched.since, |heard| heard.max(watched.since));
        if now - last_heard > head.timing.grace_window + 2 * view.roster.sync_interval() {
            watched.restart_wait(now);
            return Some(CoordinatorAlert::Silent);
        }
        // This guardian answers no probe whose window is below its floor, so a missed turn is then
        // not the coordinator's fault.
        if head.timing.short_window < view.floor {
            watched.restart_wait(now);
        }
        let is_overdue = now - watched.waiting_since > watched.longest_wait(view);
        if is_overdue || watched.passes_without_turn > MAX_PASSES_WITHOUT_TURN {
            return Some(CoordinatorAlert::Starving);
        }
        None
    }
}

impl WatchedCoordinator {
    fn restart_wait(&mut self, now: Instant) {
        self.waiting_since = now;
        self.passes_without_turn = 0;
    }

    /// The longest honest wait for a turn: from the first turn of one pass to the last of the next.
    /// The timing comes from signed records, since a probe may state a longer one.
    fn longest_wait(&self, view: &View) -> Duration {
        let roster = &view.roster;
        let head = roster.head();
        let last = self.last_pass.and_then(|pass| roster.record(pass.record)).unwrap_or(head);
        let wait = |record: &Record| {
            let mut timing = record.timing;
            // While the key is frozen, a pass may keep the longer timing of any earlier record.
            if view.frozen {
                for earlier in roster.this_epoch() {
                    timing = timing.at_least(earlier.timing);
                }
            }
            2 * timing.longest_pass(record.guardians.len()) + timing.pause
        };
        wait(head).max(wait(last))
    }
}
