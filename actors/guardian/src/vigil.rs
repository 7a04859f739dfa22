//! A guardian's watch on its coordinator. No actor, clock, disk or network.

use std::time::Duration;

use tokio::time::Instant;

use crate::view::View;
use crate::{CoordinatorAlert, Event, Hash, PublicKey, Record};

/// Whoever answers a pass's probes gets a turn in it, so two passes with none are no accident.
const UNSERVED_PASSES: u32 = 2;

pub(crate) struct Vigil {
    key: Option<PublicKey>,
    watched: Option<Watched>,
    alert: Option<CoordinatorAlert>,
}

struct Watched {
    coordinator: PublicKey,
    since: Instant,
    /// When this guardian began to wait for its next turn.
    waiting_since: Instant,
    /// The newest pass that called, with its record.
    pass: Option<(u64, Hash)>,
    /// Passes that have called since the last turn, the running one included.
    unserved: u32,
}

impl Vigil {
    pub fn new(key: Option<PublicKey>) -> Self {
        Self { key, watched: None, alert: None }
    }

    pub fn alert(&self) -> Option<CoordinatorAlert> {
        self.alert
    }

    /// The guardian has admitted a call. `is_turn` if that began a turn.
    pub fn called(&mut self, now: Instant, pass: u64, record: Hash, is_turn: bool) {
        let Some(watched) = &mut self.watched else { return };
        if watched.pass.is_none_or(|(newest, _)| newest != pass) {
            watched.pass = Some((pass, record));
            watched.unserved = watched.unserved.saturating_add(1);
        }
        if is_turn {
            watched.forgive(now);
        }
    }

    /// `heard` is when rosters were last compared with the coordinator. Unlike a probe, that
    /// cannot be replayed. Gives the event to emit if the alert has changed.
    pub fn review(&mut self, now: Instant, view: &View, heard: Option<Instant>) -> Option<Event> {
        let alert = self.judge(now, view, heard);
        let before = std::mem::replace(&mut self.alert, alert);
        let event = alert.map_or(Event::CoordinatorAlertEnded, Event::CoordinatorAlert);
        (alert != before).then_some(event)
    }

    fn judge(
        &mut self,
        now: Instant,
        view: &View,
        heard: Option<Instant>,
    ) -> Option<CoordinatorAlert> {
        let head = view.roster.head();
        let coordinator = head.coordinator;
        let is_seated = self.key.is_some_and(|key| head.seats(&key));
        self.watched.take_if(|watched| !is_seated || watched.coordinator != coordinator);
        if !is_seated {
            return None;
        }
        let fresh =
            Watched { coordinator, since: now, waiting_since: now, pass: None, unserved: 0 };
        let watched = self.watched.get_or_insert(fresh);

        let last_heard = heard.map_or(watched.since, |heard| heard.max(watched.since));
        if now - last_heard > head.timing.grace_window + 2 * view.roster.sync_interval() {
            watched.forgive(now);
            return Some(CoordinatorAlert::Silent);
        }
        // A guardian that will not answer has only itself to blame.
        if head.timing.short_window < view.floor {
            watched.forgive(now);
        }
        let is_overdue = now - watched.waiting_since > watched.longest_wait(view);
        (is_overdue || watched.unserved > UNSERVED_PASSES).then_some(CoordinatorAlert::Starving)
    }
}

impl Watched {
    fn forgive(&mut self, now: Instant) {
        self.waiting_since = now;
        self.unserved = 0;
    }

    /// From the first turn of one pass to the last of the next. The values come from records,
    /// since a probe may state any that are longer.
    fn longest_wait(&self, view: &View) -> Duration {
        let roster = &view.roster;
        let head = roster.head();
        let last = self.pass.and_then(|(_, record)| roster.record(record)).unwrap_or(head);
        let wait = |record: &Record| {
            // A frozen pass may keep the longer values of any earlier record.
            let earlier = roster.this_epoch().filter(|_| view.frozen);
            let timing = earlier.fold(record.timing, |timing, it| timing.at_least(it.timing));
            2 * timing.longest_pass(record.guardians.len()) + timing.pause
        };
        wait(head).max(wait(last))
    }
}
