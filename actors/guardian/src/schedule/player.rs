//! Plays a timeline against the schedule, in virtual time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::machine::{Action, Schedule};
use super::progress::Terms;
use super::timeline::{Incident, SimulatedPass, SimulatedStep, Simulation, Timeline};
use crate::error::Error;

/// Guardians are their places in the roster, and records their versions.
struct World<'a> {
    timeline: &'a Timeline,
    schedule: Schedule<usize, u64>,
    head: Terms<usize, u64>,
    frozen: bool,
    now: Duration,
    down_until: Duration,
    /// When the work of this pass ends, for those who have started it.
    work_ends: BTreeMap<usize, Option<Duration>>,
    start: Duration,
    events: Vec<SimulatedStep>,
    passes: Vec<SimulatedPass>,
}

/// Gives up after `work` instants and messages.
fn play(timeline: &Timeline, mut work: usize) -> Result<Vec<SimulatedPass>, String> {
    let count = timeline.check()?;
    let mut incidents = VecDeque::from(timeline.incidents()?);
    let guardians = (0..timeline.guardians.len()).collect();
    let mut world = World {
        timeline,
        schedule: Schedule::resume(None, Duration::ZERO),
        head: Terms { record: 1, roster_record: 1, guardians, timing: timeline.params.into() },
        frozen: false,
        now: Duration::ZERO,
        down_until: Duration::ZERO,
        work_ends: BTreeMap::new(),
        start: Duration::ZERO,
        events: Vec::new(),
        passes: Vec::new(),
    };
    while world.passes.len() < count {
        while let Some((_, incident)) = incidents.pop_front_if(|(at, _)| *at <= world.now) {
            world.suffer(incident);
        }
        work = work.checked_sub(1 + world.run_instant()).ok_or(
            "it takes too many probes to simulate: ask for fewer passes or a longer probe interval",
        )?;
        let turns = world.schedule.turns();
        let work_ends = turns.iter().filter_map(|who| *world.work_ends.get(who)?);
        let work_ends = work_ends.filter(|end| *end > world.now);
        let others = work_ends.chain(incidents.front().map(|(at, _)| *at));
        world.now = others.fold(world.schedule.deadline(), Duration::min);
    }
    Ok(world.passes)
}

impl World<'_> {
    fn suffer(&mut self, incident: Incident) {
        match incident {
            Incident::Change(timing) => {
                let last = self.schedule.progress().map(|last| &last.terms);
                let shortens =
                    |of: &Terms<_, _>| timing.pace().shortens(&of.timing.pace()).is_some();
                if !(self.frozen && (shortens(&self.head) || last.is_some_and(shortens))) {
                    self.head.record += 1;
                    self.head.roster_record = self.head.record;
                    self.head.timing = timing;
                }
            }
            Incident::Freeze => self.frozen = true,
            Incident::Unfreeze => self.frozen = false,
            Incident::Crash { until } => {
                if let Some(stall) = self.schedule.stall(self.now) {
                    self.end_pass(stall);
                }
                self.down_until = self.down_until.max(until);
                self.schedule =
                    Schedule::resume(self.schedule.progress().cloned(), self.down_until);
            }
        }
    }

    /// Returns how much it did.
    fn run_instant(&mut self) -> usize {
        if self.schedule.is_due(self.now) {
            self.schedule.begin(self.now, self.head.clone(), self.frozen);
            self.schedule.stored();
            self.start = self.now;
        }
        for guardian in self.schedule.turns() {
            if self.work_ends.get(&guardian) == Some(&Some(self.now)) {
                self.carry_out(Action::Offer(guardian));
            }
        }
        let mut actions = self.schedule.roll_call(self.now);
        let mut done = 0;
        loop {
            done += actions.len();
            for action in actions {
                self.carry_out(action);
            }
            self.schedule.stored();
            actions = self.schedule.advance(self.now);
            if actions.is_empty() {
                return done;
            }
        }
    }

    fn carry_out(&mut self, action: Action<usize>) {
        let now = self.now;
        let guardians = &self.timeline.guardians;
        let pass = self.schedule.progress().map_or(0, |progress| progress.pass);
        match action {
            Action::Probe(who) | Action::Offer(who) if !guardians[who].is_online(now) => {}
            Action::Probe(who) => self.schedule.answer(now, pass, &who, now),
            Action::Offer(who) => {
                let end = guardians[who].turn.map(|work| now + work.0);
                if self.work_ends.entry(who).or_insert(end).is_some_and(|end| end <= now) {
                    self.schedule.result(now, pass, &who);
                }
            }
            Action::Step(kind, who) => {
                self.events.push(SimulatedStep { at: now, kind, who: guardians[who].name.clone() });
            }
            Action::End { stall } => self.end_pass(stall),
        }
    }

    fn end_pass(&mut self, stall: Duration) {
        let Some(progress) = self.schedule.progress() else { return };
        let names = |places: Vec<usize>| {
            places.into_iter().map(|place| self.timeline.guardians[place].name.clone()).collect()
        };
        self.work_ends.clear();
        self.passes.push(SimulatedPass {
            id: progress.pass,
            timing: progress.terms.timing,
            start: self.start,
            end: self.now,
            order: names(progress.seats.iter().map(|seat| seat.guardian).collect()),
            events: std::mem::take(&mut self.events),
            stall,
            queue: names(progress.queue()),
            next_order: names(progress.next_order(&progress.terms.guardians)),
        });
    }
}

/// Ends in seconds a file that asks for weeks of probes, 100 ms apart.
const MAX_WORK: usize = 20_000_000;

impl Timeline {
    /// Runs the node's schedule over it. Messages arrive at once while a guardian is online, and
    /// are lost otherwise.
    pub fn simulate(&self) -> Result<Simulation, Error> {
        self.simulate_within(MAX_WORK)
    }

    pub(crate) fn simulate_within(&self, work: usize) -> Result<Simulation, Error> {
        let passes = play(self, work)
            .map_err(|cause| Error::Invalid(format!("timeline {:?}: {cause}", self.id)))?;
        Ok(Simulation { id: self.id.clone(), title: self.title.clone(), passes })
    }
}
