//! The skip schedule, with no clock, disk or network. Times count from any fixed origin.
//!
//! At each instant the caller reports what arrived, sends the [`Schedule::roll_call`], reports what
//! that brought back, and only then calls [`Schedule::advance`]: arrivals come before timers.
//! Nothing that depends on a pass id or an outcome is emitted until [`Schedule::stored`].

mod player;
mod progress;
pub(crate) mod timeline;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use self::progress::{Progress, Terms};
pub use self::progress::{Seat, SeatState};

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
    in_turns: Duration,
    /// The next seat in order.
    cursor: usize,
    /// When each seat last answered.
    answered: Vec<Option<Duration>>,
    slot: Option<Slot>,
}

/// The one window or turn that is running.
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

    /// Who has the window or the turn.
    pub fn current(&self) -> Option<(Step, &K)> {
        let (Phase::Running(pass), Some(progress)) = (&self.phase, &self.progress) else {
            return None;
        };
        let slot = pass.slot?;
        let step = if slot.is_turn { Step::Turn } else { Step::Window };
        Some((step, &progress.seats[slot.seat].guardian))
    }

    /// The time in the running pass with no turn running.
    pub fn stall(&self, now: Duration) -> Option<Duration> {
        let Phase::Running(pass) = &self.phase else { return None };
        let until = pass.slot.filter(|slot| slot.is_turn).map_or(now, |slot| slot.start);
        Some(until.saturating_sub(pass.start + pass.in_turns))
    }

    /// When to call again if nothing arrives.
    pub fn deadline(&self) -> Duration {
        match &self.phase {
            Phase::Paused { until } => *until,
            Phase::Running(pass) => {
                pass.slot.map_or(Duration::MAX, |slot| slot.end).min(pass.next_roll_call)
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
            slot: None,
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
        let calls = seats.filter_map(|(index, seat)| match pass.slot {
            Some(slot) if slot.is_turn && slot.seat == index => {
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
        let next = match pass.slot {
            Some(slot) if slot.met.is_none() && now < slot.end => return Vec::new(),
            Some(slot) => Some(pass.close(now, slot)),
            None => pass.choose(now, progress),
        };
        let Some((step, index)) = next else {
            self.phase = Phase::Paused { until: now + progress.terms.timing.pause };
            return vec![Action::End { stall }];
        };
        let timing = progress.terms.timing;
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
                pass.slot = Some(slot(false, length));
                actions.push(Action::Probe(seat.guardian.clone()));
            }
            Step::Turn => {
                pass.slot = Some(slot(true, timing.turn_limit));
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
    fn meet(&mut self, now: Duration, seat: usize, is_turn: bool) -> bool {
        let Some(slot) = &mut self.slot else { return false };
        let is_awaited = slot.seat == seat && slot.is_turn == is_turn && slot.met.is_none();
        if !is_awaited || now > slot.end {
            return false;
        }
        slot.met = Some(now);
        true
    }

    fn close(&mut self, now: Duration, slot: Slot) -> (Step, usize) {
        self.slot = None;
        let met = slot.met.is_some();
        let spent = now - slot.start;
        if slot.is_turn {
            self.in_turns += spent;
        }
        // Even an answered window is charged, or late answers could stall a pass n times over.
        if !(slot.is_turn && met) {
            self.budget = self.budget.saturating_sub(spent);
        }
        let step = match (slot.is_turn, met) {
            (false, true) => Step::Turn,
            (false, false) => Step::Skip,
            (true, true) => Step::Done,
            (true, false) => Step::Lapse,
        };
        (step, slot.seat)
    }

    /// The next step, or none at the end of the pass.
    fn choose<K: Ord, R>(&mut self, now: Duration, of: &Progress<K, R>) -> Option<(Step, usize)> {
        let present = |seat: usize| {
            self.answered[seat].is_some_and(|at| now < at + of.terms.timing.short_window)
        };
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
}
