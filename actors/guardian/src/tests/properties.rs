//! The schedule's invariants, over seeded networks that lose, delay and replay. Times are in ms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::seeds;
use crate::schedule::machine::{Action, Schedule};
use crate::schedule::progress::{Progress, Terms};
use crate::testing::cluster::timing;
use crate::{SeatState, Step, Timing};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Climate {
    /// Any loss, latency, outage, slow work and replay.
    Hostile,
    /// Instant delivery. Some are cut off at one moment, and the rest are well.
    OneCut,
    /// Some are cut off, and each of the rest loses one probe a pass.
    OneMiss,
}

#[derive(Clone, Copy)]
enum Arrival {
    Answer { pass: u64, who: u16, sent: Duration },
    Result { pass: u64, who: u16 },
}

/// What one guardian went through in one pass.
#[derive(Default)]
struct Trace {
    probes: Vec<Duration>,
    answered: Option<Duration>,
    work_ends: Option<Duration>,
    steps: Vec<(Step, Duration)>,
}

struct World {
    seed: u64,
    rng: StdRng,
    climate: Climate,
    now: Duration,
    schedule: Schedule<u16, u64>,
    head: Terms<u16, u64>,
    frozen: bool,
    cut_at: BTreeMap<u16, Duration>,
    in_flight: BTreeMap<(Duration, usize), Arrival>,
    tape: Vec<Arrival>,
    traces: BTreeMap<u16, Trace>,
    /// Kept apart from the schedule's own marks, to check them.
    marks: BTreeSet<u16>,
    /// Each deferred guardian's place in the last pass, and the passes that it has been deferred.
    deferred: BTreeMap<u16, (usize, usize)>,
    steps_seen: BTreeSet<u8>,
}

