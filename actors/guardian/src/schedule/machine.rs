//! The skip schedule, with no clock, disk or network. Times count from any fixed origin.
//!
//! At each instant the caller reports what arrived, sends the [`Schedule::roll_call`], reports what
//! that brought back, and only then calls [`Schedule::advance`]: arrivals come before timers.
//! Nothing that depends on a pass id or an outcome is emitted until [`Schedule::stored`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::progress::{Progress, SeatState, Terms};
use crate::timing::Timing;

/// Something that happens to one guardian in a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// It is not present, and the pass waits for it.
    Window,
    /// Its window ended with no answer.
    Skip,
    /// It is not present, and the budget for waiting is spent.
    Defer,
    /// Its turn starts.
    Turn,
    /// Its result arrived.
    Done,
    /// Its turn reached the limit.
    Lapse,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Action<K> {
    Probe(K),
    Offer(K),
    Step(Step, K),
    End { stall: Duration },
}

#[derive(Debug)]
pub(crate) struct Schedule<K, R> {
    /// The running pass, or the last one.
    progress: Option<Progress<K, R>>,
    phase: Phase,
    unstored: bool,
}

#[derive(Debug)]
enum Phase {
    Paused { until: Duration },
    Running(Pass),
}

#[derive(Debug)]
struct Pass {
    start: Duration,
    id_stored: bool,
    next_roll_call: Duration,
    budget: Duration,
    /// Time with a turn running, up to the start of those that run now.
    in_turns: Duration,
    /// Since when a turn has been running without a break.
    busy_since: Option<Duration>,
    /// The next seat in order.
    cursor: usize,
    /// When each seat last answered.
    answered: Vec<Option<Duration>>,
    /// Oldest first. There is at most one, unless turns overlap, and never more than one window.
    slots: Vec<Slot>,
}

/// A window or a turn that is running.
#[derive(Debug, Clone, Copy)]
struct Slot {
    seat: usize,
    is_turn: bool,
    start: Duration,
    end: Duration,
    /// When the answer or result that ends it arrived.
    met: Option<Duration>,
}

impl<K: Clone + Ord, R: PartialEq> Schedule<K, R> {
    /// Starts afresh, or closes the stored pass and pauses.
    pub fn resume(progress: Option<Progress<K, R>>, now: Duration) -> Self {
        let pause = progress.as_ref().map(|last| last.terms.timing.pause).unwrap_or_default();
        Self { progress, phase: Phase::Paused { until: now + pause }, unstored: false }
    }

    pub fn progress(&self) -> Option<&Progress<K, R>> {
        self.progress.as_ref()
    }

    /// What must reach the disk before the schedule goes on.
    pub fn unstored(&self) -> Option<&Progress<K, R>> {
        self.progress().filter(|_| self.unstored)
    }