fn random_timing(rng: &mut StdRng) -> Timing {
    let interval = rng.random_range(100..400);
    let short = rng.random_range(3 * interval..5 * interval);
    let grace = rng.random_range(short..2 * short);
    let serial = timing([rng.random_range(grace..2 * grace), grace, short, interval, interval]);
    Timing { overlap: rng.random_bool(0.4), ..serial }
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let size = if seed % 100 < 3 { 255 } else { rng.random_range(1..12) };
        let climate = [Climate::Hostile, Climate::OneCut, Climate::OneMiss][seed as usize % 3];
        let (share, moment) =
            (rng.random_range(0.0..=1.0), Duration::from_millis(rng.random_range(0..3000)));
        let moment = if climate == Climate::OneMiss { Duration::ZERO } else { moment };
        let cut_at = (0..300).filter(|_| rng.random_bool(share)).map(|who| (who, moment)).collect();
        let head = Terms {
            record: 1,
            roster_record: 1,
            guardians: (0..size).collect(),
            timing: random_timing(&mut rng),
        };
        Self {
            seed,
            rng,
            climate,
            now: Duration::ZERO,
            schedule: Schedule::resume(None, Duration::ZERO),
            head,
            frozen: false,
            cut_at,
            in_flight: BTreeMap::new(),
            tape: Vec::new(),
            traces: BTreeMap::new(),
            marks: BTreeSet::new(),
            deferred: BTreeMap::new(),
            steps_seen: BTreeSet::new(),
        }
    }

    fn progress(&self) -> &Progress<u16, u64> {
        self.schedule.progress().unwrap()
    }

    fn between_passes(&mut self) {
        self.frozen ^= self.rng.random_bool(0.3);
        if self.rng.random_bool(0.3) {
            let guardians = &mut self.head.guardians;
            guardians.shuffle(&mut self.rng);
            guardians.truncate(guardians.len().saturating_sub(self.rng.random_range(0..3)).max(1));
            let newcomer = self.rng.random_range(0..300);
            if !guardians.contains(&newcomer) && guardians.len() < 255 {
                guardians.push(newcomer);
            }
            self.head.timing = random_timing(&mut self.rng);
            self.head.roster_record += 1;
            self.marks.clear();
        }
        if self.climate == Climate::Hostile {
            self.cut_at.retain(|_, _| self.rng.random_bool(0.8));
        }
    }

    fn run_pass(&mut self) {
        let (seed, last) = (self.seed, self.schedule.progress().cloned());
        self.now = self.schedule.deadline();
        self.schedule.begin(self.now, self.head.clone(), self.frozen);
        assert!(self.schedule.roll_call(self.now).is_empty(), "seed {seed}: probed before storing");
        let (start, timing) = (self.now, self.progress().terms.timing);
        self.check_start(last.as_ref());
        self.traces.clear();
        let crash =
            self.rng.random_bool(0.1).then(|| start + timing.turn_limit.mul_f64(self.rng.random()));
        let stall = 'pass: loop {
            if let Some(crash) = crash.filter(|crash| *crash < self.now) {
                self.schedule =
                    Schedule::resume(Some(self.progress().clone()), crash + timing.turn_limit);
                return self.deferred.clear();
            }
            self.schedule.stored();
            self.deliver();
            let mut actions = self.schedule.roll_call(self.now);
            loop {
                for action in actions {
                    match action {
                        Action::End { stall } => break 'pass stall,
                        Action::Step(step, who) => self.check_step(step, who, start),
                        Action::Probe(who) => self.send(who, false),
                        Action::Offer(who) => self.send(who, true),
                    }
                }
                self.deliver();
                if self.schedule.unstored().is_some() {
                    assert!(
                        self.schedule.advance(self.now).is_empty(),
                        "seed {seed}: went on unstored"
                    );
                    self.schedule.stored();
                }
                actions = self.schedule.advance(self.now);
                if actions.is_empty() {
                    break;
                }
            }
            let arrival = self.in_flight.keys().next().map_or(Duration::MAX, |(at, _)| *at);
            self.now = self.schedule.deadline().min(arrival);
        };
        assert_eq!(self.progress().terms.timing, timing, "seed {seed}: values changed in a pass");
        self.check_end(start, stall);
    }

    fn send(&mut self, who: u16, offer: bool) {
        let (now, pass, timing) = (self.now, self.progress().pass, self.progress().terms.timing);
        let (hostile, rng) = (self.climate == Climate::Hostile, &mut self.rng);
        let trace = self.traces.entry(who).or_default();
        let mut up_to =
            |most: Duration| Duration::from_millis(rng.random_range(0..=most.as_millis() as u64));
        let slow = hostile && who.is_multiple_of(5);
        let work = up_to(if slow { timing.turn_limit * 2 } else { timing.probe_interval });
        let latency = up_to(if slow {
            timing.grace_window * 2
        } else {
            timing.probe_interval * u32::from(hostile)
        });
        let (ready, arrival) = if offer {
            (now.max(*trace.work_ends.get_or_insert(now + work)), Arrival::Result { pass, who })
        } else {
            trace.probes.push(now);
            (now, Arrival::Answer { pass, who, sent: now })
        };
        let missed = self.climate == Climate::OneMiss
            && !offer
            && trace.probes.len() == 1 + usize::from(who % 4);
        let cut = self.cut_at.get(&who).is_some_and(|cut| ready >= *cut);
        if !(missed || cut || hostile && rng.random_bool(0.3)) {
            self.tape.push(arrival);
            self.in_flight.insert((ready + latency, self.tape.len()), arrival);
        }
    }

    fn deliver(&mut self) {
        let (now, current) = (self.now, self.progress().pass);
        let grace = self.progress().terms.timing.grace_window;
        let of_old_pass = |a: &Arrival| matches!(a, Arrival::Answer { pass, .. } | Arrival::Result { pass, .. } if *pass < current);
        let mut due: Vec<_> =
            self.tape.choose(&mut self.rng).copied().filter(of_old_pass).into_iter().collect();
        due.extend(self.in_flight.extract_if(..=(now, usize::MAX), |_, _| true).map(|(_, a)| a));
        for arrival in due {
            match arrival {
                Arrival::Answer { pass, who, sent } => {
                    self.schedule.answer(now, pass, &who, sent);
                    if pass == current && now - sent <= grace {
                        self.traces.entry(who).or_default().answered = Some(now);
                    }
                }
                Arrival::Result { pass, who } => {
                    let counted = self.schedule.result(now, pass, &who);
                    assert!(
                        !counted || pass == current,
                        "seed {}: an old result counted",
                        self.seed
                    );
                }
            }
        }
    }

    fn check_start(&self, last: Option<&Progress<u16, u64>>) {
        let (seed, this) = (self.seed, self.progress());
        assert_eq!(this.pass, last.map_or(1, |last| last.pass + 1), "seed {seed}");
        let order: Vec<_> = this.seats.iter().map(|seat| seat.guardian).collect();
        assert_eq!(
            BTreeSet::from_iter(&order),
            BTreeSet::from_iter(&self.head.guardians),
            "seed {seed}"
        );
        assert_eq!(order.len(), self.head.guardians.len(), "seed {seed}");
        let Some(last) = last else { return };
        let carried = |who: &u16| {
            last.seats.iter().any(|s| s.guardian == *who && s.standing != SeatState::Done)
        };
        assert!(order.is_sorted_by_key(|who| !carried(who)), "seed {seed}: the carried go first");
        match self.frozen {
            true => assert_eq!(
                this.terms.timing.pace().shortens(&last.terms.timing.pace()),
                None,
                "seed {seed}"
            ),
            false => assert_eq!(this.terms.timing, self.head.timing, "seed {seed}"),
        }
    }

    fn check_step(&mut self, step: Step, who: u16, start: Duration) {
        let (seed, now, timing) = (self.seed, self.now, self.progress().terms.timing);
        let busy = |trace: &Trace| match trace.steps.last() {
            Some((Step::Window, _)) => !timing.overlap || step == Step::Window,
            Some((Step::Turn, _)) => !timing.overlap,
            _ => false,
        };
        assert!(
            self.traces.iter().all(|(other, t)| *other == who || !busy(t)),
            "seed {seed}: overlap"
        );
        let trace = self.traces.entry(who).or_default();
        assert!(
            trace.steps.iter().all(|(earlier, _)| *earlier != step),
            "seed {seed}: {step:?} twice"
        );
        let took = now - trace.steps.last().map_or(start, |(_, at)| *at);
        let silence = now - trace.answered.unwrap_or(start);
        if matches!(step, Step::Skip | Step::Defer) {
            let probes = trace.probes.iter().filter(|sent| **sent >= now - silence).count();
            assert!(silence >= timing.short_window && probes >= 3, "seed {seed}: a hasty {step:?}");
        }
        match step {
            Step::Skip if self.marks.contains(&who) => {
                assert_eq!(took, timing.short_window, "seed {seed}")
            }
            Step::Skip => assert_eq!(took, timing.grace_window, "seed {seed}"),
            Step::Lapse => assert_eq!(took, timing.turn_limit, "seed {seed}"),
            Step::Done => assert!(took <= timing.turn_limit, "seed {seed}"),
            Step::Turn => {
                assert!(trace.answered.is_some() && silence < timing.short_window, "seed {seed}")
            }
            _ => {}
        }
        self.marks.extend(matches!(step, Step::Skip | Step::Lapse).then_some(who));
        self.steps_seen.insert(step as u8);
        trace.steps.push((step, now));
    }

    fn check_end(&mut self, start: Duration, stall: Duration) {
        let (seed, progress) = (self.seed, self.progress().clone());
        let (bound, size) = (progress.terms.timing.worst_stall(), progress.seats.len());
        let timing = progress.terms.timing;
        assert!(self.now - start <= timing.longest_pass(size), "seed {seed}: a long pass");
        let (mut turns, mut lapsing, mut deferred) = (Vec::new(), Duration::ZERO, BTreeMap::new());
        for (place, seat) in progress.seats.iter().enumerate() {
            let (who, steps) = (seat.guardian, &self.traces[&seat.guardian].steps);
            if let [.., (Step::Turn, from), (end, to)] = steps[..] {
                turns.push((from, to));
                assert!(!timing.overlap || from - start <= bound, "seed {seed}: a late turn");
                if end == Step::Lapse && !timing.overlap && self.climate == Climate::OneCut {
                    lapsing += to - from.max(self.cut_at[&who]);
                }
            }
            assert_ne!(seat.standing, SeatState::Waiting, "seed {seed}");
            if self.climate != Climate::Hostile && !self.cut_at.contains_key(&who) {
                assert_eq!(seat.standing, SeatState::Done, "seed {seed}: {who} lost its turn");
            }
            let (earlier_place, run) = self.deferred.get(&who).copied().unwrap_or((usize::MAX, 0));
            if seat.standing == SeatState::Deferred {
                assert!(
                    place < earlier_place && run < 254 && place > 0,
                    "seed {seed}: {who} starves"
                );
                deferred.insert(who, (place, run + 1));
            }
        }
        self.deferred = deferred;
        turns.sort();
        let (mut idle, mut busy_until) = (Duration::ZERO, start);
        for (from, to) in turns {
            idle += from.saturating_sub(busy_until);
            busy_until = busy_until.max(to);
        }
        assert_eq!(stall, idle + (self.now - busy_until), "seed {seed}");
        assert!(
            stall + lapsing < bound,
            "seed {seed}: {stall:?} + {lapsing:?} is not below {bound:?}"
        );
        let queue = progress.queue();
        assert!(
            queue.len() < size && BTreeSet::from_iter(&queue).len() == queue.len(),
            "seed {seed}"
        );
    }
}

#[test]
fn the_schedule_keeps_its_promises_in_any_weather() {
    let mut steps_seen = BTreeSet::new();
    for seed in seeds(200) {
        let mut world = World::new(seed);
        for _ in 0..6 {
            world.run_pass();
            world.between_passes();
        }
        steps_seen.append(&mut world.steps_seen);
    }
    assert_eq!(steps_seen.len(), 6, "the seeds reach every kind of step");
}