    pub fn stored(&mut self) {
        self.unstored = false;
        if let Phase::Running(pass) = &mut self.phase {
            pass.id_stored = true;
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    pub fn is_due(&self, now: Duration) -> bool {
        matches!(self.phase, Phase::Paused { until } if until <= now)
    }

    /// Who has the window, or else the oldest turn.
    pub fn current(&self) -> Option<(Step, &K)> {
        let (Phase::Running(pass), Some(progress)) = (&self.phase, &self.progress) else {
            return None;
        };
        let slot = pass.slots.iter().min_by_key(|slot| slot.is_turn)?;
        let step = if slot.is_turn { Step::Turn } else { Step::Window };
        Some((step, &progress.seats[slot.seat].guardian))
    }

    /// All whose turns are running.
    pub fn turns(&self) -> Vec<K> {
        let (Phase::Running(pass), Some(progress)) = (&self.phase, &self.progress) else {
            return Vec::new();
        };
        let turns = pass.slots.iter().filter(|slot| slot.is_turn);
        turns.map(|slot| progress.seats[slot.seat].guardian.clone()).collect()
    }

    /// The time in the running pass with no turn running.
    pub fn stall(&self, now: Duration) -> Option<Duration> {
        let Phase::Running(pass) = &self.phase else { return None };
        let until = pass.busy_since.unwrap_or(now);
        Some(until.saturating_sub(pass.start + pass.in_turns))
    }

    /// When to call again if nothing arrives.
    pub fn deadline(&self) -> Duration {
        match &self.phase {
            Phase::Paused { until } => *until,
            Phase::Running(pass) => {
                pass.slots.iter().map(|slot| slot.end).fold(pass.next_roll_call, Duration::min)
            }
        }
    }

    pub fn begin(&mut self, now: Duration, terms: Terms<K, R>, frozen: bool) -> &Progress<K, R> {
        let progress = Progress::after(self.progress(), terms, frozen);
        self.phase = Phase::Running(Pass {
            start: now,
            id_stored: false,
            next_roll_call: now,
            budget: progress.terms.timing.turn_limit,
            in_turns: Duration::ZERO,
            cursor: 0,
            answered: vec![None; progress.seats.len()],
            busy_since: None,
            slots: Vec::new(),
        });
        self.unstored = true;
        self.progress.insert(progress)
    }

    /// An answer arrived to the probe that `pass` sent at `sent`.
    pub fn answer(&mut self, now: Duration, pass: u64, guardian: &K, sent: Duration) {
        let Some((running, progress)) = self.running() else { return };
        let seat = progress.seats.iter().position(|seat| seat.guardian == *guardian);
        let timely = pass == progress.pass && now <= sent + progress.terms.timing.grace_window;
        let Some(seat) = seat.filter(|_| timely) else { return };
        running.answered[seat] = Some(now);
        running.meet(now, seat, false);
    }

    /// A result arrived to an offer of `pass`. Returns whether it counts.
    pub fn result(&mut self, now: Duration, pass: u64, guardian: &K) -> bool {
        let Some((running, progress)) = self.running() else { return false };
        let seat = progress.seats.iter().position(|seat| seat.guardian == *guardian);
        seat.is_some_and(|seat| pass == progress.pass && running.meet(now, seat, true))
    }

    /// The probes and the offer that are due.
    pub fn roll_call(&mut self, now: Duration) -> Vec<Action<K>> {
        let due = |(pass, _): &(&mut Pass, _)| pass.id_stored && pass.next_roll_call <= now;
        let Some((pass, progress)) = self.running().filter(due) else { return Vec::new() };
        while pass.next_roll_call <= now {
            pass.next_roll_call += progress.terms.timing.probe_interval;
        }
        let seats = progress.seats.iter().enumerate().filter(|(_, seat)| !seat.standing.had_turn());
        let calls = seats.filter_map(|(index, seat)| match pass.slot_of(index) {
            Some(slot) if slot.is_turn => {
                slot.met.is_none().then(|| Action::Offer(seat.guardian.clone()))
            }
            _ => Some(Action::Probe(seat.guardian.clone())),
        });
        calls.collect()
    }

    /// Takes one step, if any is due. Call it until it returns nothing.
    pub fn advance(&mut self, now: Duration) -> Vec<Action<K>> {
        if self.unstored {
            return Vec::new();
        }
        let stall = self.stall(now).unwrap_or_default();
        let Some((pass, progress)) = self.running() else { return Vec::new() };
        let timing = progress.terms.timing;
        let next = match pass.slots.iter().position(|slot| slot.met.is_some() || slot.end <= now) {
            Some(ended) => Some(pass.close(now, ended, &timing)),
            None if timing.overlap => pass.choose_beside(now, progress),
            None if pass.slots.is_empty() => pass.choose(now, progress),
            None => None,
        };
        let Some((step, index)) = next else {
            if !pass.slots.is_empty() {
                return Vec::new();
            }
            self.phase = Phase::Paused { until: now + timing.pause };
            return vec![Action::End { stall }];
        };
        let seat = &mut progress.seats[index];
        let mut actions = vec![Action::Step(step, seat.guardian.clone())];
        let slot = |is_turn, length| Slot {
            seat: index,
            is_turn,
            start: now,
            end: now + length,
            met: None,
        };
        let before = seat.standing;
        match step {
            Step::Window => {
                let length = if seat.marked { timing.short_window } else { timing.grace_window };
                pass.slots.push(slot(false, length));
                actions.push(Action::Probe(seat.guardian.clone()));
            }
            Step::Turn => {
                pass.slots.push(slot(true, timing.turn_limit));
                pass.busy_since.get_or_insert(now);
                actions.push(Action::Offer(seat.guardian.clone()));
            }
            Step::Skip => {
                seat.standing = SeatState::Skipped;
                seat.marked = true;
            }
            Step::Lapse => {
                seat.standing = SeatState::Lapsed;
                seat.marked = true;
            }
            Step::Defer => seat.standing = SeatState::Deferred,
            Step::Done => seat.standing = SeatState::Done,
        }
        self.unstored = seat.standing != before;
        actions
    }

    fn running(&mut self) -> Option<(&mut Pass, &mut Progress<K, R>)> {
        match &mut self.phase {
            Phase::Running(pass) => Some((pass, self.progress.as_mut()?)),
            Phase::Paused { .. } => None,
        }
    }
}

impl Pass {
    fn slot_of(&self, seat: usize) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.seat == seat)
    }

    fn is_present(&self, now: Duration, seat: usize, timing: &Timing) -> bool {
        self.answered[seat].is_some_and(|at| now < at + timing.short_window)
    }

    /// Whether a turn that began now could outlast the bound on a pass with overlapping turns.
    fn is_too_late(&self, now: Duration, timing: &Timing) -> bool {
        timing.overlap && now > self.start + timing.worst_stall()
    }

    fn meet(&mut self, now: Duration, seat: usize, is_turn: bool) -> bool {
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.seat == seat) else { return false };
        let is_awaited = slot.is_turn == is_turn && slot.met.is_none();
        if !is_awaited || now > slot.end {
            return false;
        }
        slot.met = Some(now);
        true
    }

    fn close(&mut self, now: Duration, index: usize, timing: &Timing) -> (Step, usize) {
        let slot = self.slots.remove(index);
        let met = slot.met.is_some();
        let spent = now - slot.start;
        let is_busy = self.slots.iter().any(|slot| slot.is_turn);
        if let Some(since) = self.busy_since.take_if(|_| !is_busy) {
            self.in_turns += now - since;
        }
        // Even an answered window is charged, or late answers could stall a pass n times over.
        if !(slot.is_turn && met) {
            self.budget = self.budget.saturating_sub(spent);
        }
        let step = match (slot.is_turn, met) {
            (false, true) if self.is_too_late(now, timing) => Step::Defer,
            (false, true) => Step::Turn,
            (false, false) => Step::Skip,
            (true, true) => Step::Done,
            (true, false) => Step::Lapse,
        };
        (step, slot.seat)
    }

    /// The next step, or none at the end of the pass.
    fn choose<K: Ord, R>(&mut self, now: Duration, of: &Progress<K, R>) -> Option<(Step, usize)> {
        let present = |seat: usize| self.is_present(now, seat, &of.terms.timing);
        let returned = (0..self.cursor).filter(|&i| of.seats[i].standing.is_queued() && present(i));
        // Roster order, so that whoever controls the network cannot choose who goes first.
        let place = |&i: &usize| of.terms.guardians.iter().position(|g| *g == of.seats[i].guardian);
        if let Some(seat) = returned.min_by_key(place) {
            return Some((Step::Turn, seat));
        }
        let seat = Some(self.cursor).filter(|&seat| seat < of.seats.len())?;
        let step = match present(seat) {
            true => Step::Turn,
            false if self.budget.is_zero() => Step::Defer,
            false => Step::Window,
        };
        self.cursor += 1;
        Some((step, seat))
    }

    /// The next step where turns overlap, or none if nothing can start now.
    fn choose_beside<K, R>(&mut self, now: Duration, of: &Progress<K, R>) -> Option<(Step, usize)> {
        let timing = &of.terms.timing;
        let is_owed =
            |seat: &usize| !of.seats[*seat].standing.had_turn() && self.slot_of(*seat).is_none();
        let may_start = !self.is_too_late(now, timing);
        let present =
            (0..of.seats.len()).filter(is_owed).find(|&i| self.is_present(now, i, timing));
        if let Some(seat) = present.filter(|_| may_start) {
            return Some((Step::Turn, seat));
        }
        if self.slots.iter().any(|slot| !slot.is_turn) {
            return None;
        }
        let seat = (self.cursor..of.seats.len()).find(is_owed)?;
        self.cursor = seat + 1;
        // Windows follow each other from the start, so the clock is the budget.
        let has_budget = now < self.start + timing.turn_limit;
        Some((if has_budget { Step::Window } else { Step::Defer }, seat))
    }
}
